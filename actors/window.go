package actors

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// Window is a sliding window for a PE's state: a value for each slot of time that
// has had an event. Slots start at multiples of their length since 1970. Set it in the prototype, with NewWindow.
type Window[T any] struct {
	Slot, Length time.Duration
	Slots        []WindowSlot[T] // oldest first
}

// WindowSlot is the value of one slot.
type WindowSlot[T any] struct {
	Start time.Time
	Value T
}

// NewWindow keeps the present slot, and those that start up to length before it.
func NewWindow[T any](slot, length time.Duration) Window[T] {
	if slot <= 0 || length < 0 {
		panic(fmt.Errorf("actors: a window has slots of %v and a length of %v; the first must be positive and the second not negative", slot, length))
	}
	return Window[T]{Slot: slot, Length: length}
}

// boundary is the last multiple of a period since 1970 that is not after t.
func boundary(t time.Time, period time.Duration) time.Time {
	epoch := time.Unix(0, 0)
	shift := epoch.Sub(epoch.Truncate(period)) // Truncate counts from the year 1
	return t.Add(-shift).Truncate(period).Add(shift).UTC()
}

func (w *Window[T]) search(start time.Time) (at int, found bool) {
	return slices.BinarySearchFunc(w.Slots, start, func(s WindowSlot[T], t time.Time) int { return s.Start.Compare(t) })
}

// At returns the value of the slot that t is in, which may be an event's time or
// the context's. It is valid until the next call. Slots that the latest has left
// behind are dropped, so the value for an event that is too late counts for nothing.
func (w *Window[T]) At(t time.Time) *T {
	if w.Slot <= 0 {
		panic("actors: a Window must come from NewWindow, in its PE's prototype")
	}
	start := boundary(t, w.Slot)
	at, found := w.search(start)
	if !found {
		w.Slots = slices.Insert(w.Slots, at, WindowSlot[T]{Start: start})
	}
	oldest, _ := w.search(w.Slots[len(w.Slots)-1].Start.Add(-w.Length))
	w.Slots = slices.Delete(w.Slots, 0, oldest)
	if at < oldest {
		return new(T)
	}
	return &w.Slots[at-oldest].Value
}

// All yields the start and the value of each slot that is in the window at some time, oldest first.
func (w *Window[T]) All(now time.Time) iter.Seq2[time.Time, T] {
	return func(yield func(time.Time, T) bool) {
		if len(w.Slots) == 0 {
			return
		}
		oldest, _ := w.search(boundary(now, w.Slot).Add(-w.Length))
		for _, s := range w.Slots[oldest:] {
			if !yield(s.Start, s.Value) {
				return
			}
		}
	}
}
