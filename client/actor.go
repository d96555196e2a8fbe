package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// clientActor speaks for one delegate. It opens the session, passes on what
// comes back, and opens it again under a higher generation when its node dies.
type clientActor struct {
	*delegate
	opened     chan struct{} // closed when generation 0 is open
	generation uint64
	link       link
	// peer is the node's reception while opening, then the session actor. It is nil while dialling.
	peer        *actor.PID
	uploads     *destination
	stopUploads context.CancelFunc
}

// Messages that the actor gets from its own process.
type (
	connected struct {
		link link
		err  error
	}
	closeSession struct{}
)

// openSession returns once a node has accepted the session. Its common data may still be on its way.
func (c *Client) openSession(ctx context.Context, open *messages.Open, common []byte) (*delegate, error) {
	open.Session, open.Common = rand.Text(), blobs.Describe(common)
	d := &delegate{client: c, open: open, stopped: make(chan struct{}), nodes: map[string]string{}}
	d.ctx, d.cancel = context.WithCancelCause(context.Background())
	d.batcher.Drain = d.drain
	d.contents = map[uint64]content{}
	d.keep(0, open.Common, common)
	if err := c.track(d); err != nil {
		return nil, err
	}

	a := &clientActor{delegate: d, opened: make(chan struct{}), stopUploads: func() {}}
	c.dialer.network.System.Root.Spawn(transport.Props(func() actor.Actor { return a }))
	select {
	case <-a.opened:
		return d, nil
	case <-d.ctx.Done():
	case <-ctx.Done():
		d.end(ctx.Err())
	}
	return nil, context.Cause(d.ctx)
}

func (a *clientActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.Results:
		a.receive(m)
	case *messages.Logged:
		a.logged.Store(max(a.logged.Load(), m.Version))
		a.moved.notify()
		a.upload(a.uploads, m.Version)
	case *actor.Started:
		a.mu.Lock()
		a.post = transport.Poster(ctx)
		a.mu.Unlock()
		a.dial(false)
	case connected:
		a.connected(ctx, m)
	case *messages.Opened:
		a.resume(ctx, m)
	case *actor.Terminated:
		if a.peer != nil && a.peer.Equal(m.Who) {
			a.lost()
		}
	case closeSession:
		if a.peer != nil && a.peer.Id != messages.Reception {
			ctx.Request(a.peer, &messages.Close{})
		}
	case *messages.Ended:
		a.end(cmp.Or(m.Error.Err(), errSessionClosed))
		ctx.Stop(ctx.Self())
	case *actor.Stopping:
		a.end(errSessionClosed) // in case the actor is stopped for a panic
		a.watch(ctx, nil)
		a.client.untrack(a.delegate)
		close(a.stopped)
	}
}

func (a *clientActor) dial(afterPause bool) {
	go func() {
		if afterPause {
			sleep(a.ctx, retryPause)
		}
		l, err := a.client.dialer.reconnect(a.ctx)
		a.post(connected{l, err})
	}()
}

func (a *clientActor) connected(ctx actor.Context, m connected) {
	if m.err != nil {
		a.end(m.err)
	}
	if a.ctx.Err() != nil {
		ctx.Stop(ctx.Self())
		return
	}
	a.mu.Lock()
	open := &messages.Open{
		Session: a.open.Session, Generation: a.generation, Service: a.open.Service, Common: a.open.Common, Pinned: a.open.Pinned,
		Version: a.history.Version(), Warm: slices.Sorted(maps.Keys(a.nodes)),
	}
	a.mu.Unlock()
	a.link = m.link
	a.watch(ctx, m.link.reception())
	ctx.Request(a.peer, open)
}

func (a *clientActor) resume(ctx actor.Context, opened *messages.Opened) {
	root, self, session := ctx.ActorSystem().Root, ctx.Self(), ctx.Sender()
	a.watch(ctx, session)
	if a.ctx.Err() != nil {
		ctx.Request(session, &messages.Close{})
		return
	}
	a.client.dialer.learn(opened.Addresses)
	var generation context.Context
	generation, a.stopUploads = context.WithCancel(a.ctx)

	a.mu.Lock()
	a.uploads = a.newDestination(generation, a.link.hostPort, min(a.generation, 1)*(a.history.Latest()+1))
	a.send = func(m messages.Message) { root.RequestWithCustomSender(session, m, self) }
	a.slots = int64(opened.Slots)
	a.replay()
	a.mu.Unlock()
	a.upload(a.uploads, 0)
	a.batcher.Now()
	if a.generation == 0 {
		close(a.opened)
	} else {
		a.client.log.Info("session rebuilt", "service", a.open.Service.Name, "node", a.link.hostPort)
	}
}

func (a *clientActor) lost() {
	a.stopUploads()
	a.mu.Lock()
	if a.send != nil {
		a.generation++
	}
	a.send, a.held = nil, 0
	a.mu.Unlock()
	a.peer = nil
	if a.ctx.Err() == nil {
		a.client.log.Warn("lost the session's node; rebuilding", "service", a.open.Service.Name, "node", a.link.hostPort)
	}
	// If the link is still up the session actor itself failed, and may well do so again.
	a.dial(a.client.dialer.network.Linked(a.link.address))
}

func (a *clientActor) watch(ctx actor.Context, peer *actor.PID) {
	if a.peer != nil {
		ctx.Unwatch(a.peer)
	}
	if a.peer = peer; peer != nil {
		ctx.Watch(peer)
	}
}
