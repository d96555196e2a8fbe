// Package gossip finds a grid's nodes, with the services that each hosts, and
// suspects their deaths. It decides nothing about who owns or runs what.
package gossip

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/memberlist"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Config describes this node to the others.
type Config struct {
	Name     string
	Address  string // where others reach it
	Slots    int
	Services []*messages.Signature
	Labels   []string
	Join     []string
	// Past lists the addresses of the members that the node knew when it last ran.
	Past     []string
	Standing *messages.Standing

	Endpoint *transport.Endpoint // its Node is this node's ID
	Packets  *net.UDPConn
	Log      hclog.Logger
	// OnDeath is called, on a goroutine of the package, for a node that has died or left.
	OnDeath func(Member)
}

// Gossip is one node's membership in its grid.
type Gossip struct {
	config  Config
	list    *memberlist.Memberlist
	keyring *memberlist.Keyring
	streams *streams
	roster  *roster
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start makes a grid of one. Call Join once the port is being served.
func Start(config Config) (*Gossip, error) {
	advertised, err := net.ResolveUDPAddr("udp", config.Address)
	if err != nil {
		return nil, fmt.Errorf("advertised address: %w", err)
	}
	g := &Gossip{config: config, roster: newRoster(config), stop: func() {}}
	secrets := config.Endpoint.Identity.GossipKeys()
	if g.keyring, err = memberlist.NewKeyring(secrets, secrets[0]); err != nil {
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	g.streams = newStreams(config.Endpoint, config.Packets, advertised)

	settings := memberlist.DefaultLANConfig()
	// The ID is new at every start, so a restarted node never contends with its old entry.
	settings.Name = config.Endpoint.Node
	settings.Transport = g.streams
	settings.Keyring = g.keyring
	settings.Delegate, settings.Events, settings.Alive = g.roster, g.roster, g.roster
	settings.Logger = config.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	// Twice memberlist's pace. A crash is known sooner than this anyway, from
	// its broken links; going faster would risk false deaths on a loaded host.
	settings.ProbeInterval, settings.ProbeTimeout = 500*time.Millisecond, 250*time.Millisecond
	settings.GossipInterval = 100 * time.Millisecond
	settings.PushPullInterval = 10 * time.Second
	settings.EnableCompression = false
	if g.list, err = memberlist.Create(settings); err != nil {
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	return g, nil
}

// Serve takes over a gossip stream that the node's port has accepted.
func (g *Gossip) Serve(conn *transport.Conn) { g.streams.accept(conn) }

// View is the grid as this node knows it. Each change makes a new View.
func (g *Gossip) View() *View { return g.roster.current() }

// SetStanding tells the others how far this node is with founding or finding its grid.
func (g *Gossip) SetStanding(standing *messages.Standing) {
	g.roster.standing.Store(standing)
	_ = g.list.UpdateNode(time.Nanosecond) // it would only wait for the broadcast, which goes on
}

// SetDraining tells the others to give this node no more work.
func (g *Gossip) SetDraining() {
	g.roster.draining.Store(true)
	_ = g.list.UpdateNode(time.Nanosecond) // as above
}

// Banish forgets the nodes with some data folders, and keeps them out.
func (g *Gossip) Banish(stores []string) { g.roster.banish(stores) }

// Leave tells the grid that this node is stopping on purpose.
func (g *Gossip) Leave() {
	// Both are a courtesy: the others notice soon enough without them.
	g.roster.leaving.Store(true)
	_ = g.list.UpdateNode(500 * time.Millisecond)
	_ = g.list.Leave(500 * time.Millisecond)
}

// Close stops gossiping, as a crash would.
func (g *Gossip) Close() {
	g.stop()
	_ = g.list.Shutdown() // it only ever returns nil
	g.running.Wait()
}

// The states of a member.
const (
	Alive    = "alive"
	Draining = "draining" // which is among the living
	Dead     = "dead"
	Left     = "left"
)

// Member is one run of a node's process.
type Member struct {
	ID       string
	Name     string
	Address  string
	State    string
	Slots    int
	Started  int64 // Unix nanoseconds
	Services []*messages.Signature
	Labels   []string
	Standing *messages.Standing
}

// View is an unchanging list of members, in the order of their names.
type View struct {
	Alive []Member
	Gone  []Member
}

// Addresses lists where the living members are.
func (v *View) Addresses() []string {
	addresses := make([]string, len(v.Alive))
	for i, m := range v.Alive {
		addresses[i] = m.Address
	}
	return addresses
}
