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
}

// NodeStatus describes one node. Its State is "alive", "dead" or "left".
type NodeStatus struct {
	Name     string   `json:"name"`
	Address  string   `json:"address"`
	State    string   `json:"state"`
	Slots    int      `json:"slots"`
	Services []string `json:"services"`
}

// Status lists the grid's nodes, the living ones first.
func (c *Client) Status(ctx context.Context) (Status, error) {
	wire, err := c.status(ctx)
	var status Status
	for _, n := range wire.GetNodes() {
		status.Nodes = append(status.Nodes, NodeStatus{Name: n.Name, Address: n.Address, State: n.State, Slots: int(n.Slots), Services: n.Services})
	}
	return status, err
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
