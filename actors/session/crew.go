package session

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Config is what session actors need from their node.
type Config struct {
	Node, Name, Address string // this node's ID and name, and where others reach it
	Network             *transport.Network
	Blobs               *blobs.Store
	View                func() *gossip.View
	Limits              *messages.Limits
	Directory           *Directory
	Draining            atomic.Bool
}

// Crew connects a Session to the slot pools that work for it. It is part of an
// actor, which gives it tasks: from a client, or from the journal.
type Crew struct {
	*Session
	// Holdings has the blobs of the common data and the updates. The crew releases them.
	Holdings *blobs.Holdings
	config   *Config

	view  *gossip.View
	nodes []Node // of that view
	seed  maphash.Seed

	pools  map[string]*actor.PID // by node ID
	nodeAt map[string]string     // node IDs by their pools' addresses
	// sources is a binary tree of nodes' addresses, down which blobs spread.
	sources []string
}

// NewCrew starts with no pools.
func NewCrew(config *Config, open *messages.Open) *Crew {
	return &Crew{
		Session: New(open, config.Limits), Holdings: config.Blobs.Holdings(), config: config, seed: maphash.MakeSeed(),
		pools: map[string]*actor.PID{}, nodeAt: map[string]string{}, sources: []string{config.Address},
	}
}

// Greeting is the Opened for a session's client.
func (c *Config) Greeting(open *messages.Open) *messages.Opened {
	view := c.View()
	opened := &messages.Opened{Addresses: view.Addresses(), ServiceVersion: open.Service.Version}
	nodes, _ := hostsOf(open, view)
	for _, node := range nodes {
		opened.Slots += uint32(node.Slots)
	}
	return opened
}

var errLinkBroke = errors.New("the connection broke")

// Receive takes the actor's message, if that is from one of the pools or about one.
func (c *Crew) Receive(ctx actor.Context, now time.Time) {
	switch m := ctx.Message().(type) {
	case *messages.Report:
		if node, ok := c.nodeOf(ctx.Sender()); ok {
			c.Report(node, m, now)
		}
	case *messages.Ended:
		c.lose(ctx, ctx.Sender(), m.Error.Err(), now)
	case *actor.Terminated:
		c.lose(ctx, m.Who, errLinkBroke, now)
	}
}

func (c *Crew) nodeOf(pool *actor.PID) (node string, ok bool) {
	node, ok = c.nodeAt[pool.GetAddress()]
	return node, ok && pool.Id == slots.ID
}

func (c *Crew) lose(ctx actor.Context, pool *actor.PID, cause error, now time.Time) {
	node, ok := c.nodeOf(pool)
	if !ok {
		return
	}
	ctx.Unwatch(pool)
	delete(c.nodeAt, pool.Address)
	delete(c.pools, node)
	c.Lost(node, cause, now)
}

// Act carries out the session's next decision, and gives toClient what is not for a pool.
func (c *Crew) Act(ctx actor.Context, now time.Time, toClient func(messages.Message)) (wake time.Time, err error) {
	if view := c.config.View(); view != c.view {
		c.view = view
		c.nodes, c.mismatch = hostsOf(c.open, view)
		c.nodes = slices.DeleteFunc(c.nodes, func(n Node) bool { return n.draining && (!c.open.Resident || n.ID != c.config.Node) })
		prefer(c.nodes, c.config.Node, c.seed)
	}
	decision := c.Decide(c.nodes, now)
	for _, action := range decision.Actions {
		if attach, ok := action.Message.(*messages.Attach); ok {
			c.connect(ctx, action.Node, attach)
		}
		if action.Node == "" {
			c.config.Directory.Logbook.note(c.open, action.Message, now)
			toClient(action.Message)
		} else if pool := c.pools[action.Node]; pool != nil {
			ctx.Request(pool, action.Message)
		}
	}
	clear(decision.Actions)
	for _, update := range decision.Freed {
		c.Holdings.Release(update.Data)
	}
	return decision.Wake, decision.Err
}

// connect finds a node's slot pool, and tells it where to fetch blobs.
func (c *Crew) connect(ctx actor.Context, node string, attach *messages.Attach) {
	address := c.view.Alive[slices.IndexFunc(c.view.Alive, func(m gossip.Member) bool { return m.ID == node })].Address
	pool := actor.NewPID(c.config.Network.Connect(node, address), slots.ID)
	c.pools[node], c.nodeAt[pool.Address] = pool, node
	ctx.Watch(pool)
	if node == c.config.Node {
		attach.Resident = c.open.Resident
		return
	}
	if !slices.Contains(c.sources, address) {
		c.sources = append(c.sources, address)
	}
	parent := c.sources[(slices.Index(c.sources, address)-1)/2]
	attach.Sources = slices.Compact([]string{parent, c.config.Address})
}

// Close has the pools forget the session.
func (c *Crew) Close(ctx actor.Context) {
	for _, pool := range c.pools {
		ctx.Request(pool, &messages.Close{})
	}
	c.Holdings.ReleaseAll(0)
}

// Leave keeps the session's data, as the pools keep its instances, for a next generation. The actor must stop.
func (c *Crew) Leave(ctx actor.Context) {
	c.Holdings.ReleaseAll(messages.ClientGrace)
	for _, pool := range c.pools {
		ctx.Unwatch(pool)
	}
}
