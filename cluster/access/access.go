// Package access decides which keys a running node accepts. It follows the node
// key's file through a rotation, keeps and spreads the list of revoked client
// keys, and ends the connections of keys that are no longer good.
//
// The list only grows, so nodes merge theirs without agreeing on an order. That
// is why it is not in the journal: a key can be revoked without a quorum.
package access

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
)

// interval is how long a changed key file, an expiry or a new node can go unnoticed.
const interval = 250 * time.Millisecond

// Config is what a Guard needs from its node.
type Config struct {
	Name     string
	Data     string // the node's folder
	Endpoint *transport.Endpoint
	Log      hclog.Logger
}

// Guard is a node's transport.Gate.
type Guard struct {
	config   Config
	gossip   *gossip.Gossip // set before started is closed
	revoked  *list
	started  chan struct{}
	informed chan struct{} // closed once the node has asked the others what it has missed

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	open map[*transport.Conn]bool
}

// Open reads the revoked keys. Clients wait at the gate until Run.
func Open(config Config) (*Guard, error) {
	revoked, err := openList(config.Data)
	if err != nil {
		return nil, err
	}
	g := &Guard{config: config, revoked: revoked, started: make(chan struct{}), informed: make(chan struct{}), open: map[*transport.Conn]bool{}}
	g.ctx, g.stop = context.WithCancel(context.Background())
	return g, nil
}

// Revoked lists the names and IDs of the revoked keys.
func (g *Guard) Revoked() []string { return g.revoked.all() }

// Run starts the guard's work once the node has tried to join. Past lists the members of its last run.
func (g *Guard) Run(members *gossip.Gossip, past []string) {
	g.gossip = members
	close(g.started)
	g.running.Go(func() {
		g.catchUp(past)
		close(g.informed)
		told := map[string]int{}
		g.every(func() { g.spread(told) })
	})
	g.running.Go(func() {
		var trouble string
		g.every(func() {
			if err := g.followKeyFile(); err == nil {
				trouble = ""
			} else if err.Error() != trouble {
				trouble = err.Error()
				g.config.Log.Warn("keeping the node key that was read before", "error", err)
			}
			g.sweep()
		})
	})
}

// Close ends the guard's work.
func (g *Guard) Close() {
	g.stop()
	g.running.Wait()
}

func (g *Guard) every(work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}

func (g *Guard) followKeyFile() error {
	identity := g.config.Endpoint.Identity
	if changed, err := identity.Reload(); !changed {
		return err
	}
	err := g.gossip.FollowKeys()
	g.config.Log.Info("the node key has changed", "fingerprints", identity.Fingerprints())
	return err
}

// Admit implements transport.Gate.
func (g *Guard) Admit(ctx context.Context, key keys.Credential) error {
	if !key.OfNodeKey() {
		select {
		case <-g.informed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return g.check(key, g.config.Endpoint.Identity.Fingerprints())
}

func (g *Guard) check(key keys.Credential, accepted []string) error {
	switch {
	case !slices.Contains(accepted, key.Authority):
		return fmt.Errorf("key %s is of the retired node key %s", key.ID, key.Authority)
	case g.revoked.has(key):
		return keys.Refusef(keys.ErrWithdrawn, "client key %s has been revoked", key.ID)
	}
	return key.Check(time.Now())
}

// Watch implements transport.Gate. A key that was revoked since Admit is caught by the next sweep.
func (g *Guard) Watch(conn *transport.Conn) {
	conn.OnClose(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.open, conn)
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open[conn] = true
}

func (g *Guard) connections() []*transport.Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.open))
}

// sweep ends the connections whose keys would not be admitted now.
func (g *Guard) sweep() {
	connections := g.connections()
	accepted := g.config.Endpoint.Identity.Fingerprints()
	for _, conn := range connections {
		if err := g.check(conn.Peer.Key, accepted); err != nil {
			if !conn.Peer.Key.OfNodeKey() {
				g.config.Log.Info("ended a client's connection", "from", conn.RemoteAddr(), "cause", err)
			}
			_ = conn.Close()
		}
	}
}
