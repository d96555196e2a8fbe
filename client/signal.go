package client

import (
	"context"
	"sync/atomic"
)

// signal wakes everyone who waits for some state to change. It costs one
// atomic load while nobody waits. The zero value is ready.
type signal struct {
	waiters atomic.Pointer[chan struct{}]
}

func (s *signal) notify() {
	if s.waiters.Load() == nil {
		return
	}
	if waiters := s.waiters.Swap(nil); waiters != nil {
		close(*waiters)
	}
}

// await returns nil once done is true, or the cause of the first context to end.
// Whoever makes done true must call notify afterwards.
func (s *signal) await(call, session context.Context, done func() bool) error {
	for !done() {
		changed := make(chan struct{})
		s.waiters.CompareAndSwap(nil, &changed)
		waiters := s.waiters.Load()
		if waiters == nil || done() {
			continue
		}
		select {
		case <-*waiters:
		case <-call.Done():
			return call.Err()
		case <-session.Done():
			if !done() {
				return context.Cause(session)
			}
		}
	}
	return nil
}
