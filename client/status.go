package client

import (
	"context"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Status is the grid as the client's node sees it.
type Status struct {
	Nodes []NodeStatus `json:"nodes"`
	// Grid is empty until the node has founded or found one.
	Grid string `json:"grid"`
	// Leader names the node that leads the journal. It is empty without a quorum.
	Leader string `json:"leader"`
	Voters int    `json:"voters"`
	// Tolerates is how many more nodes can die with the journal still working.
	Tolerates int             `json:"tolerates"`
	Elements  []ElementStatus `json:"elements"`
}

// NodeStatus describes one node. Its State is "alive", "dead" or "left".
type NodeStatus struct {
	Name     string   `json:"name"`
	Address  string   `json:"address"`
	State    string   `json:"state"`
	Voter    bool     `json:"voter"`
	Slots    int      `json:"slots"`
	Services []string `json:"services"`
}

// ElementStatus describes one PE type.
type ElementStatus struct {
	Name     string            `json:"name"`
	Volatile bool              `json:"volatile"`
	Shards   map[string]uint32 `json:"shards"` // by node
	Moving   int               `json:"moving"` // shards without an owner, or on their way to another
	// Lost is how often a shard of a volatile type has lost its state in a crash.
	Lost uint64 `json:"lost"`
}

// Status lists the grid's nodes, the living ones first, its journal and its PE types.
func (c *Client) Status(ctx context.Context) (Status, error) {
	wire, err := c.status(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{Grid: wire.Grid, Leader: wire.Leader, Voters: int(wire.Voters), Tolerates: int(wire.Tolerates), Elements: []ElementStatus{}}
	for _, n := range wire.Nodes {
		status.Nodes = append(status.Nodes, NodeStatus{Name: n.Name, Address: n.Address, State: n.State, Voter: n.Voter, Slots: int(n.Slots), Services: n.Services})
	}
	for _, e := range wire.Elements {
		status.Elements = append(status.Elements, ElementStatus{Name: e.Name, Volatile: e.Volatile, Shards: e.Shards, Moving: int(e.Moving), Lost: e.Lost})
	}
	return status, nil
}

func (c *Client) status(ctx context.Context) (*messages.Status, error) {
	// The link may have broken unnoticed, so a second node gets its turn.
	for attempt := 1; ; attempt++ {
		if c.closed() {
			return nil, errClientClosed
		}
		link, err := c.dialer.connect(ctx)
		if err != nil {
			return nil, err
		}
		status, err := c.askStatus(ctx, link)
		if err == nil {
			var addresses []string
			for _, n := range status.Nodes {
				addresses = append(addresses, n.Address)
			}
			c.dialer.learn(addresses)
		}
		if err == nil || ctx.Err() != nil || attempt == 2 {
			return status, err
		}
	}
}

func (c *Client) askStatus(ctx context.Context, link link) (*messages.Status, error) {
	answers := make(chan *messages.Status, 2) // the status, or nil for a broken link
	reception := link.reception()
	root := c.dialer.network.System.Root
	asker := root.Spawn(transport.Props(func() actor.Actor {
		return actor.ReceiveFunc(func(self actor.Context) {
			switch m := self.Message().(type) {
			case *actor.Started:
				self.Watch(reception)
				self.Request(reception, &messages.GetStatus{})
			case *messages.Status:
				answers <- m
			case *actor.Terminated:
				answers <- nil
			case *actor.Stopping:
				self.Unwatch(reception)
			}
		})
	}))
	defer root.Stop(asker)
	select {
	case status := <-answers:
		if status == nil {
			return nil, fmt.Errorf("the connection to %s broke", link.hostPort)
		}
		return status, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
