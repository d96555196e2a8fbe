package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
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

// run is a batch of tasks that starts on one slot. It is also their context.
type run struct {
	context.Context
	cancel   context.CancelFunc
	slot     *slot
	instance *instance
	order    *messages.Run
	number   uint64
	data     commonData

	scope        atomic.Pointer[scope] // of the current task, if that has asked for it
	droppedLines atomic.Int64

	mu       sync.Mutex
	current  int64 // the task that has started, or is certain to
	attempts uint32
	timed    context.Context // of the current task, if it has a timeout
	seated   time.Time
	cut      bool // no task starts after current
	discard  bool // the outcome of current
	finished bool
	results  []*messages.Span
	bytes    int
	room     int // a guess at the size of the results
	loan
}

// outcome is what became of a task.
type outcome struct {
	output    []byte
	failure   *messages.Error
	retryable bool
}

// newRun claims the first task at once, so that no run is cut down to nothing.
func newRun(s *slot, i *instance, m *messages.Run) *run {
	r := &run{slot: s, instance: i, order: m, number: m.Number, data: i.commonData, seated: time.Now()}
	r.current, r.attempts = m.Spans[0].First, m.Spans[0].Attempts
	r.Context, r.cancel = context.WithCancel(i.ctx)
	for _, span := range m.Spans {
		r.room += len(span.Packed)
	}
	r.room = min(r.room, 2*RunBytes)
	return r
}

// Value makes the current task's scope on demand, so that other tasks pay nothing for it.
func (r *run) Value(key any) any {
	if key != (hosting.RunningKey{}) {
		return r.Context.Value(key)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.scope.Load()
	// One for an earlier task is from a goroutine that it has left behind, and ends with the run.
	if s == nil || s.situation.Index != r.current {
		s = r.slot.worker.newScope(cmp.Or(r.timed, r.Context), r, hosting.Situation{
			Session: r.order.Session, Service: r.instance.service, Policy: r.order.Policy, Index: r.current, Attempt: int(r.attempts) + 1,
			Common: r.data.common, Updates: r.data.updates,
		})
		r.scope.Store(s)
		if r.finished {
			_ = s.end() // it owns nothing yet
		}
	}
	return s
}

func (r *run) execute() {
	m, invoker := r.order, r.instance.entered.Invoker(r.order.Policy.GetFormat())
	if len(m.Spans) > 1 || m.Spans[0].Count > 1 {
		defer time.AfterFunc(overrun, r.overran).Stop()
	}
	defer r.finish()

	timeout := m.Policy.Timeout()
	for s, span := range m.Spans {
		for index, packed := span.First, span.Packed; len(packed) > 0; index++ {
			var input []byte
			input, packed = messages.Unpack(packed)
			r.slot.worker.page.Note(int(r.slot.number), uint64(index))
			var o outcome
			if timeout == 0 {
				o = r.invoke(r, invoker, input)
			} else {
				o = r.invokeWithin(timeout, invoker, input)
			}

			next, nextSpan := index+1, span
			if len(packed) == 0 {
				nextSpan = nil
				if s+1 < len(m.Spans) {
					next, nextSpan = m.Spans[s+1].First, m.Spans[s+1]
				}
			}
			if !r.record(o, next, nextSpan) {
				invoker.Release()
				return
			}
		}
	}
}

// invokeWithin fails a task that is late whatever it returns, which may be the half that it had done by then.
func (r *run) invokeWithin(timeout time.Duration, invoker hosting.Invoker, input []byte) outcome {
	ctx, cancel := context.WithTimeout(r, timeout)
	defer cancel()
	r.mu.Lock()
	r.timed = ctx
	r.mu.Unlock()
	o := r.invoke(ctx, invoker, input)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return outcome{failure: r.order.Policy.TimedOut(), retryable: true}
	}
	return o
}

func (r *run) invoke(ctx context.Context, invoker hosting.Invoker, input []byte) (o outcome) {
	defer func() {
		if reason := recover(); reason != nil {
			o = outcome{failure: process.Panicked(reason)}
		}
		if r.scope.Load() == nil {
			return
		}
		if err := r.scope.Load().end(); err != nil && o.failure == nil {
			o = outcome{failure: messages.ToError(err), retryable: true}
		}
		r.scope.Store(nil)
	}()
	output, err := invoker.Invoke(ctx, input)
	if err != nil {
		return outcome{failure: messages.ToError(err), retryable: true}
	}
	if err := messages.CheckPayload("a task's result", len(output), r.order.PayloadLimit); err != nil {
		return outcome{failure: messages.ToError(err)}
	}
	return outcome{output: output}
}

// record keeps the current task's outcome, and claims the next task if there is one that may start.
func (r *run) record(o outcome, next int64, nextSpan *messages.Span) (goOn bool) {
	r.mu.Lock()
	r.add(o)
	goOn = nextSpan != nil && !r.cut && r.bytes < RunBytes
	if goOn {
		r.current, r.attempts, r.timed = next, nextSpan.Attempts, nil
	}
	r.finished = !goOn
	r.mu.Unlock()
	return goOn
}

func (r *run) add(o outcome) {
	if r.discard {
		return
	}
	output, failure := o.output, o.failure
	var last *messages.Span
	if len(r.results) > 0 {
		last = r.results[len(r.results)-1]
	}
	if last == nil || failure != nil || last.Error != nil || last.End() != r.current || last.Attempts != r.attempts+1 {
		last = &messages.Span{First: r.current, Version: r.data.version, Attempts: r.attempts + 1}
		r.results = append(r.results, last)
	}
	if failure != nil {
		last.Error, last.Retryable, last.Count = failure, o.retryable, 1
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
		r.add(outcome{failure: errGoexit})
		r.finished = true
		if !r.relieved {
			go r.slot.read()
		}
	}
	r.cancel()
	if dropped := r.droppedLines.Swap(0); dropped > 0 {
		r.slot.link.Send(messages.Frame{Body: &messages.Logs{Number: r.number, Dropped: dropped}})
	}
	r.report(nil, true)
	if r.relieved {
		r.slot.worker.lent.Delete(r.number)
	}
}

func (r *run) overran() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished && !r.relieved {
		r.cut = true
		r.report(&messages.Range{First: r.current, Count: 1}, false)
	}
}

// report sends under the lock, which keeps a run's reports in order.
func (r *run) report(running *messages.Range, givesUpSlot bool) {
	ran := &messages.Ran{Number: r.number, Results: r.results, Running: running, Lent: givesUpSlot && running != nil}
	if givesUpSlot && !r.lent {
		ran.Nanos = int64(time.Since(r.seated))
	}
	r.results = nil
	r.slot.link.Send(messages.Frame{Body: ran})
}

func (r *run) cutShort(m *messages.Cut) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = true
	if slices.ContainsFunc(m.Cancel, func(tasks *messages.Range) bool { return tasks.First <= r.current && r.current < tasks.End() }) {
		r.discard = r.discard || m.Discard
		r.cancel()
	}
	if m.Vacate {
		r.vacate()
	}
}
