package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/keys"
)

// Network is an actor system and its links.
//
// A remote PID's address names one link, not a host. So between two actors
// messages arrive in order and without gaps until the link breaks, then each
// watcher hears Terminated, and the PID stays dead even if the hosts reconnect.
type Network struct {
	System *actor.ActorSystem

	endpoint *Endpoint
	log      hclog.Logger
	running  sync.WaitGroup

	mu       sync.RWMutex
	closed   bool
	links    int               // ever made
	routes   map[string]*route // by address
	outbound map[string]*route // by node ID
}

// NewNetwork starts an actor system with no links.
func NewNetwork(endpoint *Endpoint, log hclog.Logger) *Network {
	n := &Network{endpoint: endpoint, log: log, routes: map[string]*route{}, outbound: map[string]*route{}}
	n.System = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(logBridge{log}) }),
		// Each dead letter leaves a goroutine asleep for this long.
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	registry := n.System.ProcessRegistry
	// Its 32,768 maps would cost every garbage collection a millisecond or two.
	registry.LocalPIDs.LocalPIDs = slices.Clone(registry.LocalPIDs.LocalPIDs[:1])
	registry.RegisterAddressResolver(n.resolve)
	return n
}

func (n *Network) resolve(pid *actor.PID) (actor.Process, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	r, ok := n.routes[pid.Address]
	return r, ok
}

// Adopt runs a link over conn and returns the address of the actors behind it.
func (n *Network) Adopt(conn *Conn) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open(conn.Peer, func(context.Context) (*Conn, error) { return conn, nil }).address
}

// Connect returns the address of a node's actors, and dials it if need be.
// Messages wait for the dial; if it fails, watchers hear Terminated.
func (n *Network) Connect(node, hostPort string) string {
	if node == n.endpoint.Node {
		return n.System.Address()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if r, ok := n.outbound[node]; ok {
		return r.address
	}
	r := n.open(Peer{Role: keys.Node, Node: node}, func(ctx context.Context) (*Conn, error) {
		conn, err := n.endpoint.Dial(ctx, hostPort, Actors)
		if err == nil && conn.Peer.Node != node {
			return nil, errors.Join(fmt.Errorf("the node at %s has been restarted", hostPort), conn.Close())
		}
		return conn, err
	})
	n.outbound[node] = r
	return r.address
}

// open is called with the lock held.
func (n *Network) open(peer Peer, connect func(context.Context) (*Conn, error)) *route {
	n.links++
	r := newRoute(n.System, "link"+strconv.Itoa(n.links), peer)
	n.routes[r.address] = r
	run := func() {
		conn, err := connect(r.link.ctx)
		if err == nil {
			go r.link.keepAlive(conn)
			err = r.link.Serve(conn, r.deliver)
		}
		n.log.Debug("link ended", "peer", peer.Node, "cause", err)
		r.link.Close(err)
		n.forget(r)
		r.terminate()
	}
	if n.closed {
		r.link.Close(net.ErrClosed)
		go run()
	} else {
		n.running.Go(run)
	}
	return r
}

func (n *Network) forget(r *route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.routes, r.address)
	if n.outbound[r.peer.Node] == r {
		delete(n.outbound, r.peer.Node)
	}
}

// Linked reports whether the link behind address is up. It is false before any watcher hears that it broke.
func (n *Network) Linked(address string) bool {
	_, up := n.resolve(&actor.PID{Address: address})
	return up
}

// IsClient reports whether the peer behind address is anything but a living link to a node.
func (n *Network) IsClient(address string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	r := n.routes[address]
	return r == nil || r.peer.Role != keys.Node
}

// Disconnect breaks every link with a node.
func (n *Network) Disconnect(node string, cause error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, r := range n.routes {
		if r.peer.Node == node {
			r.link.Close(cause)
		}
	}
}

// Close breaks every link and waits for their readers.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	for _, r := range n.routes {
		r.link.Close(net.ErrClosed)
	}
	n.mu.Unlock()
	n.running.Wait()
}
