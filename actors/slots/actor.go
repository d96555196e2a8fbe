package slots

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// ID is the slot pool's name on every node. It is no child of the reception, so clients cannot address it.
const ID = "slots"

// Config is what a slot pool needs from its node.
type Config struct {
	Registry *hosting.Registry
	Worker   process.Config // with a lane for each slot
	Hire     *messages.Hire
	Log      hclog.Logger
	Blobs    *blobs.Store
	// Running counts the pool's workers, so that a node can wait for them to end.
	Running *sync.WaitGroup
}

// Props describes the slot pool actor.
func Props(config Config) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &poolActor{config: config, pool: NewPool(config.Worker.Lanes), bySession: map[string]*lease{}, byActor: map[actorKey]*lease{}}
	})
}

type poolActor struct {
	config    Config
	post      func(message any) // to itself
	alarm     *transport.Alarm
	pool      *Pool
	worker    *process.Worker // nil until needed
	vetting   vetting
	crashes   uint64
	bySession map[string]*lease
	byActor   map[actorKey]*lease
}

type actorKey struct{ address, id string }

func keyOf(pid *actor.PID) actorKey { return actorKey{pid.GetAddress(), pid.GetId()} }

// lease is one attachment of a session actor.
type lease struct {
	attach   *messages.Attach
	pid      *actor.PID
	holdings *blobs.Holdings
	fetches  chan struct{}   // admits a few at a time
	ctx      context.Context // of its fetches; ends with the attachment
	end      context.CancelFunc
	expiry   *time.Timer // set once it is orphaned
}

// Messages that the actor sends to itself.
type (
	fetched struct {
		lease *lease
		err   error
	}
	expired struct{ lease *lease }
)

func (a *poolActor) Receive(ctx actor.Context) {
	now := time.Now()
	switch m := ctx.Message().(type) {
	case *messages.Ran:
		a.pool.Ran(m, now)
	case *messages.Prepared:
		if m.Unreadable != "" && a.pool.instances[m.Instance] != nil { // else its session has closed, and freed the blob
			a.config.Log.Error("cannot read common data from the disk; it will be fetched again", "error", m.ReadError.Err())
			a.config.Blobs.Spoil(m.Unreadable, m.ReadError.Err())
		}
		a.pool.Prepared(m, now)
	case *messages.Resume:
		a.pool.Resume(m.Number)
	case *messages.Logs:
		a.pool.Logs(m, now)
	case *messages.Crowded:
		a.pool.Crowded(now)
	case *messages.Vet:
		a.vet(ctx, m)
	case *messages.Vetted:
		a.vetting.answer(ctx, m)
	case Drain:
		m.Busy <- a.pool.Drain()
	case transport.Ring:
		a.alarm.Rang()
	case *process.Exit:
		a.workerEnded(ctx, m, now)
	case *messages.Attach:
		a.attach(ctx, m)
	case messages.Message:
		if l := a.byActor[keyOf(ctx.Sender())]; l != nil {
			a.fromSession(ctx, l, m)
		}
	case *actor.Terminated:
		if l := a.byActor[keyOf(m.Who)]; l != nil {
			a.orphan(ctx, l, nil)
		}
	case fetched:
		if m.lease.ctx.Err() != nil {
			break
		}
		if a.pool.Stored(m.lease.attach.Session); m.err != nil {
			a.orphan(ctx, m.lease, m.err)
		}
	case expired:
		if a.bySession[m.lease.attach.Session] == m.lease {
			a.forget(m.lease)
		}
	case Inquiry:
		use := a.pool.Use(m.Rows, now)
		use.Crashes = a.crashes
		m.Answer <- use
		return
	case *actor.Started:
		a.post, a.alarm = transport.Poster(ctx), transport.NewAlarm(ctx)
	case *actor.Stopping:
		a.stop()
		return
	default:
		return
	}
	a.act(ctx, a.pool.Decide(now))
}

func (a *poolActor) act(ctx actor.Context, decision Decision) {
	for _, action := range decision.Actions {
		switch run, isRun := action.Message.(*messages.Run); {
		case isRun:
			a.ensureWorker().Send(int(run.Slot), run)
		case action.Session == "":
			a.ensureWorker().Control(action.Message)
		default:
			ctx.Request(a.bySession[action.Session].pid, action.Message)
		}
	}
	clear(decision.Actions)
	for _, freed := range decision.Freed {
		a.bySession[freed.Session].holdings.Release(freed.Data)
	}
	if decision.Kill {
		a.config.Log.Warn("replacing the worker, in which a task goes on although its context has ended")
		a.worker.Kill()
	}
	a.alarm.Set(decision.Wake)
}

func (a *poolActor) fromSession(ctx actor.Context, l *lease, message messages.Message) {
	session := l.attach.Session
	switch m := message.(type) {
	case *messages.Tasks:
		a.pool.Tasks(session, m.Spans)
	case *messages.Received:
		a.pool.Received(session, m.Bytes)
	case *messages.Recall:
		a.pool.Recall(session, m.Count)
	case *messages.Cancel:
		a.pool.Cancel(session, m.Ranges)
	case *messages.Update:
		a.fetch(l, m.Data)
		if err := a.pool.Update(session, m); err != nil {
			a.orphan(ctx, l, err)
		}
	case *messages.Close:
		a.detach(ctx, l, 0)
		a.forget(l)
	}
}

func (a *poolActor) attach(ctx actor.Context, m *messages.Attach) {
	hosted := a.config.Registry.Services[m.Service]
	earlier := a.bySession[m.Session]
	switch {
	case hosted == nil:
		ctx.Request(ctx.Sender(), &messages.Ended{Error: messages.ToError(fmt.Errorf("service %q: %w", m.Service, messages.ErrNotFound))})
		return
	case earlier != nil && earlier.attach.Generation > m.Generation:
		ctx.Request(ctx.Sender(), &messages.Ended{Error: messages.ToError(errRebuilt)})
		return
	case earlier != nil && earlier.expiry == nil:
		a.detach(ctx, earlier, messages.ClientGrace)
		if earlier.attach.Generation < m.Generation {
			ctx.Request(earlier.pid, &messages.Ended{Error: messages.ToError(errRebuilt)})
		}
	case earlier != nil:
		earlier.expiry.Stop()
	}

	l := &lease{attach: m, pid: ctx.Sender(), holdings: a.config.Blobs.Holdings(), fetches: make(chan struct{}, 4)}
	l.ctx, l.end = context.WithCancel(context.Background())
	a.bySession[m.Session], a.byActor[keyOf(l.pid)] = l, l
	ctx.Watch(l.pid)
	l.holdings.OnSpoiled = func(cause error) { a.post(fetched{l, cause}) }
	a.fetch(l, m.Common)
	a.pool.Attach(m, hosted.PerSlot, l.holdings.Stored)
	a.ensureWorker() // it can start while the data is on its way
}

var errRebuilt = errors.New("the session has been rebuilt on another node")

func (a *poolActor) fetch(l *lease, data *messages.Data) {
	blob := l.holdings.Hold(data)
	if blob == nil || blob.Complete() {
		return
	}
	go func() {
		l.fetches <- struct{}{}
		defer func() { <-l.fetches }()
		if blob.Fetch(l.ctx, l.attach.Sources) == nil {
			a.post(fetched{lease: l})
		}
	}()
}

// orphan keeps a session's instances and blobs for as long as its client may
// take to rebuild it. A cause, if any, goes to the session actor.
func (a *poolActor) orphan(ctx actor.Context, l *lease, cause error) {
	if cause != nil {
		ctx.Request(l.pid, &messages.Ended{Error: messages.ToError(cause)})
	}
	a.detach(ctx, l, messages.ClientGrace)
	a.pool.Orphan(l.attach.Session)
	l.expiry = time.AfterFunc(messages.ClientGrace, func() { a.post(expired{l}) })
}

func (a *poolActor) detach(ctx actor.Context, l *lease, keepBlobs time.Duration) {
	l.end()
	l.holdings.ReleaseAll(keepBlobs)
	ctx.Unwatch(l.pid)
	delete(a.byActor, keyOf(l.pid))
}

func (a *poolActor) forget(l *lease) {
	a.pool.Close(l.attach.Session)
	delete(a.bySession, l.attach.Session)
}

func (a *poolActor) workerEnded(ctx actor.Context, exit *process.Exit, now time.Time) {
	a.config.Log.Warn("the worker ended; its tasks will run again", "cause", exit.Cause.Message)
	if !exit.Started { // the fault is this node's, so sessions should use others
		for _, l := range a.byActor {
			a.orphan(ctx, l, fmt.Errorf("its worker does not start: %w", exit.Cause.Err()))
		}
	}
	a.vetting.abandon(ctx)
	a.worker, a.crashes = nil, a.crashes+1
	a.pool.Crashed(exit, now)
}

func (a *poolActor) ensureWorker() *process.Worker {
	if a.worker == nil {
		w := process.New(a.config.Worker)
		a.worker = w
		w.Control(a.config.Hire)
		a.config.Running.Go(func() {
			a.post(w.Run(func(_ int, m messages.Message) { a.post(m) }))
		})
	}
	return a.worker
}

func (a *poolActor) stop() {
	a.alarm.Stop()
	for _, l := range a.bySession {
		l.end()
		l.holdings.ReleaseAll(0)
		if l.expiry != nil {
			l.expiry.Stop()
		}
	}
	if a.worker != nil {
		a.worker.Stop()
	}
}
