package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A Wait may overstay its timeout by answerWait to hear what its queues have, and by turnWait for another's handler to return.
	answerWait = 2 * time.Second
	turnWait   = 100 * time.Millisecond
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
	// horizons bound a Wait, so that it ends although messages keep coming. Nil is no bound.
	horizons map[*subscription]int64
	// spare is how many later ones with Priority may still go first. It earns one for each of its own.
	spare   int64
	runs    int
	running int // of those, which have not finished
}

// handling reports whether one of its handlers is running. The caller holds the lock.
func (r *receiver) handling() bool { return r.running > 0 }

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

// Wait handles the messages that f picks, and leaves the rest queued. If there is none it
// waits for one, but no longer than timeout, after which it returns 0 and no error. Those
// that come while it handles others are left for the next call. It goes before a Serve
// that runs beside it, and a handler may call it, on its own goroutine and with its own context.
//
// If the grid has been without a quorum for 8 s when the time is up, the error says so.
func (l *Listener) Wait(ctx context.Context, f Filter, timeout time.Duration) (handled int, err error) {
	r := &receiver{listener: l, queue: f.Queue, want: &messages.Want{With: uint64(f.Flags)}, spare: 1}
	defer r.begin(ctx)()
	if err := r.check(); err != nil {
		return 0, err
	}
	waiting, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	for {
		runs, answered := r.runs, r.catchUp(ctx)
		count, err := r.handleBuffered(ctx, waiting)
		switch handled += count; {
		case err != nil:
			return handled, err
		case r.runs > runs && answered:
			continue // the buffers may have had no room for all
		case handled > 0:
			return handled, nil
		case waiting.Err() != nil:
			return 0, cmp.Or(ctx.Err(), l.trouble())
		}

		r.horizons = nil
		resume := lendIfSlow(ctx)
		_ = l.changed.await(waiting, l.ctx, r.roused) // handleBuffered says what has ended, if anything
		resume()
		// What has come is handled at once. Then the queues are asked for what came with it.
		r.bound()
		if handled, err = r.handleBuffered(ctx, waiting); err != nil {
			return handled, err
		}
		if handled == 0 && waiting.Err() != nil {
			return 0, cmp.Or(ctx.Err(), l.trouble())
		}
		r.horizons = nil
	}
}

// trouble is why the grid does not answer, once that has lasted.
func (l *Listener) trouble() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sender == nil {
		return nil
	}
	if t := l.sender.trouble.Load(); t != nil && time.Since(t.since) > patience && !onlyOfEvents(t.cause) {
		return t.cause
	}
	return nil
}

// bound sets the horizons that are not yet set.
func (r *receiver) bound() {
	l := r.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.horizons == nil {
		r.horizons = map[*subscription]int64{}
	}
	for _, sub := range l.subscriptions {
		r.horizons[sub] = cmp.Or(r.horizons[sub], sub.horizon)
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
		closing := false
		l.locked(func() {
			l.receivers = slices.DeleteFunc(l.receivers, func(other *receiver) bool { return other == r })
			for _, sub := range l.subscriptions {
				if r.covers(sub) {
					sub.part(r)
				}
			}
			closing = l.closeAfter && l.current == nil
		})
		if closing {
			_ = l.close() // its error means only that messages may be handled again
		}
	}
}

// question is a Poll that asks for an answer.
type question struct {
	sub         *subscription
	round, poll uint64
}

func (q question) isAnswered() bool {
	return q.sub.ended || (q.sub.answered > 0 && (q.sub.round != q.round || q.sub.answered >= q.poll))
}

// catchUp returns once the buffers have what the queues had for the receiver when
// it was called, as far as there is room. It reports false if a queue has not answered in time.
func (r *receiver) catchUp(ctx context.Context) bool {
	var asked []question
	l := r.listener
	l.locked(func() {
		for _, sub := range l.subscriptions {
			if r.covers(sub) {
				asked = append(asked, question{sub, sub.round, sub.poll(true)})
			}
		}
	})
	defer r.bound()
	defer lendIfSlow(ctx)()
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	_ = l.changed.await(ctx, l.ctx, func() bool { // the caller looks at what has ended, if anything
		l.mu.Lock()
		defer l.mu.Unlock()
		for len(asked) > 0 && asked[0].isAnswered() {
			asked = asked[1:]
		}
		return len(asked) == 0
	})
	return len(asked) == 0
}

// next finds the receiver's next messages. The caller holds the lock.
func (r *receiver) next() (from *subscription, first *messages.Span) {
	l := r.listener
	l.dropEmptied()
	for _, sub := range l.stocked {
		if !r.covers(sub) || sub.leaving {
			continue
		}
		span := sub.buffer.Next(func(flags uint64) bool {
			return r.want.Matches(flags) && !(r.serves && slices.ContainsFunc(l.receivers, func(other *receiver) bool {
				return !other.serves && other.covers(sub) && other.want.Matches(flags)
			}))
		})
		if span == nil || (r.beyond(sub, span) && (!span.Urgent() || r.spare <= 0)) {
			continue
		}
		if first == nil || (span.Urgent() && !first.Urgent()) {
			from, first = sub, span
		}
		if first.Urgent() || !l.hadUrgent {
			break
		}
	}
	return from, first
}

// stock lists the subscription after the others that have messages, if it has some and is not listed.
func (sub *subscription) stock() {
	if l := sub.listener; !sub.stocked && !sub.buffer.Empty() {
		sub.stocked, l.stocked = true, append(l.stocked, sub)
	}
}

// dropEmptied unlists the first subscriptions, as far as their messages have been given back.
func (l *Listener) dropEmptied() {
	for len(l.stocked) > 0 && l.stocked[0].buffer.Empty() {
		l.stocked[0].stocked = false
		l.stocked[0], l.stocked = nil, l.stocked[1:]
	}
	l.hadUrgent = l.hadUrgent && len(l.stocked) > 0
}

func (r *receiver) beyond(sub *subscription, span *messages.Span) bool {
	return r.horizons != nil && span.First >= r.horizons[sub]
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
	for err == nil && (r.serves || r.roused()) {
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
	var timeUp <-chan time.Time
	if waiting != nil {
		deadline, _ := waiting.Deadline()
		timeUp = time.After(max(time.Until(deadline), turnWait))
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
	at := slices.Index(l.stocked, sub)
	copy(l.stocked[1:], l.stocked[:at])
	l.stocked[0], l.stocked, sub.stocked = nil, l.stocked[1:], false
	defer sub.stock()
	count := min(span.Count, l.pace.Fit(runTime), math.MaxInt32)
	if r.beyond(sub, span) {
		r.spare -= count
	} else {
		r.spare += count
	}
	next := &run{subscription: sub, receiver: r, started: time.Now(), span: sub.buffer.Remove(&messages.Range{First: span.First, Count: count})[0]}
	sub.running, r.runs, r.running = append(sub.running, next), r.runs+1, r.running+1
	if r.inside == nil {
		l.current = next
	}
	return next, nil
}
