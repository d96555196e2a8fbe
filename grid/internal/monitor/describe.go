package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	shownQueues = 50
	hotShards   = 3
)

// describe makes the next snapshot. It does no I/O.
func (t *trend) describe(found *survey) *Snapshot {
	t.begin(found.at)
	s := &Snapshot{
		At: found.at, Self: found.self, Warnings: found.warnings, Letters: found.letters, Ticks: slots.Ticks, TickSeconds: slots.Tick.Seconds(),
	}
	t.describeJournal(s, found)
	t.describeNodes(s, found)
	t.describeSessions(s, found.reports)
	t.describeElements(s, found)
	describeQueues(s, found.queues)
	s.History = t.plot(s.Sample)
	return s
}

func (t *trend) describeJournal(s *Snapshot, found *survey) {
	j := &s.Journal
	j.Leader, j.Voters, j.Tolerates = found.status.Leader, found.status.Voters, found.status.Tolerates
	for _, r := range found.reports {
		replica := r.GetReplica()
		j.Term, j.Committed = max(j.Term, replica.GetTerm()), max(j.Committed, replica.GetCommitted())
		if replica.GetTrouble() != "" {
			s.Warnings = append(s.Warnings, fmt.Sprintf("node %s: %s", r.member.Name, replica.Trouble))
		}
	}
	j.Rate = t.rate(counter{what: "entries"}, int64(j.Committed))
}

func (t *trend) describeNodes(s *Snapshot, found *survey) {
	// A name and an address can come twice: the living node first, and then one that it has replaced.
	reports := map[[2]string]report{}
	for _, r := range found.reports {
		reports[[2]string{r.member.Name, r.member.Address}] = r
		if r.member.Name == found.self {
			s.own = r.Inspection
		}
	}
	for _, status := range found.status.Nodes {
		node, key := Node{NodeStatus: status}, [2]string{status.Name, status.Address}
		r, living := reports[key]
		delete(reports, key)
		if living {
			s.Slots += node.Slots
		}
		node.Silent = living && (r.Inspection == nil || len(r.Sessions.GetSilent()) > 0)
		if node.Silent {
			s.Warnings = append(s.Warnings, fmt.Sprintf("node %s has not answered in time, so its sessions and PEs may be missing", node.Name))
		} else if living {
			t.describeNode(&node, r)
			node.Behind = s.Journal.Committed - min(r.Replica.GetApplied(), s.Journal.Committed)
		}
		s.Nodes, s.Busy = append(s.Nodes, node), s.Busy+node.Busy
	}
}

func (t *trend) describeNode(node *Node, r report) {
	if use := r.Slots; use != nil {
		node.Instances, node.Crashes, node.Holders, node.Rows = use.Instances, use.Crashes, use.Holders, use.Rows
		node.Busy = min(t.rate(counter{what: "busy", source: r.member.ID}, use.BusyNanos)/float64(time.Second), float64(node.Slots))
		if len(t.readings) == 1 {
			node.Busy = float64(use.Busy)
		}
	}
	for _, shard := range r.Census.GetShards() {
		node.PEs += shard.Pes
	}
	for id, handled := range r.Census.GetHandled() {
		node.EventRate += t.rate(counter{what: "type", source: r.member.ID, id: uint64(id)}, handled)
	}
}

func (t *trend) describeElements(s *Snapshot, found *survey) {
	s.Elements = make([]Element, len(found.status.Elements))
	byID := map[uint32]*Element{}
	for i, status := range found.status.Elements {
		s.Elements[i] = Element{ElementStatus: status, PEs: map[string]int64{}, Heat: make([]float32, messages.KeyShards)}
		byID[messages.NameHash(status.Name)] = &s.Elements[i]
	}
	for _, r := range found.reports {
		for id, handled := range r.GetCensus().GetHandled() {
			if e := byID[id]; e != nil {
				rate := t.rate(counter{what: "type", source: r.member.ID, id: uint64(id)}, handled)
				e.Rate, s.EventRate = e.Rate+rate, s.EventRate+rate
			}
		}
		for _, shard := range r.GetCensus().GetShards() {
			if e := byID[messages.ShardType(shard.Id)]; e != nil {
				e.add(r.member.Name, shard, t.rate(counter{what: "shard", id: shard.Id, epoch: shard.Epoch}, shard.Handled))
			}
		}
	}
	slices.SortFunc(s.Elements, func(a, b Element) int { return cmp.Compare(a.Name, b.Name) })
}

func (e *Element) add(node string, shard *messages.Census_Shard, rate float64) {
	e.PEs[node] += shard.Pes
	e.Letters += shard.Letters
	index := messages.ShardIndex(shard.Id)
	if index < len(e.Heat) {
		e.Heat[index] = float32(rate)
	}
	if rate > 0 {
		e.Hot = append(e.Hot, Shard{index, node, shard.Pes, rate})
		slices.SortFunc(e.Hot, func(a, b Shard) int { return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Index, b.Index)) })
		e.Hot = e.Hot[:min(len(e.Hot), hotShards)]
	}
}

func describeQueues(s *Snapshot, queues []client.QueueStatus) {
	for _, q := range queues {
		s.Waiting += q.Waiting
	}
	fullest := slices.SortedStableFunc(slices.Values(queues), func(a, b client.QueueStatus) int { return cmp.Compare(b.Waiting, a.Waiting) })
	s.Queues, s.QueueCount = fullest[:min(len(queues), shownQueues)], len(queues)
}
