package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/messages"
)

const drainPoll = 10 * time.Millisecond

// Draining reports whether the node is on its way out.
func (n *Node) Draining() bool { return n.sessions.Draining.Load() }

// Drain returns once the node can stop at no cost to anyone: its tasks have
// finished, and its sessions, shards and lead are elsewhere. If ctx ends first, it says what is left.
func (n *Node) Drain(ctx context.Context) error {
	n.sessions.Draining.Store(true)
	n.Gossip.SetDraining()
	n.Journal.Drain()
	for {
		left := n.leftToDrain(ctx)
		if n.owesTheJournal() {
			if trouble := n.Journal.Trouble(); trouble == nil {
				left = append(left, "its part in the journal")
			} else if len(left) == 0 {
				return fmt.Errorf("the node cannot hand over its part in the journal: %w", trouble)
			}
		}
		if len(left) == 0 {
			return nil
		}
		if !messages.Sleep(ctx, drainPoll) {
			return fmt.Errorf("the node still has %s: %w", strings.Join(left, " and "), ctx.Err())
		}
	}
}

// leftToDrain also has each part take its next step.
func (n *Node) leftToDrain(ctx context.Context) (left []string) {
	busy, system := make(chan bool, 1), n.Network.System
	system.Root.Send(system.NewLocalPID(slots.ID), slots.Drain{Busy: busy})
	running := true
	select {
	case running = <-busy:
	case <-time.After(time.Second): // the pool has failed, and is being replaced
	}
	if running {
		left = append(left, "running tasks")
	}
	for _, s := range n.sessions.Directory.List(ctx, "").Sessions {
		if s.Winding && !slices.Contains(left, "sessions") {
			left = append(left, "sessions")
		}
	}
	return left
}

// owesTheJournal is false without another node, since nothing could take the shards.
func (n *Node) owesTheJournal() bool {
	others := slices.ContainsFunc(n.Gossip.View().Alive, func(m gossip.Member) bool { return m.ID != n.ID && m.State != gossip.Draining })
	return !n.Journal.Drained() && others
}
