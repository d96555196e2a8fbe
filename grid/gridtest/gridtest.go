// Package gridtest gives a test a grid of several nodes that it can kill,
// restart and partition. The nodes run in the test's process, on real loopback
// sockets with TLS, gossip and the journal, and stop when the test ends.
// NewElement runs one PE without a grid.
package gridtest

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/grid/internal/node"
)

const settleLimit = time.Minute

// Config describes the grid. Every field may be left zero.
type Config struct {
	Nodes int // default 3
	Slots int // of each node; default 1
	// Labels has those of the nodes that have any, by number.
	Labels map[int][]string
}

// Grid is a running grid. Its nodes are numbered from 0, and named "node0", "node1" and so on.
// Call its methods from the test's goroutine.
type Grid struct {
	t        testing.TB
	slots    int
	labels   map[int][]string
	keys     string
	registry *hosting.Registry
	members  []*member

	mu     sync.Mutex
	nameAt map[string]string // by address
	sideOf map[string]int    // by name; 0 unless it is partitioned away
	sides  int
}

type member struct {
	config node.Config
	node   *node.Node // nil while it is dead
}

// New starts a grid whose nodes all host defs, and waits until they know each other.
func New(t testing.TB, config Config, defs ...actors.Definition) *Grid {
	t.Helper()
	registry, err := node.NewRegistry(defs)
	if err != nil {
		t.Fatalf("gridtest: %v", err)
	}
	g := &Grid{t: t, slots: max(config.Slots, 1), labels: config.Labels, keys: t.TempDir(), registry: registry}
	g.nameAt, g.sideOf = map[string]string{}, map[string]int{}
	t.Cleanup(func() {
		for i := range g.members {
			g.Kill(i)
		}
	})
	if config.Nodes == 0 {
		config.Nodes = 3
	}
	for range config.Nodes {
		g.Add()
	}
	return g
}

// Add starts one more node, waits until it has joined, and returns its number.
func (g *Grid) Add() int {
	g.t.Helper()
	i := len(g.members)
	g.members = append(g.members, &member{config: node.Config{
		Listen: "127.0.0.1:0", Name: g.Name(i), Keys: g.keys, Data: filepath.Join(g.keys, g.Name(i)), Slots: g.slots, Labels: g.labels[i],
		Logger: hclog.New(&hclog.LoggerOptions{Name: g.Name(i), Level: hclog.Warn, Output: g.t.Output()}),
	}})
	g.Restart(i)
	return i
}

// Name is what results and status call a node.
func (g *Grid) Name(i int) string { return fmt.Sprintf("node%d", i) }

// Address is where a node listens. It stays the same across restarts.
func (g *Grid) Address(i int) string { return g.members[i].config.Listen }

// Keys is the folder with the grid's keys.
func (g *Grid) Keys() string { return g.keys }

// Client dials the grid, at its lowest-numbered living node. It is closed when the test ends.
func (g *Grid) Client(opts ...client.DialOption) *client.Client {
	g.t.Helper()
	living := g.living()
	if len(living) == 0 {
		g.t.Fatal("gridtest: no node is alive")
	}
	// Given more, a slow handshake would let another win. The client learns of the others.
	c, err := client.Dial(g.t.Context(), living[0], append(opts, client.Keys(g.keys))...)
	if err != nil {
		g.t.Fatalf("gridtest: %v", err)
	}
	g.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (g *Grid) living() (addresses []string) {
	for _, m := range g.members {
		if m.node != nil {
			addresses = append(addresses, m.config.Listen)
		}
	}
	return addresses
}

// Kill stops a node without a word to the grid, as a crash would. Its running
// tasks have their contexts cancelled, since a goroutine cannot be killed.
func (g *Grid) Kill(i int) {
	if m := g.members[i]; m.node != nil {
		m.node.Kill()
		m.node = nil
	}
}

// Restart starts a node anew, killing it first if it lives, and waits until it has joined.
func (g *Grid) Restart(i int) {
	g.t.Helper()
	g.Kill(i)
	m := g.members[i]
	m.config.Join = g.living()
	blocked := func(address string) bool { return g.apart(g.Name(i), address) }
	n, err := node.Start(g.t.Context(), m.config, node.Options{Blocked: blocked}, g.registry)
	if err != nil {
		g.t.Fatalf("gridtest: start %s: %v", g.Name(i), err)
	}
	m.node, m.config.Listen = n, n.Config.Advertise
	g.mu.Lock()
	g.nameAt[m.config.Listen] = m.config.Name
	g.mu.Unlock()
	g.settle()
}

// Partition cuts the given nodes off from the others until Heal. Clients still reach every node.
func (g *Grid) Partition(nodes ...int) {
	g.mu.Lock()
	g.sides++
	for _, i := range nodes {
		g.sideOf[g.Name(i)] = g.sides
	}
	g.mu.Unlock()
	g.eachPair(func(from, to *node.Node, apart bool) {
		if apart {
			from.Network.Disconnect(to.ID, errors.New("partitioned"))
		}
	})
}

// Heal ends all partitions, and waits until the nodes have found each other again.
func (g *Grid) Heal() {
	g.t.Helper()
	g.mu.Lock()
	clear(g.sideOf)
	g.mu.Unlock()
	g.settle()
}

func (g *Grid) apart(name, address string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sideOf[name] != g.sideOf[g.nameAt[address]]
}

func (g *Grid) eachPair(visit func(from, to *node.Node, apart bool)) {
	for _, from := range g.members {
		for _, to := range g.members {
			if from.node != nil && to.node != nil {
				visit(from.node, to.node, g.apart(from.config.Name, to.config.Listen))
			}
		}
	}
}

func placed(viewer, host *node.Node) bool {
	table, _ := viewer.Journal.Table()
	return table.Hosting(host.ID) && !table.Moving() && viewer.Journal.Status().Leader != ""
}

// settle waits until every living node knows every other on its side. If no
// node is dead or cut off, it also waits until the shards have spread.
func (g *Grid) settle() {
	g.t.Helper()
	g.mu.Lock()
	whole := len(g.sideOf) == 0 && len(g.living()) == len(g.members)
	g.mu.Unlock()
	for deadline := time.Now().Add(settleLimit); ; time.Sleep(2 * time.Millisecond) {
		var missing string
		g.eachPair(func(from, to *node.Node, apart bool) {
			if !apart && !slices.ContainsFunc(from.Gossip.View().Alive, func(m gossip.Member) bool { return m.ID == to.ID }) {
				missing = fmt.Sprintf("%s does not know %s", from.Config.Name, to.Config.Name)
			}
			if whole && !placed(from, to) {
				missing = fmt.Sprintf("%s does not see %s with its shards", from.Config.Name, to.Config.Name)
			}
		})
		if missing == "" {
			return
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("gridtest: after %v, %s", settleLimit, missing)
		}
	}
}
