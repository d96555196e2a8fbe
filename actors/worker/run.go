package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// RunTime is how long a batch of tasks should take. Shorter runs waste time
	// between them; longer ones delay results, updates and other sessions.
	RunTime = 10 * time.Millisecond
	// overrun is when a batch has proved slower than its predecessors. It then
	// hands in its results and gives back the tasks behind the running one.
	overrun = 2 * RunTime
	// RunBytes bounds a run's inputs and its results, give or take one task.
	RunBytes = 256 << 10
)

// run is a batch of tasks on one slot.
type run struct {
	slot    *slot
	began   time.Time
	version uint64
	cancel  context.CancelFunc

	mu       sync.Mutex
	current  int64 // the task that has started, or is certain to
	attempts uint32
	cut      bool // no task starts after current
	finished bool
	results  []*messages.Span
	bytes    int
	room     int // a guess at the size of the results
}

// newRun claims the first task at once, so that no run is cut down to nothing.
func newRun(s *slot, m *messages.Run, version uint64, cancel context.CancelFunc) *run {
	r := &run{slot: s, version: version, cancel: cancel, current: m.Spans[0].First, attempts: m.Spans[0].Attempts, began: time.Now()}
	for _, span := range m.Spans {
		r.room += len(span.Packed)
	}
	r.room = min(r.room, 2*RunBytes)
	return r
}

func (r *run) execute(ctx context.Context, invoker actors.Invoker, m *messages.Run) {
	if len(m.Spans) > 1 || m.Spans[0].Count > 1 {
		defer time.AfterFunc(overrun, r.overran).Stop()
	}
	defer r.finish()

	for s, span := range m.Spans {
		for index, packed := span.First, span.Packed; len(packed) > 0; index++ {
			var input []byte
			input, packed = messages.Unpack(packed)
			r.slot.worker.page.Note(int(r.slot.number), uint64(index))
			output, failure := invoke(ctx, invoker, input, m.PayloadLimit)

			next, nextSpan := index+1, span
			if len(packed) == 0 {
				nextSpan = nil
				if s+1 < len(m.Spans) {
					next, nextSpan = m.Spans[s+1].First, m.Spans[s+1]
				}
			}
			if !r.record(output, failure, next, nextSpan) {
				invoker.Release()
				return
			}
		}
	}
}

func invoke(ctx context.Context, invoker actors.Invoker, input []byte, limit int64) (output []byte, failure *messages.Error) {
	defer func() {
		if reason := recover(); reason != nil {
			failure = process.Panicked(reason)
		}
	}()
	output, err := invoker.Invoke(ctx, input)
	if err == nil {
		err = messages.CheckPayload("a task's result", len(output), limit)
	}
	if err != nil {
		return nil, messages.ToError(err)
	}
	return output, nil
}

// record keeps the current task's outcome, and claims the next task if there is one that may start.
func (r *run) record(output []byte, failure *messages.Error, next int64, nextSpan *messages.Span) (goOn bool) {
	r.mu.Lock()
	r.add(output, failure)
	goOn = nextSpan != nil && !r.cut && r.bytes < RunBytes
	if goOn {
		r.current, r.attempts = next, nextSpan.Attempts
	}
	r.finished = !goOn
	r.mu.Unlock()
	return goOn
}

func (r *run) add(output []byte, failure *messages.Error) {
	var last *messages.Span
	if len(r.results) > 0 {
		last = r.results[len(r.results)-1]
	}
	if last == nil || failure != nil || last.Error != nil || last.End() != r.current || last.Attempts != r.attempts+1 {
		last = &messages.Span{First: r.current, Version: r.version, Attempts: r.attempts + 1}
		r.results = append(r.results, last)
	}
	if failure != nil {
		last.Error, last.Count = failure, 1
		r.bytes += failure.SizeVT()
		return
	}
	if last.Packed == nil && len(output) < r.room {
		last.Packed, r.room = make([]byte, 0, r.room), 0
	}
	last.Add(output)
	r.bytes += len(output)
}

func (r *run) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		r.add(nil, errGoexit)
		r.finished = true
	}
	r.cancel()
	r.report(nil)
}

func (r *run) overran() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		r.cut = true
		r.report(&messages.Range{First: r.current, Count: 1})
	}
}

// report sends under the lock, which keeps a run's reports in order.
func (r *run) report(running *messages.Range) {
	ran := &messages.Ran{Slot: r.slot.number, Results: r.results, Running: running}
	if running == nil { // the whole time counts at the end, since the slow task may have taken most of it
		ran.Nanos = int64(time.Since(r.began))
	}
	r.results = nil
	r.slot.link.Send(messages.Frame{Body: ran})
}

func (r *run) cutShort(cancel []*messages.Range) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = true
	if slices.ContainsFunc(cancel, func(tasks *messages.Range) bool { return tasks.First <= r.current && r.current < tasks.End() }) {
		r.cancel()
	}
}
