// Package grid runs nodes: as a program of their own with Main, inside another
// program with Start, or as a throw-away grid with Local.
package grid

import (
	"context"
	"os"
	"path/filepath"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/cli"
	"github.com/actorgrid/actorgrid/grid/internal/node"
)

// Main is the main function of a node program that hosts defs. It runs the
// command line (node, status, ping, …) and exits.
//
// The node runs defs in worker processes, each this program started again with
// the same arguments. So what precedes Main runs in them too, and must arrive at
// the same defs.
func Main(defs ...actors.Definition) {
	os.Exit(cli.Run(defs))
}

// Config has a field for each flag of the node command, such as Listen, Join, Data
// and Slots, and a Logger. Every field may be left zero. They are listed by
//
//	go doc github.com/actorgrid/actorgrid/grid/internal/node.Config
type Config = node.Config

// Node is a node that runs inside this program.
type Node struct{ node *node.Node }

// Start runs a node that hosts defs, until Close; ctx bounds only the start.
// The defs run in this process, so one that exits or exhausts memory takes the program with it.
func Start(ctx context.Context, cfg Config, defs ...actors.Definition) (*Node, error) {
	registry, err := node.NewRegistry(defs)
	if err != nil {
		return nil, err
	}
	n, err := node.Start(ctx, cfg, node.Options{}, registry)
	if err != nil {
		return nil, err
	}
	return &Node{n}, nil
}

// Address is where clients and other nodes reach the node.
func (n *Node) Address() string { return n.node.Config.Advertise }

// HTTP is the bound address of the JSON interface, and the token that it wanted when the node started.
func (n *Node) HTTP() (address, token string) { return n.node.Config.HTTP, n.node.Config.HTTPToken }

// Dashboard is a link to the dashboard, with the token in it. It is empty without Config.HTTP.
func (n *Node) Dashboard() string { return n.node.Dashboard(n.node.Config.HTTPToken) }

// S4 is the bound address for S4's drivers.
func (n *Node) S4() string { return n.node.Config.S4 }

// Name is what results and status call the node.
func (n *Node) Name() string { return n.node.Config.Name }

// Drain finishes the node's tasks and hands over its sessions, shards and lead, so that Close
// costs nobody anything. If ctx ends first it says what is left. The node takes no work afterwards.
func (n *Node) Drain(ctx context.Context) error { return n.node.Drain(ctx) }

// Done is closed once the node has stopped, which the drain command makes it do too.
func (n *Node) Done() <-chan struct{} { return n.node.Done }

// Close leaves the grid. The node's tasks run again on others.
func (n *Node) Close() error {
	n.node.Close()
	return nil
}

// Local starts a grid of one node in this process, on loopback and with keys
// of its own, and returns a client of it. Closing the client removes the grid.
func Local(ctx context.Context, defs ...actors.Definition) (*client.Client, error) {
	dir, err := os.MkdirTemp("", "actorgrid-local")
	if err != nil {
		return nil, err
	}
	n, err := Start(ctx, Config{Listen: "127.0.0.1:0", Name: "local", Keys: dir, Data: filepath.Join(dir, "data")}, defs...)
	remove := func() {
		if n != nil {
			n.node.Kill() // there is nobody to tell
		}
		_ = os.RemoveAll(dir)
	}
	var c *client.Client
	if err == nil {
		c, err = client.Dial(ctx, n.Address(), client.Keys(dir))
	}
	if err != nil {
		remove()
		return nil, err
	}
	hosting.Of(c).OnClose = remove
	return c, nil
}
