package s4

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// Injectors exit without waiting, and the next one expects to come after them, as it
// would in S4's one queue. This file keeps that order, but not behind a client that is still sending.

const (
	// precedence is how long a session waits for what came before it to settle.
	precedence = 5 * time.Second
	// drainTime is how long it may take to read what a client that has exited has left in its socket.
	drainTime = 500 * time.Millisecond
	// quiet is how long a connection must have had nothing to read for all that it sent earlier to have come.
	quiet = 2 * time.Millisecond
)

// progress is what a session shows to those that follow it.
type progress struct {
	waitingSince atomic.Int64 // for bytes, in Unix nanoseconds; 0 while it is not
	ended        atomic.Bool  // nothing more will be read
	flooding     atomic.Bool  // someone has waited in vain for it to pause

	// These count envelopes. Awaited is those that a follower has waited for, so that no other pays for a slow one.
	received, handled, awaited atomic.Int64
	injected, settled          atomic.Int64
}

// poll reports false if ctx ends first.
func poll(ctx context.Context, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(quiet)
	}
	return true
}

// drain reports whether all that the client had sent by some time has been read.
func (s *session) drain(ctx context.Context, by time.Time) bool {
	drained := func() bool {
		// Counting from then too gives bytes that are on their way the time to come.
		since := s.waitingSince.Load()
		rests := since != 0 && time.Now().UnixNano()-max(since, by.UnixNano()) >= int64(quiet)
		return s.ended.Load() || (rests && !s.hasUnread() && s.waitingSince.Load() == since)
	}
	if s.flooding.Load() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, by.Add(2*quiet))
		defer cancel()
	}
	ok := poll(ctx, drained)
	s.flooding.Store(!ok)
	return ok
}

// followOthers lets what earlier sessions have sent take effect.
func (s *session) followOthers() {
	a, began := s.adapter, time.Now()
	ctx, cancel := context.WithTimeout(a.ctx, precedence)
	defer cancel()
	draining, stop := context.WithTimeout(ctx, drainTime)
	defer stop()
	a.mu.Lock()
	earlier := slices.Clone(a.sessions[:slices.Index(a.sessions, s)])
	a.mu.Unlock()
	for _, other := range slices.DeleteFunc(earlier, func(other *session) bool { return !other.writes || !other.drain(draining, began) }) {
		other.await(ctx)
	}
}

// await waits for the effects of what has been read. It gives up if more comes, since that client is not before us but beside us.
func (s *session) await(ctx context.Context) {
	mark := s.received.Load()
	if s.awaited.Load() == mark {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		poll(ctx, func() bool { return s.received.Load() != mark || (s.handled.Load() == mark && s.isSettled()) })
	}()
	if poll(ctx, func() bool { return s.handled.Load() >= mark }) {
		s.settle(ctx)
	}
	s.awaited.Store(mark)
}

func (p *progress) isSettled() bool { return p.settled.Load() >= p.injected.Load() }

// settle waits for all that the session's events have caused.
func (s *session) settle(ctx context.Context) {
	mark := s.injected.Load()
	if c := s.client.Load(); c != nil && !s.isSettled() && c.Settle(ctx) == nil {
		s.settled.Store(mark)
	}
}

// followItself waits once for each event. What is late only comes out of order, as it could in S4.
func (s *session) followItself() {
	ctx, cancel := context.WithTimeout(s.adapter.ctx, precedence)
	defer cancel()
	s.settle(ctx)
	s.settled.Store(s.injected.Load())
}
