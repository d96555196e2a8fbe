package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/placement"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	presenceInterval = 200 * time.Millisecond
	// After a short silence the leader dials the node, which tells a dead process
	// at once. One that is frozen or cut off gets the long one, since a wrong
	// verdict costs its volatile state.
	shortSilence = presenceInterval + 100*time.Millisecond
	longSilence  = 3 * time.Second
	// A leader that has heard nobody for ownPause, not even itself, was not running.
	ownPause = time.Second
)

// announce tells the leader, again and again, that this node lives and what it hosts.
func (j *Journal) announce() {
	var presences caller
	j.every(presenceInterval, j.hostSignal, func() {
		outcome, err := presences.call(j, &messages.Presence{
			Host: j.host.Load(), Store: j.store(), Applied: j.raft.AppliedIndex(), Started: j.started.UnixNano(), Types: j.config.Types,
			Draining: j.draining.Load(), Full: j.log.roomForRecords() != nil,
		})
		if err == nil {
			j.health.leaderDisk.Store(outcome.Error)
			j.released.Store(outcome.Released)
		}
	})
}

// leader is what a node knows only while it leads.
type leader struct {
	wake    chan struct{}
	settled string // describes the last inputs for which the table was right; only lead uses it

	mu        sync.Mutex
	since     time.Time
	awake     time.Time          // when it last heard a node, if only itself, or looked for silent ones
	witnesses map[string]witness // by store
	released  map[uint64]bool    // by host
}

type witness struct {
	*messages.Presence
	heard  time.Time
	moved  time.Time // when it last had applied more than before, or all
	target uint64    // it has caught up once it has applied this
}

// stalled is for a node that speaks, but cannot follow the log, as with a full disk. It is as good as dead to its shards.
func (w witness) stalled() bool { return w.heard.Sub(w.moved) > replaceAfter }

func (l *leader) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awake = time.Now()
	l.since, l.witnesses, l.released = l.awake, map[string]witness{}, map[uint64]bool{}
}

// allowForPause keeps time for which this node was frozen from counting as others' silence. The caller holds the lock.
func (l *leader) allowForPause(now time.Time) {
	paused := now.Sub(l.awake)
	if l.awake = now; paused < ownPause {
		return
	}
	l.since = l.since.Add(paused)
	for store, w := range l.witnesses {
		w.heard, w.moved = w.heard.Add(paused), w.moved.Add(paused)
		l.witnesses[store] = w
	}
}

func (l *leader) hear(p *messages.Presence, committed uint64) (released bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allowForPause(time.Now())
	w, known := l.witnesses[p.Store]
	if known && w.Started > p.Started && time.Since(w.heard) < longSilence {
		return false // a late word from a run that has been replaced
	}
	returned := !known || w.Host.Node != p.Host.Node || time.Since(w.heard) > longSilence
	if returned || w.stalled() {
		w.target = committed
	}
	if returned || p.Applied > w.Applied || p.Applied >= committed {
		w.moved = time.Now()
	}
	if !known || w.Host.Id != p.Host.Id || (w.Applied < w.target && !w.stalled()) || p.Draining {
		messages.Wake(l.wake)
	}
	w.Presence, w.heard = p, time.Now()
	l.witnesses[p.Store] = w
	return l.released[p.Host.Id]
}

func (j *Journal) lead() {
	var current *reign
	j.every(100*time.Millisecond, j.leader.wake, func() {
		r := j.reign.Load()
		if r.leader != j.store() {
			return
		}
		if r != current {
			j.leader.reset()
			j.leader.settled = ""
			messages.Wake(j.hostSignal)
			if j.await(func() raft.Future { return j.raft.Barrier(requestTimeout) }) != nil {
				return
			}
			current = r
			j.config.Log.Info("this node leads the journal")
		}
		changed, err := j.govern(r.ctx)
		if err != nil {
			j.config.Log.Debug("the leader will try again", "error", err)
		} else if changed {
			messages.Wake(j.leader.wake)
		}
	})
}

// govern makes one change: to the members of the Raft group, or else to the shard table.
func (j *Journal) govern(ctx context.Context) (changed bool, err error) {
	j.leader.mu.Lock()
	now := time.Now() // once, so that a pause from here on is nobody's silence either
	j.leader.allowForPause(now)
	since, witnesses := j.leader.since, maps.Clone(j.leader.witnesses)
	j.leader.mu.Unlock()
	table, _ := j.Table()

	var members []member
	var stores []string
	var living []*messages.Presence
	enlisted := map[string]bool{}
	for _, server := range j.servers() {
		m := member{store: string(server.ID), voter: server.Suffrage == raft.Voter, silence: now.Sub(since)}
		if slices.Contains(table.Removed, m.store) && m.store != j.store() {
			return true, j.change(change{forget, m.store})
		}
		m.behind = m.silence <= longSilence
		if w, heard := witnesses[m.store]; heard {
			m.silence, m.draining, m.full = now.Sub(w.heard), w.Draining, w.Full
			if w.stalled() {
				m.silence = now.Sub(w.moved)
			}
			alive := !j.dead(ctx, w.Host, m.silence)
			m.behind = alive && w.Applied < w.target
			// A host that has shards keeps them while it catches up with a new leader.
			if (w.Applied >= w.target || table.Host(w.Host.Id) != nil) && alive {
				m.healthy, living = w.Applied >= w.target, append(living, w.Presence)
			}
		}
		members, stores = append(members, m), append(stores, m.store)
		enlisted[m.store] = true
	}

	for _, m := range j.config.Gossip.View().Alive {
		if store := m.Standing.GetStore(); m.Standing.GetGrid() == j.Grid() && !enlisted[store] && !slices.Contains(table.Removed, store) {
			return true, j.change(change{enlist, store})
		}
	}
	c, needed := nextChange(members, j.store(), j.config.Voters)
	if needed && c.kind != waitFor {
		return true, j.change(c)
	}
	// Nodes that found together store nothing until it would outlive one of them.
	if table.Version == 0 && len(j.voters()) < votersFor(j.config.Founding.Expect, j.config.Voters) {
		return false, nil
	}
	heard := map[string]bool{}
	for _, w := range witnesses {
		heard[w.Host.Node] = true
	}
	for _, h := range table.Hosts {
		if !heard[h.Node] && !j.dead(ctx, h, now.Sub(since)) {
			return false, nil // it has yet to find this leader
		}
	}
	if now.Sub(since) < forgetAfter {
		stores = withFormerStores(stores, table)
	}
	inputs := describe(table, living, stores)
	if inputs == j.leader.settled {
		return false, nil
	}
	next := placement.Next(table, living, stores)
	if next == nil {
		if c.kind != waitFor {
			j.leader.settled = inputs
			j.leader.release(table, living)
		}
		return false, nil
	}
	_, err = j.apply(&messages.Entry{Table: next})
	return true, err
}

// withFormerStores adds those of the grid that this one was restored or recovered from. They count
// as nodes that are away, so that events are kept for a type whose hosts have yet to join.
func withFormerStores(stores []string, table *messages.Table) []string {
	known := map[string]bool{}
	for _, store := range slices.Concat(stores, table.Removed) {
		known[store] = true
	}
	for _, t := range table.Types {
		for _, store := range t.Stores {
			if !known[store] {
				stores, known[store] = append(stores, store), true
			}
		}
	}
	return stores
}

// describe sums up what placement depends on, which is far cheaper than finding that it has nothing to do.
func describe(table *messages.Table, living []*messages.Presence, stores []string) string {
	text := fmt.Appendln(nil, table.Version, stores)
	for _, p := range living {
		text = fmt.Appendln(text, p.Host.Id, p.Draining)
	}
	return string(text)
}

func (j *Journal) dead(ctx context.Context, h *messages.Host, silence time.Duration) bool {
	if silence < shortSilence || silence > longSilence {
		return silence > longSilence
	}
	ctx, cancel := context.WithTimeout(ctx, presenceInterval)
	defer cancel()
	conn, err := j.config.Endpoint.Dial(ctx, h.Address, transport.Leader)
	if err != nil {
		return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, transport.ErrRefused)
	}
	defer conn.Close()
	return conn.Peer.Node != h.Node
}

func (j *Journal) change(c change) error {
	id, address := raft.ServerID(c.store), raft.ServerAddress(c.store)
	j.config.Log.Info("changing the journal's members", "change", c.kind, "store", c.store)
	return j.await(func() raft.Future {
		switch c.kind {
		case enlist:
			return j.raft.AddNonvoter(id, address, 0, requestTimeout)
		case promote:
			return j.raft.AddVoter(id, address, 0, requestTimeout)
		case handLead:
			return j.raft.LeadershipTransferToServer(id, address)
		case demote:
			return j.raft.DemoteVoter(id, 0, requestTimeout)
		default:
			return j.raft.RemoveServer(id, 0, requestTimeout)
		}
	})
}
