package client

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// runTime is how long a listener handles messages between two looks at its buffers.
	runTime = 2 * time.Millisecond
	// reportTime is how long it may keep to itself what it has handled, while it has more to do.
	reportTime = 10 * time.Millisecond
)

// run is consecutive messages that a listener has taken from its buffer.
type run struct {
	subscription *subscription
	receiver     *receiver
	started      time.Time
	// Span changes under the listener's lock, and only on the goroutine that runs the handlers.
	span     *messages.Span
	done     atomic.Int64 // of its messages
	reported int64
	handling atomic.Bool
	// nested is set once a handler has waited, so that the run's time says nothing of the pace.
	nested bool
	// limit, unless it is 0, is how many of the messages are still the listener's. The rest are back with its group.
	limit int64
}

// runKey finds in a handler's context the run that it is part of.
type runKey struct{ listener *Listener }

// route is what messages with the same names have in common.
type route struct {
	names   []byte
	head    *messages.Head
	ctx     context.Context
	changes uint64                                      // of the instances, when it was found
	handle  func(context.Context, actors.Message) error // nil if there is no handler
}

func (r *run) find(ctx context.Context, envelope messages.Envelope) route {
	l := r.subscription.listener
	found := route{names: envelope.Names, head: new(envelope.Head()), changes: l.instances.changes.Load()}
	found.ctx = PostingAs(ctx, actors.Address{Queue: r.subscription.queue, Instance: found.head.Instance})
	var instance handlers
	if named, ok := l.instances.byName.Load(found.head.Instance); ok {
		instance = *named.(*handlers)
	}
	for _, procedure := range []string{found.head.Procedure, ""} {
		for _, candidates := range []handlers{instance, l.handlers} {
			found.handle = candidates[procedure]
			if found.handle != nil {
				return found
			}
		}
	}
	return found
}

// handle returns how many of the messages have had a handler.
func (r *run) handle(ctx context.Context) (handled int) {
	sub, l := r.subscription, r.subscription.listener
	defer r.finish()
	r.handling.Store(true)
	inside, packed := context.WithValue(ctx, runKey{l}, r), r.span.Packed
	ids := newIDs(sub.queue, r.span.Range())
	var to route
	var m actors.Message // one for all, since it escapes; handlers get copies
	for done := int64(0); done < r.span.Count && (done == 0 || !l.interrupt.Load()) && ctx.Err() == nil; done++ {
		if r.span.Expires > 0 && int64(time.Since(began)) >= r.span.Expires {
			l.locked(func() { r.span = &messages.Span{First: r.span.First, Count: done} }) // the queue counts the rest as expired
			break
		}
		var encoded []byte
		encoded, packed = messages.Unpack(packed)
		envelope, _ := messages.OpenEnvelope(encoded) // the queue has checked it
		if to.head == nil || to.changes != l.instances.changes.Load() || !bytes.Equal(to.names, envelope.Names) {
			to = r.find(inside, envelope)
		}
		wire.Receive(&m, sub.queue, to.head, envelope.Argument)
		m.ID, m.Attempts = ids.at(done), 1+int(r.span.Attempts)

		failure := to.call(m)
		if failure != nil && to.handle != nil && ctx.Err() != nil {
			break // it was interrupted, and has not failed
		}
		// A notice without a handler counts only for a Wait that has asked for its flag.
		if to.handle != nil || (failure == nil && r.receiver.want.With != 0) {
			handled++
		}
		if failure != nil && r.span.Live() {
			l.client.log.Warn("a live message has failed, and is not kept", "queue", sub.queue, "procedure", m.Procedure, "error", failure.Message)
		} else if failure != nil {
			l.locked(func() {
				sub.outcomes.Failures = append(sub.outcomes.Failures, &messages.Poll_Failure{Number: r.span.First + done, Envelope: encoded, Error: failure})
				r.done.Store(done + 1)
				r.report() // in the same Poll, or one could be lost without the other
				if sub.options.confirming {
					sub.outcomes.Handled = messages.AppendRange(sub.outcomes.Handled, r.span.First+done, 1)
				}
			})
		}
		r.done.Store(done + 1)
	}
	return handled
}

// inHandler reports whether a handler is among its callers. Close has no context that could tell it.
func inHandler() bool {
	call := runtime.FuncForPC(reflect.ValueOf((*route).call).Pointer()).Name()
	callers := make([]uintptr, 512)
	for frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)]); ; {
		if frame, more := frames.Next(); frame.Function == call || !more {
			return frame.Function == call
		}
	}
}

func (to *route) call(m actors.Message) (failure *messages.Error) {
	if to.handle == nil {
		if m.Procedure == actors.Notices.Name() {
			return nil
		}
		return messages.ToError(fmt.Errorf("the listener has no handler for procedure %q: %w", m.Procedure, ErrNotFound))
	}
	defer func() {
		if reason := recover(); reason != nil {
			failure = messages.ToError(fmt.Errorf("panic: %v", reason))
			failure.Stack = string(debug.Stack())
		}
	}()
	return messages.ToError(to.handle(to.ctx, m))
}

// report notes for the next Poll what has been handled so far. The caller holds the lock.
func (r *run) report() {
	handled := &r.subscription.outcomes.Handled
	if r.subscription.options.confirming {
		handled = &r.subscription.withheld
	}
	if done := r.done.Load(); done > r.reported && !r.span.Live() {
		*handled, r.reported = messages.AppendRange(*handled, r.span.First+r.reported, done-r.reported), done
	}
}

// cutShort puts back the messages after the one in hand, whose handler is about to wait for some. The caller holds the lock.
func (r *run) cutShort() {
	r.nested = true
	r.putBack(r.done.Load() + 1)
}

// held is those of its messages that are the listener's to handle.
func (r *run) held() *messages.Span {
	if r.limit == 0 || r.span.Count == 0 {
		return r.span
	}
	front, _ := r.span.Cut(r.span.First + r.limit)
	return front
}

func (r *run) putBack(from int64) {
	kept, rest := r.held().Cut(r.span.First + from)
	if sub := r.subscription; rest != nil && rest.Count > 0 && !sub.ended {
		sub.hold(rest)
	}
	if kept != nil {
		r.span = kept
	}
}

func (r *run) finish() {
	sub, l := r.subscription, r.subscription.listener
	r.handling.Store(false)
	now := time.Now()
	l.locked(func() {
		r.report()
		r.putBack(r.done.Load())
		sub.running = slices.DeleteFunc(sub.running, func(other *run) bool { return other == r })
		r.receiver.running--
		if !r.nested {
			l.pace.Add(r.done.Load(), now.Sub(r.started))
		}
		if l.current == r {
			l.current = nil
			for _, other := range l.stalled {
				other.resume()
			}
			l.stalled = nil
		}
		if sub.ended {
			return
		}
		count, _ := sub.room(sub.wants())
		if count >= sub.window() || sub.count+count-sub.allowed > sub.window()/2 || now.Sub(sub.polled) > reportTime {
			sub.poll(false)
		}
	})
}

// ids is the IDs of a run's messages in one string, which saves an allocation for each.
type ids struct {
	all  string
	size int
}

func newIDs(queue string, numbers *messages.Range) ids {
	const digits = 16
	prefix := strconv.AppendInt(nil, int64(messages.ShardIndex(messages.QueueShard(queue))), 16)
	all := make([]byte, 0, (len(prefix)+1+digits)*int(numbers.Count))
	for number := numbers.First; number < numbers.End(); number++ {
		all = strconv.AppendInt(append(append(all, prefix...), '-'), number, 16)
	}
	return ids{string(all), len(all) / int(numbers.Count)} // the numbers of one epoch are equally long
}

func (i ids) at(position int64) string { return i.all[int(position)*i.size:][:i.size] }
