package client

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// Map reads ahead of its loop by a window of tasks. The window opens as
	// results show their size, and is never too small to keep every slot busy.
	firstWindow   = 128
	maxWindow     = 64 << 10
	windowBytes   = 16 << 20 // of inputs and results; more would only fall out of the caches
	bytesPerSlot  = 1 << 20
	windowPerSlot = 2

	// inputWait is how long a loop that ends early waits for its input to
	// notice. An input that is blocked for longer is left to end by itself.
	inputWait = 100 * time.Millisecond
)

// Map runs a task for each input and yields the results in the order of the
// inputs. A failed task yields a *TaskError and the rest go on; any other error
// ends the loop. Leaving the loop cancels the tasks that are still open.
//
// Inputs are read on another goroutine, a bounded way ahead of the loop, so
// they may be endless or slow to come.
func (s *Session[U, In, Out]) Map(ctx context.Context, inputs iter.Seq[In]) iter.Seq2[Result[Out], error] {
	return s.stream(ctx, inputs, true)
}

// MapUnordered is Map that yields each result as soon as it arrives.
func (s *Session[U, In, Out]) MapUnordered(ctx context.Context, inputs iter.Seq[In]) iter.Seq2[Result[Out], error] {
	return s.stream(ctx, inputs, false)
}

// stream joins the goroutine that feeds one Map, the client actor, and the Map's loop.
type stream struct {
	delegate *delegate
	ordered  bool
	// The feeder may submit the positions below allowed.
	allowed   atomic.Int64
	room      signal
	inputSize atomic.Int64 // of a recent input

	mu      sync.Mutex
	pieces  map[int64]piece // by position if ordered, else by arrival
	arrived int64
	total   int64 // -1 until the input ends
	changed signal

	// These belong to the loop.
	yielded, bytes int64
}

// piece is an answer at its place in the stream.
type piece struct {
	answer
	position int64
}

func (s *Session[U, In, Out]) stream(ctx context.Context, inputs iter.Seq[In], ordered bool) iter.Seq2[Result[Out], error] {
	return func(yield func(Result[Out], error) bool) {
		d := s.delegate
		st := &stream{delegate: d, ordered: ordered, pieces: map[int64]piece{}, total: -1}
		st.openWindow()
		feeding, stopFeeding := context.WithCancel(ctx)
		fed := make(chan any, 1) // what the input panicked with, or nil
		go func() {
			complete := false
			defer func() {
				fed <- recover()
				if !complete {
					stopFeeding()
				}
			}()
			s.feed(feeding, inputs, st)
			complete = true
		}()
		finish := sync.OnceFunc(func() {
			stopFeeding()
			d.withdraw(func() []*messages.Range { return d.claims.of(st) })
			st.discard()
			select {
			case reason := <-fed:
				if reason != nil {
					panic(reason) // here, where the program can recover it
				}
			case <-time.After(inputWait):
			}
		})
		defer finish()

		if err := s.yieldAll(feeding, st, yield); err != nil {
			finish()
			yield(Result[Out]{Index: st.yielded}, err)
		}
	}
}

func (s *Session[U, In, Out]) feed(ctx context.Context, inputs iter.Seq[In], st *stream) {
	input := s.input.Coder()
	defer input.Release()
	s.delegate.countFeeding(1)
	defer s.delegate.countFeeding(-1)
	position := int64(0)
	hasRoom := func() bool { return position < st.allowed.Load() }
	for in := range inputs {
		payload, err := s.encode(input, in)
		if err != nil {
			st.add(position, answer{span: &messages.Span{First: -1, Count: 1, Error: messages.ToError(err)}})
		} else if s.delegate.submit(ctx, payload, owner{stream: st, position: position}) != nil {
			return // the loop meets the same error
		}
		if position%64 == 0 {
			st.inputSize.Store(int64(len(payload)))
		}
		position++
		if !hasRoom() && st.room.await(ctx, s.delegate.ctx, hasRoom) != nil {
			return
		}
	}
	st.mu.Lock()
	st.total = position
	st.mu.Unlock()
	st.changed.notify()
}

func (s *Session[U, In, Out]) yieldAll(ctx context.Context, st *stream, yield func(Result[Out], error) bool) error {
	output := s.output.Coder()
	defer output.Release()
	for {
		p, err := st.next(ctx)
		if p.span == nil {
			return err
		}
		st.bytes += p.span.Weight()
		packed := p.span.Packed
		for i := range p.span.Count {
			if err := ctx.Err(); err != nil {
				s.delegate.collect(p.span.First, i)
				return err
			}
			var result Result[Out]
			packed, err = result.decode(output, p.position+i, p.answer, packed)
			st.yielded++
			if !yield(result, err) {
				s.delegate.collect(p.span.First, i+1)
				return nil
			}
		}
		s.delegate.collect(p.span.First, p.span.Count)
		st.openWindow()
		s.delegate.acknowledgeResults()
	}
}

func (st *stream) add(position int64, a answer) {
	st.mu.Lock()
	key := st.arrived
	if st.ordered {
		key = position
	}
	st.pieces[key] = piece{a, position}
	st.delegate.unread.Add(a.span.Weight())
	st.arrived += a.span.Count
	st.mu.Unlock()
	st.changed.notify()
}

// next returns the piece to yield, or none when the stream is complete or has failed.
func (st *stream) next(ctx context.Context) (p piece, err error) {
	d := st.delegate
	take := func() bool {
		st.mu.Lock()
		defer st.mu.Unlock()
		if found, ok := st.pieces[st.yielded]; ok {
			p = found
			delete(st.pieces, st.yielded)
			d.unread.Add(-p.span.Weight())
		}
		return p.span != nil || st.yielded == st.total
	}
	if !take() {
		d.starving.Add(1)
		defer d.starving.Add(-1)
		d.acknowledgeResults()
		err = d.await(ctx, &st.changed, take)
	}
	return p, err
}

func (st *stream) discard() {
	st.mu.Lock()
	for _, p := range st.pieces {
		st.delegate.unread.Add(-p.span.Weight())
	}
	clear(st.pieces)
	st.mu.Unlock()
	st.delegate.acknowledgeResults()
}

func (st *stream) openWindow() {
	d := st.delegate
	d.mu.Lock()
	slots, stretch := max(d.slots, d.held, 1), max(d.stretch, 1)
	d.mu.Unlock()
	taskBytes := st.inputSize.Load() + st.bytes/max(st.yielded, 1)
	window := min(firstWindow+8*st.yielded, stretch*maxWindow, (stretch*windowBytes+slots*bytesPerSlot)/max(taskBytes, 1))
	st.allowed.Store(st.yielded + max(window, windowPerSlot*slots))
	st.room.notify()
}
