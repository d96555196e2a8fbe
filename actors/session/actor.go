package session

import (
	"errors"
	"hash/maphash"
	"slices"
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
	Node, Address string // this node's ID, and where others reach it
	Network       *transport.Network
	Blobs         *blobs.Store
	View          func() *gossip.View
	Limits        *messages.Limits
}

// Props describes the actor of a session that has passed Check.
func Props(config *Config, open *messages.Open, client *actor.PID) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &sessionActor{
			config: config, open: open, client: client, session: New(open, config.Limits),
			holdings: config.Blobs.Holdings(), seed: maphash.MakeSeed(),
			pools: map[string]*actor.PID{}, nodeAt: map[string]string{}, sources: []string{config.Address},
		}
	})
}

type sessionActor struct {
	config   *Config
	open     *messages.Open
	client   *actor.PID
	session  *Session
	holdings *blobs.Holdings
	ended    bool

	view  *gossip.View
	nodes []Node // of that view
	seed  maphash.Seed

	pools  map[string]*actor.PID // by node ID
	nodeAt map[string]string     // node IDs by their pools' addresses
	// sources is a binary tree of nodes' addresses, down which blobs spread.
	sources []string

	timer  *time.Timer
	wakeAt time.Time // zero unless the timer is set
}

type wakeUp struct{}

var errLinkBroke = errors.New("the connection broke")

func (a *sessionActor) Receive(ctx actor.Context) {
	if _, stopping := ctx.Message().(*actor.Stopping); stopping {
		a.stop(ctx)
		return
	}
	if a.ended {
		return
	}
	now := time.Now()
	var err error
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.start(ctx)
	case wakeUp:
		a.wakeAt = time.Time{}
	case *actor.Terminated:
		if m.Who.Address == a.client.Address {
			a.ended = true
			ctx.Stop(ctx.Self())
		} else {
			a.lose(ctx, m.Who, errLinkBroke, now)
		}
	case messages.Message:
		if ctx.Sender().Equal(a.client) {
			err = a.fromClient(ctx, m)
		} else {
			a.fromPool(ctx, m, now)
		}
	default:
		return
	}
	if err == nil && !a.ended {
		err = a.act(ctx, now)
	}
	if err != nil {
		a.end(ctx, err)
	}
}

func (a *sessionActor) start(ctx actor.Context) {
	post := transport.Poster(ctx)
	a.timer = time.AfterFunc(time.Hour, func() { post(wakeUp{}) })
	a.timer.Stop()
	a.holdings.Hold(a.open.Common)
	ctx.Watch(a.client)

	a.refreshNodes()
	opened := &messages.Opened{Addresses: a.view.Addresses()}
	for _, node := range a.nodes {
		opened.Slots += uint32(node.Slots)
	}
	ctx.Request(a.client, opened)
}

func (a *sessionActor) fromClient(ctx actor.Context, message messages.Message) error {
	switch m := message.(type) {
	case *messages.Tasks:
		return a.session.Submit(m.Spans)
	case *messages.Update:
		if err := blobs.Validate(m.Data); err != nil {
			return err
		}
		a.holdings.Hold(m.Data)
		return a.session.Update(m)
	case *messages.Received:
		a.session.Received(m.Bytes)
	case *messages.Cancel:
		a.session.Cancel(m.Ranges)
	case *messages.Close:
		a.end(ctx, nil)
	}
	return nil
}

func (a *sessionActor) fromPool(ctx actor.Context, message messages.Message, now time.Time) {
	switch m := message.(type) {
	case *messages.Report:
		if node, ok := a.nodeAt[ctx.Sender().Address]; ok {
			a.session.Report(node, m, now)
		}
	case *messages.Ended:
		a.lose(ctx, ctx.Sender(), m.Error.Err(), now)
	}
}

func (a *sessionActor) lose(ctx actor.Context, pool *actor.PID, cause error, now time.Time) {
	node, ok := a.nodeAt[pool.Address]
	if !ok {
		return
	}
	ctx.Unwatch(pool)
	delete(a.nodeAt, pool.Address)
	delete(a.pools, node)
	a.session.Lost(node, cause, now)
}

func (a *sessionActor) refreshNodes() {
	if view := a.config.View(); view != a.view {
		a.view = view
		a.nodes, _ = hostsOf(a.open.Service, view)
		prefer(a.nodes, a.config.Node, a.seed)
	}
}

func (a *sessionActor) act(ctx actor.Context, now time.Time) error {
	a.refreshNodes()
	decision := a.session.Decide(a.nodes, now)
	for _, action := range decision.Actions {
		if attach, ok := action.Message.(*messages.Attach); ok {
			a.connect(ctx, action.Node, attach)
		}
		if action.Node == "" {
			ctx.Request(a.client, action.Message)
		} else {
			ctx.Request(a.pools[action.Node], action.Message)
		}
	}
	clear(decision.Actions)
	for _, update := range decision.Freed {
		a.holdings.Release(update.Data)
	}
	if wake := decision.Wake; !wake.IsZero() && (a.wakeAt.IsZero() || wake.Before(a.wakeAt)) {
		a.wakeAt = wake
		a.timer.Reset(wake.Sub(now))
	}
	return decision.Err
}

// connect finds a node's slot pool, and tells it where to fetch blobs.
func (a *sessionActor) connect(ctx actor.Context, node string, attach *messages.Attach) {
	address := a.view.Alive[slices.IndexFunc(a.view.Alive, func(m gossip.Member) bool { return m.ID == node })].Address
	pool := actor.NewPID(a.config.Network.Connect(node, address), slots.ID)
	a.pools[node], a.nodeAt[pool.Address] = pool, node
	ctx.Watch(pool)
	if node == a.config.Node {
		return
	}
	if !slices.Contains(a.sources, address) {
		a.sources = append(a.sources, address)
	}
	parent := a.sources[(slices.Index(a.sources, address)-1)/2]
	attach.Sources = slices.Compact([]string{parent, a.config.Address})
}

// end closes the session for good; err is nil if the client asked for it.
func (a *sessionActor) end(ctx actor.Context, err error) {
	a.ended = true
	for _, pool := range a.pools {
		ctx.Request(pool, &messages.Close{})
	}
	a.holdings.ReleaseAll(0)
	ctx.Request(a.client, &messages.Ended{Error: messages.ToError(err)})
	ctx.Stop(ctx.Self())
}

// stop leaves the session's data, as the pools leave its instances, for a next generation.
func (a *sessionActor) stop(ctx actor.Context) {
	a.timer.Stop()
	a.holdings.ReleaseAll(messages.ClientGrace)
	ctx.Unwatch(a.client)
	for _, pool := range a.pools {
		ctx.Unwatch(pool)
	}
}
