package durable

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// visitor is one connection of a client.
type visitor struct {
	relay  *actor.PID
	source string          // where its blobs are
	ctx    context.Context // ends with the connection
	cancel context.CancelFunc

	// Its messages take effect in order, so they wait while a blob is being stored.
	inbox   []messages.Message
	blocked bool
	taken   uint64 // its Tasks, Updates and Cancels so far

	awaited    int64 // it is sent the results from this task on
	unsent     []*shelf.Box
	unreceived int64
	held       uint32 // slots, as it was last told
	fetch      *messages.Fetch
	// Whether results are being got ready for it.
	pushing, fetching bool
}

func (a *sessionActor) visitors() []*visitor {
	if a.holder == nil {
		return slices.Clone(a.viewers)
	}
	return append([]*visitor{a.holder}, a.viewers...)
}

func (a *sessionActor) visitor(relay *actor.PID) *visitor {
	for _, v := range a.visitors() {
		if v.relay.Equal(relay) {
			return v
		}
	}
	return nil
}

var errTakenOver = messages.Errorf(messages.ErrClosed, "another client has attached to the durable session")

// admissible says why a client may not have the session.
func (a *sessionActor) admissible(m *messages.Open) error {
	open, claim := a.ledger.open, m.Durable
	switch same := m.Session == open.Session; {
	case claim.Access == messages.Durability_CREATE && !same:
		return fmt.Errorf("durable session %q: %w; Attach to it, or Abort it first", claim.Name, errExists)
	case claim.Access == messages.Durability_CREATE && !a.created:
		return nil
	case !a.created || (m.Session != "" && !same):
		return notFound(claim.Name)
	case claim.Access == messages.Durability_VIEW:
		return nil
	case claim.Access != messages.Durability_ATTACH && claim.Holder != a.ledger.state.Holder:
		return errTakenOver
	case m.Service.GetName() != open.Service.Name:
		return fmt.Errorf("durable session %q is of service %q, not %q", claim.Name, open.Service.Name, m.Service.GetName())
	case m.Policy.GetFormat() != open.Policy.Format && claim.Access == messages.Durability_ATTACH:
		return fmt.Errorf("durable session %q has %s payloads, and this client %s ones", claim.Name, open.Policy.Format, m.Policy.GetFormat())
	}
	if err := codec.Compatible(m.Service, open.Service); err != nil {
		return fmt.Errorf("type mismatch with durable session %q: %w", claim.Name, err)
	}
	return nil
}

// errExists matches fs.ErrExist, whose own text speaks of a file.
var errExists = existsError{}

type existsError struct{}

func (existsError) Error() string { return "it exists already" }
func (existsError) Unwrap() error { return fs.ErrExist }

func (a *sessionActor) greet(m *messages.Open) {
	if a.ending {
		a.ctx.Request(a.ctx.Sender(), &messages.Resend{})
		return
	}
	if err := a.admissible(m); err != nil {
		refuse(a.ctx, a.tenure, err)
		return
	}
	l := a.ledger
	v := &visitor{relay: a.ctx.Sender(), source: m.Durable.Source, awaited: m.Durable.Awaited}
	v.ctx, v.cancel = context.WithCancel(a.tenure.Context)
	a.ctx.Watch(v.relay)
	opened := a.config.Greeting(l.open)
	opened.UpdateBytes, opened.Stored = l.history.Bytes(), &messages.Open{
		Session: l.open.Session, Service: l.open.Service, Common: l.open.Common, Pinned: l.open.Pinned, Policy: l.open.Policy,
		Version: l.history.Latest(), Tally: l.state.Tally.Copy(),
	}
	a.ctx.Request(v.relay, opened)
	a.retryAt, a.trouble = time.Time{}, nil

	if m.Durable.Access == messages.Durability_VIEW {
		a.viewers, v.blocked = append(a.viewers, v), true // until the shard proves to be still ours
		a.afterCommit = append(a.afterCommit, func() { v.blocked = false })
		return
	}
	earlier := a.holder
	a.holder = v
	if earlier != nil && m.Durable.Holder == l.state.Holder {
		// Both are the same client's, and it may be this one that it has given up.
		a.dismiss(earlier)
		a.ctx.Request(earlier.relay, &messages.Resend{})
	} else if earlier != nil {
		a.sendOff(earlier, errTakenOver)
	}
	if m.Durable.Access == messages.Durability_ATTACH {
		v.awaited = l.state.Tally.Submitted
	}
	for box := range l.results.From(v.awaited) {
		if box.Committed {
			v.unsent = append(v.unsent, box)
		}
	}
	l.setHolder(m.Durable.Holder)
	if !a.created {
		a.storeBlob(v, 0, l.open.Common, func() error {
			a.created = true
			l.create()
			return nil
		})
	}
}

// dismiss forgets a connection. A session that its client has left before it
// heard that it was stored never was, or an Open that has failed would take the name.
func (a *sessionActor) dismiss(v *visitor) {
	v.cancel()
	a.ctx.Unwatch(v.relay)
	a.viewers = slices.DeleteFunc(a.viewers, func(other *visitor) bool { return other == v })
	if a.holder != v {
		return
	}
	a.holder = nil
	if !a.known && !a.ending {
		a.erase(nil)
	}
}

func (a *sessionActor) sendOff(v *visitor, cause error) {
	a.dismiss(v)
	a.ctx.Request(v.relay, &messages.Ended{Error: messages.ToError(cause)})
}

// sendOffOnceStored is sendOff after all that has been taken so far has committed.
func (a *sessionActor) sendOffOnceStored(v *visitor, cause error) {
	v.blocked = true
	a.afterCommit = append(a.afterCommit, func() { a.sendOff(v, cause) })
}

func (a *sessionActor) readInbox(v *visitor) {
	for len(v.inbox) > 0 && !v.blocked && v.ctx.Err() == nil && !a.ending {
		m := v.inbox[0]
		v.inbox[0], v.inbox = nil, v.inbox[1:]
		if err := a.take(v, m); err != nil {
			a.sendOffOnceStored(v, err)
		}
	}
}

func (a *sessionActor) take(v *visitor, message messages.Message) error {
	switch m := message.(type) {
	case *messages.Received:
		v.unreceived -= m.Bytes
	case *messages.Fetch:
		v.fetch = m
	case *messages.Close:
		if m.Fate == messages.Close_DISCARD || (m.Fate == messages.Close_KEEP_UNLESS_EMPTY && a.ledger.empty()) {
			a.erase(v)
		} else {
			if v == a.holder && a.ledger.tasks.Count() == 0 {
				a.announced = a.ledger.state.Tally.Submitted
			}
			a.sendOffOnceStored(v, nil)
		}
	default:
		if v != a.holder {
			return fmt.Errorf("%w: only the attached client may change a durable session", messages.ErrMalformed)
		}
		return a.change(v, m)
	}
	return nil
}

func (a *sessionActor) change(v *visitor, message messages.Message) (err error) {
	l := a.ledger
	switch m := message.(type) {
	case *messages.Tasks:
		err = l.submit(m.Spans, a.config.Limits.Payload)
	case *messages.Cancel:
		l.forget(m.Ranges)
		if a.crew != nil {
			a.crew.Cancel(m.Ranges)
		}
	case *messages.Update:
		if m.Version > l.history.Latest() {
			return a.takeUpdate(v, m)
		}
	}
	if err == nil {
		v.taken++
		l.change() // so that even a repeat is answered
	}
	return err
}

func (a *sessionActor) takeUpdate(v *visitor, m *messages.Update) error {
	l := a.ledger
	size := l.open.Common.Size() + m.Data.Size()
	if !m.Replace || (l.open.Pinned && l.tasks.Count() > 0) {
		size += l.history.Bytes()
	}
	if err := blobs.Validate(m.Data); err != nil {
		return err
	}
	if err := messages.CheckCommonData(size, a.config.Limits.CommonData); err != nil {
		return err
	}
	a.ctx.Request(v.relay, &messages.Logged{Version: m.Version}) // now the client sends its blob
	a.storeBlob(v, m.Version, m.Data, func() error {
		err := l.update(m)
		if err == nil {
			v.taken++
		}
		return err
	})
	return nil
}
