package client

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	senderTick = 250 * time.Millisecond
	// Every so many ticks, what has made no progress is sent again.
	stallTicks = 40
	// stayInTrouble is how long the sender stays with a node that has no quorum before it tries another.
	stayInTrouble = time.Second
)

var errOutcomeUnknown = errors.New("events have waited for nearly a day, and the grid no longer knows whether they took effect")

// senderActor keeps the sender's link, and passes on what comes back.
type senderActor struct {
	*sender
	router  *actor.PID // nil while dialling
	linked  time.Time
	ticks   int
	failure error // of the node or the link

	resendDue, resendAll bool
}

type (
	senderTicked struct{}
	resendNow    struct{}
)

func (s *sender) start() {
	s.dialer.network.System.Root.Spawn(transport.Props(func() actor.Actor { return &senderActor{sender: s} }))
}

func (a *senderActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.Acks:
		if a.acknowledge(m) || m.Astray {
			a.resendSoon(m.Astray)
		}
	case *messages.Reading:
		if a.takeReading(m) {
			a.resendSoon(false)
		}
	case *messages.Layout:
		a.takeLayout(m)
	case *messages.Resend:
		a.resendSoon(true)
	case resendNow:
		a.resend(a.resendAll)
		a.resendDue, a.resendAll = false, false
	case senderTicked:
		a.tick()
	case connected:
		a.connected(ctx, m)
	case dialled:
		a.openShortcut(ctx, m)
	case *actor.Terminated:
		if a.closeShortcut(m.Who) {
			a.resend(true)
			return
		}
		a.mu.Lock()
		a.send, a.router = nil, nil
		a.mu.Unlock()
		a.dial(false)
	case *actor.Started:
		a.toActor = transport.Poster(ctx)
		a.dial(false)
		go a.keepTime()
	case *actor.Stopping:
		a.cancel(errClientClosed) // in case the actor is stopped for a panic
	}
}

func (a *senderActor) keepTime() {
	defer close(a.stopped)
	for messages.Sleep(a.ctx, senderTick) {
		a.toActor(senderTicked{})
	}
}

func (a *senderActor) dial(afterPause bool) {
	go func() {
		if a.ctx.Err() == nil && (!afterPause || messages.Sleep(a.ctx, retryPause)) {
			l, err := a.dialer.connect(a.ctx)
			a.toActor(connected{l, err})
		}
	}()
}

func (a *senderActor) connected(ctx actor.Context, m connected) {
	if m.err != nil {
		a.failure = fmt.Errorf("%w: no node of the grid answers: %w", ErrNoQuorum, m.err)
		if errors.Is(m.err, keys.ErrWithdrawn) {
			a.cancel(m.err)
		} else if errors.Is(m.err, ErrKeyRefused) {
			a.failure = m.err
		}
		a.dial(true)
		return
	}
	router := actor.NewPID(m.link.address, messages.Elements)
	send := sendTo(ctx, router)
	a.mu.Lock()
	a.router, a.send, a.node, a.linked = router, send, m.link.node, time.Now()
	a.outbox = append(a.outbox, parcel{message: &messages.GetLayout{Request: a.asked}})
	a.mu.Unlock()
	a.resend(true)
}

// sendTo watches a router, and lets other goroutines send to it in the actor's name.
func sendTo(ctx actor.Context, router *actor.PID) func(messages.Message) {
	ctx.Watch(router)
	root, self := ctx.ActorSystem().Root, ctx.Self()
	return func(m messages.Message) { root.RequestWithCustomSender(router, m, self) }
}

func (a *senderActor) takeLayout(m *messages.Layout) {
	a.failure = m.Trouble.Err()
	a.mu.Lock()
	a.answered = max(a.answered, m.Request)
	// Its own table decides where a node routes, so any news from it may mean that parts went astray.
	moved := m.Table != nil && m.Request == 0
	if m.Table != nil && m.Table.Version > a.table.GetVersion() {
		a.table = m.Table
		a.dialer.endpoint.SetGrid(m.Grid)
		a.outlet.SetTable(m.Table)
		a.owners.follow(m.Table)
		var addresses []string
		for _, h := range m.Table.Hosts {
			addresses = append(addresses, h.Address)
		}
		a.dialer.learn(addresses)
	}
	a.mu.Unlock()
	if moved {
		a.resendSoon(true)
	}
	a.noteTrouble()
}

func (a *senderActor) resendSoon(all bool) {
	a.resendAll = a.resendAll || all
	if !a.resendDue {
		a.resendDue = true
		time.AfterFunc(messages.ResendPause, func() { a.toActor(resendNow{}) })
	}
}

func (a *senderActor) tick() {
	a.noteTrouble()
	if a.router != nil && errors.Is(a.failure, ErrNoQuorum) && time.Since(a.linked) > stayInTrouble {
		a.dialer.network.Disconnect(a.node, a.failure)
	}
	if a.ticks++; a.ticks%int(messages.LongPause/senderTick) == 0 { // for what was refused with a cause
		a.resendSoon(false)
	}
	a.mu.Lock()
	now := time.Now().Round(0) // the wall clock counts the time that this machine sleeps
	for _, box := range a.shards {
		if len(box.Parts) > 0 && box.since.IsZero() {
			box.since = now
		}
		if len(box.Parts) > 0 && now.Sub(box.since) > messages.RowLife-time.Hour {
			a.cancel(errOutcomeUnknown)
		}
		if a.ticks%stallTicks == 0 && box.Stalled() && box.Rewind(true) {
			a.list(box)
		}
	}
	for _, r := range a.reads {
		r.ticks++
		if r.ticks%stallTicks == 0 {
			a.reissue(r, true)
		}
	}
	a.mu.Unlock()
	a.beat(func(*subscription) bool { return a.ticks%2 == 0 })
	a.batcher.Now()
}

// noteTrouble wakes the callers, who each decide whether they have waited long enough.
func (a *senderActor) noteTrouble() {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.changed.notify()
	cause := cmp.Or(a.failure, a.hostless(), a.heldUp())
	if cause == nil {
		a.trouble.Store(nil)
		return
	}
	t := &trouble{cause, time.Now()}
	if earlier := a.trouble.Load(); earlier != nil {
		t.since = earlier.since
	}
	a.trouble.Store(t)
	for _, box := range a.shards {
		for _, waiting := range box.asks {
			waiting.changed.notify()
		}
		for _, waiting := range box.receipts {
			waiting.changed.notify()
		}
	}
	for _, r := range a.reads {
		r.changed.notify()
	}
}

// hostless names a PE type that events wait for and that no living node hosts.
func (a *senderActor) hostless() error {
	for _, t := range a.table.GetTypes() {
		for id, shard := range t.All() {
			if shard.Owner != 0 {
				break
			}
			if box := a.shards[id]; box != nil && len(box.Parts) > 0 {
				return messages.Errorf(messages.ErrNotFound, "no living node hosts PE type %q", t.Signature.Name)
			}
		}
	}
	return nil
}

// heldUp is why a shard refuses this sender's events for longer than a moment.
func (a *senderActor) heldUp() error {
	for _, box := range a.shards {
		if box.cause != nil {
			return box.cause
		}
	}
	return nil
}
