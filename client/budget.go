package client

import (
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
