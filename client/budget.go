package client

import (
	"context"
	"sync/atomic"

	"github.com/actorgrid/actorgrid/messages"
)

// taskOverhead is about what the client keeps for a task beside its input, so that empty tasks count too.
const taskOverhead = 128

// budget bounds the unanswered tasks of all of a client's sessions, in bytes.
// A task is admitted while any room is left, so one of any size gets through.
type budget struct {
	limit int64
	used  atomic.Int64
	freed signal
}

func costOf(span *messages.Span) int64 { return int64(len(span.Packed)) + span.Count*taskOverhead }

func (b *budget) full() bool { return b.used.Load() >= b.limit }

func (b *budget) take(span *messages.Span) { b.used.Add(costOf(span)) }

func (b *budget) release(spans []*messages.Span) {
	for _, span := range spans {
		b.used.Add(-costOf(span))
	}
	if !b.full() {
		b.freed.notify()
	}
}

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
