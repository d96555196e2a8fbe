package client

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/messages"
)

// Filter picks the messages of one queue, or with all of some flags. The zero value picks everything.
type Filter struct {
	Queue string
	Flags actors.Flags
}

// receiver is a Serve or a Wait that is under way.
type receiver struct {
	listener *Listener
	queue    string
	want     *messages.Want
	serves   bool
	// inside is the run whose handler has called it, and so has the listener's turn.
	inside *run
	// horizons bound a Wait whose time is up to the messages that were there when it began.
	horizons map[*subscription]int64
	bounded  bool
}

func (r *receiver) covers(sub *subscription) bool { return r.queue == "" || r.queue == sub.queue }

// Serve handles all but SyncOnly messages as they come, until ctx ends or the
// listener is closed. It returns why; the listener goes on listening, and may serve again.
// It waits for a grid that is away for as long as that takes.
func (l *Listener) Serve(ctx context.Context) error {
	r := &receiver{listener: l, want: &messages.Want{Without: messages.FlagSyncOnly}, serves: true}
	defer r.begin(ctx)()
	for {
		if _, err := r.handleBuffered(ctx, nil); err != nil {
			return err
		}
		if err := l.changed.await(ctx, l.ctx, r.roused); err != nil {
			return err
		}
	}
}

// Wait handles the messages that f picks, and leaves the rest queued. If there
// is none it waits for one, but no longer than timeout, after which it returns 0 and no
// error. It goes before a Serve that runs beside it, and may be called from a handler with that handler's context.
func (l *Listener) Wait(ctx context.Context, f Filter, timeout time.Duration) (handled int, err error) {
	r := &receiver{listener: l, queue: f.Queue, want: &messages.Want{With: uint64(f.Flags)}, horizons: map[*subscription]int64{}}
	defer r.begin(ctx)()
	if err := r.check(); err != nil {
		return 0, err
	}
	waiting, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	for {
		if err := r.catchUp(ctx); err != nil {
			return handled, err
		}
		r.bounded = waiting.Err() != nil
		found := r.roused()
		if !found && (handled > 0 || r.bounded) {
			return handled, nil
		}
		if !found {
			resume := lendIfSlow(ctx)
			_ = l.changed.await(waiting, l.ctx, r.roused) // handleBuffered says what has ended, if anything
			resume()
		}
		count, err := r.handleBuffered(ctx, waiting)
		if handled += count; err != nil || (count == 0 && waiting.Err() != nil && (r.bounded || !found)) {
			return handled, err
		}
	}
}

func (r *receiver) check() (err error) {
	l := r.listener
	l.locked(func() {
		switch {
		case l.ctx.Err() != nil:
			err = context.Cause(l.ctx)
		case r.queue != "" && !slices.ContainsFunc(l.subscriptions, r.covers):
			err = messages.Errorf(messages.ErrNotFound, "the listener is not listening on queue %q", r.queue)
		}
	})
	return err
}

// begin has the queues send what the receiver wants.
func (r *receiver) begin(ctx context.Context) (end func()) {
	l := r.listener
	if outer, ok := ctx.Value(runKey{l}).(*run); ok && outer.handling.Load() {
		r.inside = outer
	}
	l.locked(func() {
		if r.inside != nil {
			r.inside.cutShort()
		}
		l.receivers = append(l.receivers, r)
		for _, sub := range l.subscriptions {
			if r.covers(sub) && r.serves {
				sub.poll(false)
			}
		}
	})
	l.interrupt.Store(true)
	return func() {
		defer l.changed.notify()
		l.locked(func() {
			l.receivers = slices.DeleteFunc(l.receivers, func(other *receiver) bool { return other == r })
			for _, sub := range l.subscriptions {
				if r.covers(sub) && sub.options.grouped {
					sub.giveBack()
				} else if r.covers(sub) {
					sub.poll(false)
				}
			}
		})
	}
}

// catchUp returns once the buffers have what the queues had for the receiver when it was called, as far as there is room.
func (r *receiver) catchUp(ctx context.Context) error {
	type question struct{ round, poll uint64 }
	l, asked := r.listener, map[*subscription]question{}
	l.locked(func() {
		for _, sub := range l.subscriptions {
			if r.covers(sub) {
				asked[sub] = question{sub.round, sub.poll(true)}
			}
		}
	})
	return l.patiently(ctx, func() bool {
		for sub, q := range asked {
			if !sub.ended && (sub.answered == 0 || (sub.round == q.round && sub.answered < q.poll)) {
				return l.ctx.Err() != nil
			}
			if delete(asked, sub); r.horizons[sub] == 0 {
				r.horizons[sub] = sub.horizon
			}
		}
		return true
	})
}

// next finds the receiver's next messages. The caller holds the lock.
func (r *receiver) next() (from *subscription, first *messages.Span) {
	l := r.listener
	for _, sub := range l.subscriptions {
		if !r.covers(sub) || sub.leaving {
			continue
		}
		span := sub.buffer.Next(func(flags uint64) bool {
			return r.want.Matches(flags) && !(r.serves && slices.ContainsFunc(l.receivers, func(other *receiver) bool {
				return !other.serves && other.covers(sub) && other.want.Matches(flags)
			}))
		})
		if span == nil || (r.bounded && span.First >= r.horizons[sub]) {
			continue
		}
		if first == nil || (span.Urgent() && !first.Urgent()) {
			from, first = sub, span
		}
	}
	return from, first
}

// roused reports whether handleBuffered has anything to do or to say.
func (r *receiver) roused() bool {
	l := r.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	_, span := r.next()
	return span != nil || len(l.problems) > 0 || l.ctx.Err() != nil
}

// handleBuffered runs handlers until the buffers have nothing for the receiver. A Wait's turn must come before its time is up.
func (r *receiver) handleBuffered(ctx, waiting context.Context) (handled int, err error) {
	for err == nil {
		if waiting != nil && handled > 0 {
			r.bounded = waiting.Err() != nil
		}
		var count int
		count, err = r.handleRun(ctx, waiting)
		handled += count
	}
	if errors.Is(err, errNothingToRun) {
		return handled, nil
	}
	return handled, err
}

var errNothingToRun = errors.New("there is nothing to run")

func (r *receiver) handleRun(ctx, waiting context.Context) (handled int, err error) {
	l := r.listener
	if r.inside == nil {
		if err := l.takeTurn(ctx, waiting); err != nil {
			return 0, err
		}
		defer func() { <-l.turn }()
	}
	next, err := r.take(ctx)
	if err != nil {
		return 0, err
	}
	return next.handle(ctx), nil
}

func (l *Listener) takeTurn(ctx, waiting context.Context) error {
	select {
	case l.turn <- struct{}{}:
		return nil
	default:
	}
	var timeUp <-chan struct{}
	if waiting != nil {
		timeUp = waiting.Done()
	}
	select {
	case l.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	case <-timeUp:
		return errNothingToRun
	}
}

func (r *receiver) take(ctx context.Context) (*run, error) {
	l := r.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interrupt.Store(false)
	switch {
	case l.ctx.Err() != nil:
		return nil, context.Cause(l.ctx)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(l.problems) > 0:
		err := errors.Join(l.problems...)
		l.problems = nil
		return nil, err
	}
	sub, span := r.next()
	if span == nil {
		return nil, errNothingToRun
	}
	// The queues take turns.
	l.subscriptions = append(slices.DeleteFunc(l.subscriptions, func(other *subscription) bool { return other == sub }), sub)
	count := min(span.Count, l.pace.Fit(runTime), math.MaxInt32)
	next := &run{subscription: sub, span: sub.buffer.Remove(&messages.Range{First: span.First, Count: count})[0]}
	sub.running = append(sub.running, next)
	return next, nil
}
