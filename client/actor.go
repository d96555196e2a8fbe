package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// movePause is between attempts to find a durable session that is changing nodes.
const movePause = 25 * time.Millisecond

// clientActor speaks for one delegate. It opens the session, passes on what
// comes back, and opens it again under a higher generation when its node dies.
type clientActor struct {
	*delegate
	service    string
	generation uint64
	link       link
	// peer is the node's reception while opening, then the session actor. It is nil while dialling.
	peer        *actor.PID
	uploads     *destination
	stopUploads context.CancelFunc
	movedFrom   string    // a node
	turnedAway  time.Time // since when nodes have failed it, and no work has got done
}

// Messages that the actor gets from its own process.
type (
	connected struct {
		link link
		err  error
	}
	closeSession struct{}
)

// connect returns once a node has accepted the session. Its common data may still be on its way, unless it is durable.
func (d *delegate) connect(ctx context.Context) (err error) {
	if d.durable != nil {
		if d.durable.sender, err = d.client.sender(); err != nil {
			return err
		}
		d.dialer = d.durable.sender.dialer
	}
	if err := d.client.track(d); err != nil {
		return err
	}
	a := &clientActor{delegate: d, service: d.open.Service.GetName(), stopUploads: func() {}}
	d.dialer.network.System.Root.Spawn(transport.Props(func() actor.Actor { return a }))
	if d.durable != nil {
		err = d.patiently(ctx, func() bool { return d.ready })
	} else {
		err = d.moved.await(ctx, d.ctx, func() bool {
			d.mu.Lock()
			defer d.mu.Unlock()
			return d.ready
		})
	}
	if err != nil {
		d.end(err)
	}
	return err
}

func (a *clientActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.Results:
		if len(m.Spans) > 0 {
			a.turnedAway = time.Time{}
		}
		a.receive(m)
	case *messages.Logged:
		if a.durable == nil {
			a.logged.Store(max(a.logged.Load(), m.Version))
			a.moved.notify()
		}
		a.upload(a.uploads, m.Version)
	case *messages.Stored:
		if m.Messages > 0 { // every connection gets one that confirms nothing
			a.turnedAway = time.Time{}
		}
		a.confirm(m)
	case *messages.Fetched:
		a.takeFetched(m)
	case *messages.Move:
		if a.peer != nil && ctx.Sender().Address == a.peer.Address {
			a.move(ctx, m.Cause.Err())
		}
	case *messages.Resend: // the durable session is between two nodes
		if a.peer.GetId() == messages.Reception && ctx.Sender().Address == a.peer.Address {
			a.watch(ctx, nil)
			a.dial(movePause)
		}
	case *actor.Started:
		a.mu.Lock()
		a.post = transport.Poster(ctx)
		a.mu.Unlock()
		a.dial(0)
	case connected:
		a.connected(ctx, m)
	case *messages.Opened:
		a.resume(ctx, m)
	case *actor.Terminated:
		if a.peer != nil && a.peer.Equal(m.Who) {
			a.lost()
		}
	case closeSession:
		a.close(ctx)
	case *messages.Ended:
		if a.durable != nil {
			a.ended(m.Error.Err())
		}
		a.end(cmp.Or(m.Error.Err(), errSessionClosed))
		ctx.Stop(ctx.Self())
	case *actor.Stopping:
		a.end(errSessionClosed) // in case the actor is stopped for a panic
		a.watch(ctx, nil)
		a.client.untrack(a.delegate)
		close(a.stopped)
	}
}

// close tells the session actor that the delegate has ended. A durable session only loses its client.
func (a *clientActor) close(ctx actor.Context) {
	switch {
	case a.peer == nil:
	case a.durable != nil:
		ctx.Stop(ctx.Self())
	case a.peer.Id != messages.Reception:
		ctx.Request(a.peer, &messages.Close{})
	}
}

func (a *clientActor) dial(pause time.Duration) {
	go func() {
		if pause > 0 {
			messages.Sleep(a.ctx, pause)
		}
		l, err := a.dialer.reconnect(a.ctx)
		a.post(connected{l, err})
	}()
}

func (a *clientActor) connected(ctx actor.Context, m connected) {
	if m.err != nil {
		a.end(m.err)
	}
	if a.durable != nil {
		if t := a.durable.sender.trouble.Load(); t != nil && !onlyOfEvents(t.cause) && time.Since(t.since) > messages.ClientGrace {
			a.end(t.cause)
		}
	}
	if a.ctx.Err() != nil {
		ctx.Stop(ctx.Self())
		return
	}
	a.mu.Lock()
	open := &messages.Open{
		Session: a.open.Session, Generation: a.generation, Service: a.open.Service, Common: a.open.Common, Pinned: a.open.Pinned,
		Version: a.history.Version(), Warm: slices.Sorted(maps.Keys(a.nodes)), Policy: a.open.Policy, Opened: a.open.Opened, Resident: a.open.Resident,
		Tally: &messages.Tally{Submitted: a.gathering.End(), Done: a.done, Failed: a.failures},
	}
	if a.durable != nil {
		open.Durable = a.nextClaim()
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
		a.close(ctx)
		return
	}
	a.dialer.learn(opened.Addresses)
	var generation context.Context
	generation, a.stopUploads = context.WithCancel(a.ctx)

	a.mu.Lock()
	a.uploads = a.newDestination(generation, a.link.hostPort, min(a.generation, 1)*(a.history.Latest()+1))
	a.send = func(m messages.Message) { root.RequestWithCustomSender(session, m, self) }
	a.slots, a.stretch = int64(opened.Slots), a.link.stretch
	if !a.ready && a.open.Service != nil {
		a.open.Service.Version = opened.ServiceVersion
	}
	if a.durable != nil {
		a.adopt(opened)
	}
	a.replay()
	if a.ready {
		a.notice("moved", actors.Session, nil)
	}
	a.ready = a.ready || a.durable == nil || a.durable.claim.Access == messages.Durability_VIEW
	a.mu.Unlock()
	a.upload(a.uploads, 0)
	a.batcher.Now()
	a.moved.notify()
	if a.durable != nil {
		a.durable.sender.changed.notify()
	}
	if a.generation > 0 {
		a.client.log.Info("session rebuilt", "service", a.service, "node", a.link.hostPort)
	}
}

func (a *clientActor) disconnected() {
	a.stopUploads()
	a.mu.Lock()
	if a.send != nil {
		a.generation++
	}
	a.send, a.held = nil, 0
	a.mu.Unlock()
}

func (a *clientActor) lost() {
	a.disconnected()
	a.peer = nil
	if a.ctx.Err() == nil {
		a.client.log.Warn("lost the session's node; rebuilding", "service", a.service, "node", a.link.hostPort)
	}
	// If the link is still up, a durable session has moved, or the session actor has failed and may well do so again.
	switch {
	case !a.dialer.network.Linked(a.link.address):
		a.dial(0)
	case a.durable != nil:
		a.dial(movePause)
	default:
		a.dial(retryPause)
	}
}

// move leaves a node that drains, or whose disk has failed the session. If the client can reach no other, it asks again after a pause.
func (a *clientActor) move(ctx actor.Context, cause error) {
	if cause != nil && a.turnedAway.IsZero() {
		a.turnedAway = time.Now()
	}
	if cause != nil && time.Since(a.turnedAway) > patience {
		a.end(fmt.Errorf("node %s: %w", a.link.hostPort, cause))
	}
	a.watch(ctx, nil)
	a.disconnected()
	a.dialer.shun(a.link)
	pause := retryPause
	if a.movedFrom != a.link.node {
		a.movedFrom, pause = a.link.node, 0
	}
	a.dial(pause)
}

func (a *clientActor) watch(ctx actor.Context, peer *actor.PID) {
	if a.peer != nil {
		ctx.Unwatch(a.peer)
	}
	a.peer = peer
	if peer != nil {
		ctx.Watch(peer)
	}
}
