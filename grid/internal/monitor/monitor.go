// Package monitor finds out what the grid is doing, for the dashboard, the metrics and the probes.
//
// It works only when asked, and all who ask within a second share one snapshot.
// It changes nothing, and knows no HTTP.
package monitor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/s4"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// freshness is a little under the dashboard's second, so that each of its requests gets news.
	freshness = 900 * time.Millisecond
	// patience is how long a snapshot waits for a node.
	patience = 2 * time.Second
	// timelineRows is about how many the timeline has for the whole grid.
	timelineRows = 64
)

// Monitor is one node's view of the grid.
type Monitor struct {
	node    *session.Config
	journal *journal.Journal
	adapter atomic.Pointer[s4.Adapter]
	client  *client.Client

	ctx     context.Context
	stop    context.CancelFunc
	reading sync.WaitGroup // the costly reads

	mu      sync.Mutex // held while a snapshot is taken
	latest  *Snapshot
	expires time.Time
	trend   trend
	queues  costly[[]client.QueueStatus]
	letters costly[Letters]
}

// New makes a monitor that can answer other nodes.
func New(node *session.Config, journal *journal.Journal) *Monitor {
	m := &Monitor{node: node, journal: journal}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m
}

// Use gives the monitor a client of its node. It must come before the first Snapshot.
func (m *Monitor) Use(c *client.Client) { m.client = c }

// CountS4 has the monitor report an adapter's counts.
func (m *Monitor) CountS4(adapter *s4.Adapter) { m.adapter.Store(adapter) }

// Close ends the reads that are under way.
func (m *Monitor) Close() {
	m.stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reading.Wait()
}

// Ready says why the node should not be given clients, or returns nil.
func (m *Monitor) Ready() error {
	table, _ := m.journal.Table()
	switch {
	case m.journal.Grid() == "":
		return errors.New("the node has not joined a grid")
	case m.journal.Status().Leader == "":
		return errors.New("the journal has no leader")
	case !table.Hosting(m.node.Node):
		return errors.New("the node has not caught up with the journal")
	}
	return nil
}

// Snapshot describes the whole grid. The caller must not change it.
func (m *Monitor) Snapshot() *Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	if began := time.Now(); began.After(m.expires) {
		m.latest = m.trend.describe(m.survey())
		// One that was slow still serves those who have queued up behind it.
		m.expires = time.Now().Add(max(freshness-time.Since(began), freshness/2))
	}
	return m.latest
}

// survey is all that has been gathered for one snapshot.
type survey struct {
	at       time.Time
	self     string
	status   client.Status
	reports  []report
	queues   []client.QueueStatus
	letters  Letters
	warnings []string
}

// report is a living node's answer. It has no Inspection if the node was silent.
type report struct {
	member gossip.Member
	*messages.Inspection
}

func (m *Monitor) survey() *survey {
	// Not a viewer's context: others are waiting for the same snapshot.
	ctx, cancel := context.WithTimeout(m.ctx, patience)
	defer cancel()
	alive := m.node.View().Alive
	s := &survey{at: time.Now(), self: m.node.Name, reports: make([]report, len(alive))}
	request := &messages.Inspect{Rows: uint32(max(timelineRows/max(len(alive), 1), 1))}
	var asking sync.WaitGroup
	for i, member := range alive {
		asking.Go(func() { s.reports[i] = report{member, m.ask(ctx, member, request)} })
	}
	var statusErr, queuesErr, lettersErr error
	asking.Go(func() { s.status, statusErr = m.client.Status(ctx) })
	asking.Go(func() { s.queues, queuesErr = m.queues.get(m.ctx, &m.reading, m.readQueues) })
	asking.Go(func() { s.letters, lettersErr = m.letters.get(m.ctx, &m.reading, m.readLetters) })
	asking.Wait()
	s.warn("the list of nodes is missing", statusErr)
	s.warn("queues may be out of date", queuesErr)
	s.warn("dead letters may be out of date", lettersErr)
	return s
}

func (s *survey) warn(what string, cause error) {
	if cause != nil {
		s.warnings = append(s.warnings, what+": "+cause.Error())
	}
}

func (m *Monitor) ask(ctx context.Context, member gossip.Member, request *messages.Inspect) *messages.Inspection {
	if member.ID == m.node.Node {
		return m.Inspect(request)
	}
	reception := actor.NewPID(m.node.Network.Connect(member.ID, member.Address), messages.Reception)
	inspection, _ := transport.Ask[*messages.Inspection](ctx, m.node.Network, reception, request) // the snapshot names the silent
	return inspection
}
