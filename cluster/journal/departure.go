package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/messages"
)

// Drain asks the leader to move this node's shards, and its vote and its lead if the grid needs them elsewhere.
func (j *Journal) Drain() {
	j.draining.Store(true)
	messages.Wake(j.hostSignal)
}

// Drained reports whether the leader has done so. It also hastens its next word.
func (j *Journal) Drained() bool {
	messages.Wake(j.hostSignal)
	return j.released.Load()
}

// release notes which draining nodes the grid can do without. It is called when there is nothing left to change.
func (l *leader) release(table *messages.Table, living []*messages.Presence) {
	moving := map[uint64]bool{}
	for _, t := range table.Types {
		for _, shard := range t.Shards {
			moving[shard.Owner] = moving[shard.Owner] || shard.Next != 0
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.released)
	for _, p := range living {
		l.released[p.Host.Id] = p.Draining && !moving[p.Host.Id]
	}
}

func (l *leader) isDraining(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.witnesses {
		if w.Host.Name == name && w.Draining {
			return true
		}
	}
	return false
}

// Remove forgets a node that is gone, for good. Its data folder cannot join again.
func (j *Journal) Remove(ctx context.Context, name string) error {
	for {
		outcome, err := j.commits.call(j, &messages.Remove{Node: name})
		if err == nil && !outcome.Again {
			return outcome.Error.Err()
		}
		if trouble := j.Trouble(); errors.Is(trouble, messages.ErrNoQuorum) {
			return trouble
		}
		if !messages.Sleep(ctx, retryPause) {
			return fmt.Errorf("node %q is not removed, and may still be draining: %w", name, ctx.Err())
		}
	}
}

// remove is the leader's part. Of several folders that have had the name, it takes those that are gone.
func (j *Journal) remove(name string) (again bool, err error) {
	table, _ := j.Table()
	next, alive := proto.CloneOf(table), false
	for _, m := range table.Members {
		switch {
		case m.Name != name:
		case slices.ContainsFunc(table.Hosts, func(h *messages.Host) bool { return h.Node == m.Node }):
			alive = true
		case !slices.Contains(next.Removed, m.Store):
			next.Removed = append(next.Removed, m.Store)
		}
	}
	switch {
	case len(next.Removed) > len(table.Removed):
	case alive && j.leader.isDraining(name):
		return true, nil
	case alive:
		return false, fmt.Errorf("node %q is alive, or was a moment ago; drain it first", name)
	default:
		return false, fmt.Errorf("node %q: %w", name, messages.ErrNotFound)
	}
	next.Version++
	_, err = j.apply(&messages.Entry{Table: next})
	messages.Wake(j.leader.wake)
	applied, _ := j.Table()
	return err != nil || len(applied.Removed) < len(next.Removed), nil // another table may have come first
}

// banish keeps gossip from redialling, listing or admitting the nodes that have been removed.
func (j *Journal) banish() {
	known := 0
	j.Watch(j.ctx, time.Hour, func() {
		if table, _ := j.Table(); len(table.Removed) != known {
			known = len(table.Removed)
			j.config.Gossip.Banish(table.Removed)
		}
	})
}
