package monitor

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/actorgrid/actorgrid/messages"
)

// Metrics returns a registry of its own, so that a program with a node in it keeps the default one.
func (m *Monitor) Metrics() prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

type collector struct{ monitor *Monitor }

// Describe announces nothing, since finding out would take a snapshot.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect gives figures of the whole grid, which are alike on every node, and under "node" this node's own.
func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c.monitor.Snapshot()
	sink(out).work(s)
	sink(out).grid(s)
	sink(out).node(s)
}

type sink chan<- prometheus.Metric

func (out sink) work(s *Snapshot) {
	// A service without sessions has zeros, since an autoscaler takes a missing series for an error.
	services := map[string]demand{}
	for _, node := range s.Nodes {
		for _, service := range node.Services {
			services[service] = demand{}
		}
	}
	maps.Copy(services, s.services)
	for service, d := range services {
		out.gauge("backlog_tasks", "Tasks that have reached the grid and wait for a slot.", float64(d.waiting), "service", service)
		out.gauge("backlog_seconds", "How long one slot would take for the waiting tasks.", d.seconds, "service", service)
		out.gauge("running_tasks", "Tasks on slots.", float64(d.running), "service", service)
		out.gauge("sessions", "Open sessions.", float64(d.sessions), "service", service)
	}
	for _, e := range s.Elements {
		var pes int64
		for _, count := range e.PEs {
			pes += count
		}
		out.gauge("pes", "PEs in memory.", float64(pes), "pe", e.Name)
		out.gauge("moving_shards", "Shards without an owner, or on their way to another.", float64(e.Moving), "pe", e.Name)
		out.counter("lost_shards_total", "Volatile shards that have lost their state in a crash.", float64(e.Lost), "pe", e.Name)
	}
	for _, q := range s.Queues {
		if !strings.HasPrefix(q.Name, messages.SessionQueues) && !strings.HasPrefix(q.Name, messages.ClientQueues) { // each would be a new series
			out.gauge("queue_messages", "Stored messages that nobody has handled, in each of the fullest queues.", float64(q.Waiting), "queue", q.Name)
			out.gauge("queue_bytes", "The size of the stored messages of each of the fullest queues.", float64(q.Bytes), "queue", q.Name)
		}
	}
	out.gauge("waiting_messages", "Stored messages that nobody has handled, in all queues.", float64(s.Waiting))
	if !s.Letters.At.IsZero() {
		out.gauge("dead_letters", "Dead letters.", float64(s.Letters.Total))
	}
}

func (out sink) grid(s *Snapshot) {
	states, silent := map[string]int{"alive": 0, "draining": 0, "dead": 0, "left": 0}, 0
	for _, node := range s.Nodes {
		states[node.State]++
		if node.Silent {
			silent++
		}
	}
	for state, count := range states {
		out.gauge("nodes", "Nodes that this one knows of.", float64(count), "state", state)
	}
	out.gauge("silent_nodes", "Living nodes that have not answered, and are missing from these figures.", float64(silent))
	out.gauge("slots", "Slots of the living nodes.", float64(s.Slots))
	led := 0.0
	if s.Journal.Leader != "" {
		led = 1
	}
	out.gauge("journal_has_leader", "1 if this node knows a leader of the journal.", led)
	out.gauge("journal_voters", "Nodes that hold the journal's vote.", float64(s.Journal.Voters))
	out.gauge("journal_tolerates", "How many more nodes can die with the journal still working.", float64(s.Journal.Tolerates))
	out.gauge("journal_term", "Raft's term, which rises with each election.", float64(s.Journal.Term))
	out.gauge("journal_committed_index", "The last entry that is committed.", float64(s.Journal.Committed))
}

func (out sink) node(s *Snapshot) {
	if use := s.own.GetSlots(); use != nil {
		out.gauge("node_busy_slots", "Slots that run a task.", float64(use.Busy))
		out.gauge("node_warm_instances", "Instances of services.", float64(use.Instances))
		out.counter("node_busy_seconds_total", "Time that slots have spent on tasks.", time.Duration(use.BusyNanos).Seconds())
		out.counter("node_task_worker_exits_total", "How often the task worker has crashed or been replaced.", float64(use.Crashes))
	}
	for service, tally := range s.own.GetPast().GetOutcomes() {
		const help = "Tasks that the sessions on this node have had answered."
		out.counter("node_tasks_total", help, float64(tally.Done), "service", service, "outcome", "done")
		out.counter("node_tasks_total", help, float64(tally.Failed), "service", service, "outcome", "failed")
	}
	for _, e := range s.Elements {
		if handled, hosted := s.own.GetCensus().GetHandled()[messages.NameHash(e.Name)]; hosted {
			out.counter("node_events_total", "Events, Asks and timers that PEs on this node have handled.", float64(handled), "pe", e.Name)
		}
	}
	out.gauge("node_journal_applied_index", "The last entry that this node has applied.", float64(s.own.GetReplica().GetApplied()))
	out.counter("node_s4_events_total", "Events that S4 clients have sent.", float64(s.own.GetS4Events()))
	out.counter("node_s4_rejected_total", "Those of them that went to the dead letters.", float64(s.own.GetS4Rejected()))
}

func (out sink) gauge(name, help string, value float64, labels ...string) {
	out.add(prometheus.GaugeValue, name, help, value, labels)
}

func (out sink) counter(name, help string, value float64, labels ...string) {
	out.add(prometheus.CounterValue, name, help, value, labels)
}

// add takes labels as names and values in turn.
func (out sink) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for label := range slices.Chunk(labels, 2) {
		names, values = append(names, label[0]), append(values, strings.ToValidUTF8(label[1], "\uFFFD"))
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("actorgrid_"+name, help, names, nil), kind, value, values...)
}
