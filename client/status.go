package client

import (
	"context"
	"errors"
	"fmt"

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

// NodeStatus describes one node. Its State is "alive", "draining", "dead" or "left".
type NodeStatus struct {
	Name     string   `json:"name"`
	Address  string   `json:"address"`
	State    string   `json:"state"`
	Voter    bool     `json:"voter"`
	Slots    int      `json:"slots"`
	Services []string `json:"services"`
	Labels   []string `json:"labels"`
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
		status.Nodes = append(status.Nodes, NodeStatus{
			Name: n.Name, Address: n.Address, State: n.State, Voter: n.Voter, Slots: int(n.Slots), Services: n.Services, Labels: append([]string{}, n.Labels...),
		})
	}
	for _, e := range wire.Elements {
		status.Elements = append(status.Elements, ElementStatus{Name: e.Name, Volatile: e.Volatile, Shards: e.Shards, Moving: int(e.Moving), Lost: e.Lost})
	}
	return status, nil
}

func (c *Client) status(ctx context.Context) (*messages.Status, error) {
	status, err := c.inquire[*messages.Status](ctx, &messages.GetStatus{})
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, n := range status.Nodes {
		addresses = append(addresses, n.Address)
	}
	c.dialer.learn(addresses)
	c.dialer.noteGrid(status.Grid)
	return status, nil
}

// inquire puts a question to the reception of the client's node.
func (c *Client) inquire[M messages.Message](ctx context.Context, request messages.Message) (answer M, err error) {
	// The link may have broken unnoticed, so a second node gets its turn.
	for attempt := 1; ; attempt++ {
		c.mu.Lock()
		err := c.refusal()
		c.mu.Unlock()
		if err != nil {
			return answer, err
		}
		link, err := c.dialer.connect(ctx)
		if err != nil {
			return answer, err
		}
		answer, err = transport.Ask[M](ctx, c.dialer.network, link.reception(), request)
		if !errors.Is(err, transport.ErrUnanswered) {
			return answer, err
		}
		if attempt == 2 {
			return answer, fmt.Errorf("node at %s: %w", link.hostPort, err)
		}
	}
}
