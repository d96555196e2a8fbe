package durable

import (
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// sessionActor is a durable session for one epoch of its shard. Its tasks run
// at once, but a client hears of nothing until it has committed.
type sessionActor struct {
	config *Config
	tenure *journal.Tenure
	ledger *ledger
	busy   *atomic.Bool
	retire func() // has the keeper forget and stop it

	ctx   actor.Context
	post  func(message any)
	alarm *transport.Alarm

	created bool // its name is in the ledger
	known   bool // a client may have heard that it is stored
	ending  bool // it is being erased, or has failed
	writing bool
	// afterCommit is what waits for the next write, which gathers while one is under way.
	afterCommit []func()
	announced   int64 // the tasks that there were when a client or a notice last told that none was open

	holder  *visitor // the client that is attached, if it is connected
	viewers []*visitor
	feeding
}

// continuation is work that another goroutine hands back to the actor.
type continuation func()

func (a *sessionActor) later(do func()) { a.post(continuation(do)) }

func (a *sessionActor) Receive(ctx actor.Context) {
	a.ctx = ctx
	now := time.Now()
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.post, a.alarm = transport.Poster(ctx), transport.NewAlarm(ctx)
		a.config.Directory.Add(ctx)
	case *actor.Stopping:
		a.stop()
		return
	case continuation:
		m()
	case transport.Ring:
		a.alarm.Rang()
	case session.Inquiry:
		defer func() { m.Answer <- a.describe() }()
	case *messages.Open:
		a.greet(m)
	case *actor.Terminated:
		if v := a.visitor(m.Who); v != nil {
			a.dismiss(v)
		} else if a.crew != nil {
			a.crew.Receive(ctx, now)
		}
	case messages.Message:
		if v := a.visitor(ctx.Sender()); v != nil {
			v.inbox = append(v.inbox, m)
		} else if a.crew != nil {
			a.crew.Receive(ctx, now)
		}
	default:
		return
	}
	a.step(now)
}

func (a *sessionActor) step(now time.Time) {
	for _, v := range a.visitors() {
		a.readInbox(v)
	}
	if a.ending || !a.created {
		return
	}
	if a.config.Draining.Load() {
		a.windDown(now)
	} else {
		a.work(now)
	}
	for _, v := range a.visitors() {
		a.push(v)
		a.answerFetch(v)
	}
	a.write()
	a.announce()
	a.busy.Store(a.winding || (!a.config.Draining.Load() && (a.holder != nil || a.crew != nil)))
}

func (a *sessionActor) write() {
	if a.writing || (!a.ledger.dirty && len(a.afterCommit) == 0) {
		return
	}
	changes, tasks, results := a.ledger.flush()
	waiting, holder := a.afterCommit, a.holder
	stored := &messages.Stored{Tally: a.ledger.state.Tally.Copy(), Version: a.ledger.history.Latest()}
	if holder != nil {
		stored.Messages = holder.taken
	}
	a.writing, a.afterCommit = true, nil
	a.tenure.Write(changes.Bulk, changes.Atomic, func() {
		a.later(func() {
			a.writing = false
			if holder != nil {
				a.known = true
				a.ctx.Request(holder.relay, stored)
			}
			a.committed(tasks, results)
			for _, do := range waiting {
				do()
			}
		})
	})
}

// committed gives clients the new results while those are still in memory.
func (a *sessionActor) committed(tasks, results []*shelf.Box) {
	for _, box := range results {
		box.Committed = true
		if h := a.holder; h != nil && box.All.End() > h.awaited {
			h.unsent = append(h.unsent, box)
		}
	}
	for _, v := range a.visitors() {
		a.push(v)
		a.answerFetch(v)
	}
	for _, box := range append(tasks, results...) {
		box.Forget()
	}
}

// erase deletes the session, and then says goodbye to the client that asked for that, if any.
func (a *sessionActor) erase(by *visitor) {
	a.ending = true
	a.disband()
	others := a.visitors()
	for _, v := range others {
		v.cancel()
	}
	a.tenure.Write(nil, a.ledger.erasure(), func() {
		a.later(func() {
			a.retire() // first, so that the client finds the name free
			for _, v := range others {
				if v == by {
					a.sendOff(v, nil)
				} else {
					a.sendOff(v, errAborted)
				}
			}
		})
	})
}

var errAborted = messages.Errorf(messages.ErrClosed, "the durable session has been aborted by another client")

// fail is for a fault of this node's own. The shard starts again from the journal.
func (a *sessionActor) fail(cause error) {
	if !a.ending && a.tenure.Context.Err() == nil {
		a.config.Log.Error("a durable session fails and will be loaded again", "name", a.ledger.open.Durable.Name, "error", cause)
		time.AfterFunc(time.Second, a.tenure.HandOver)
	}
	a.ending = true
}

func (a *sessionActor) describe() *messages.Sessions_Session {
	if !a.created || a.ending {
		return nil
	}
	return a.entry()
}

func (a *sessionActor) entry() *messages.Sessions_Session {
	l := a.ledger
	entry := a.config.Entry(l.open)
	if a.crew != nil {
		a.crew.Describe(entry)
	}
	entry.Winding = a.winding
	if a.trouble != nil {
		entry.Trouble = a.trouble.Error()
	}
	entry.Tally, entry.Version, entry.Uncollected, entry.Attached = l.state.Tally.Copy(), l.history.Latest(), l.results.Count(), a.holder != nil
	return entry
}

func (a *sessionActor) stop() {
	a.ending = true
	a.alarm.Stop()
	if a.created {
		a.config.Directory.Logbook.End(a.entry(), time.Now())
	}
	a.config.Directory.Remove(a.ctx)
	if a.crew != nil {
		a.crew.Leave(a.ctx)
	}
	for _, v := range a.visitors() {
		v.cancel()
		a.ctx.Unwatch(v.relay)
	}
}
