package messages

import (
	"math"
	"slices"
	"sort"
)

// Backlog holds unanswered tasks in the order of their indexes. Whoever
// sends tasks keeps them in one until Remove acknowledges them, in any order,
// and a repeat removes nothing. Its cost goes by spans, not by tasks. The zero
// value is empty.
type Backlog struct {
	spans []*Span
	count int64
	bytes int
}

// Count is the number of tasks.
func (b *Backlog) Count() int64 { return b.count }

// Bytes is the size of the packed tasks.
func (b *Backlog) Bytes() int { return b.bytes }

// Spans is a view of the tasks, valid until the next change.
func (b *Backlog) Spans() []*Span { return b.spans }

// Front is the span with the lowest index, or nil.
func (b *Backlog) Front() *Span {
	if len(b.spans) == 0 {
		return nil
	}
	return b.spans[0]
}

// Insert adds spans, which must overlap nothing that is held.
func (b *Backlog) Insert(spans ...*Span) {
	for _, span := range spans {
		if last := len(b.spans) - 1; last < 0 || b.spans[last].First < span.First {
			b.spans = append(b.spans, span)
		} else {
			b.spans = slices.Insert(b.spans, b.search(span.First), span)
		}
		b.count += span.Count
		b.bytes += len(span.Packed)
	}
}

// Take removes up to count tasks from the front. It stops once they fill
// maxBytes, and at the first task that needs a version after maxVersion.
func (b *Backlog) Take(count int64, maxBytes int, maxVersion uint64) []*Span {
	var taken []*Span
	for count > 0 && maxBytes > 0 && len(b.spans) > 0 && b.spans[0].Version <= maxVersion {
		front, back := b.spans[0].Split(count, maxBytes)
		if back != nil {
			b.spans[0] = back
		} else {
			b.drop(0)
		}
		count -= front.Count
		maxBytes -= len(front.Packed)
		taken = b.release(taken, front)
	}
	return taken
}

// TakeAll empties the backlog.
func (b *Backlog) TakeAll() []*Span {
	all := b.spans
	*b = Backlog{}
	return all
}

// Remove takes out the tasks that it holds of the count from first, and returns them.
func (b *Backlog) Remove(first, count int64) []*Span {
	var removed []*Span
	end := first + count
	for at := b.search(first); count > 0 && at < len(b.spans) && b.spans[at].First < end; {
		span := b.spans[at]
		if span.First < first {
			b.spans[at], span = span.Split(first-span.First, math.MaxInt)
			at++
			b.spans = slices.Insert(b.spans, at, span)
		}
		front, back := span.Split(end-span.First, math.MaxInt)
		if back != nil {
			b.spans[at] = back
		} else {
			b.drop(at)
		}
		removed = b.release(removed, front)
	}
	return removed
}

// RemoveAll is Remove for each of some ranges.
func (b *Backlog) RemoveAll(ranges []*Range) (removed []*Span) {
	for _, tasks := range ranges {
		removed = append(removed, b.Remove(tasks.First, tasks.Count)...)
	}
	return removed
}

// Within is a view of the spans that overlap a range, valid until the next change.
func (b *Backlog) Within(tasks *Range) []*Span {
	from := b.search(tasks.First)
	to := from
	for to < len(b.spans) && b.spans[to].First < tasks.End() {
		to++
	}
	return b.spans[from:to]
}

// search finds the first span that ends after index.
func (b *Backlog) search(index int64) int {
	return sort.Search(len(b.spans), func(i int) bool { return b.spans[i].End() > index })
}

// drop closes the gap from the nearer end: answers mostly come for the oldest tasks.
func (b *Backlog) drop(at int) {
	if at >= len(b.spans)/2 {
		b.spans = slices.Delete(b.spans, at, at+1)
		return
	}
	copy(b.spans[1:], b.spans[:at])
	b.spans[0] = nil
	b.spans = b.spans[1:]
}

func (b *Backlog) release(list []*Span, span *Span) []*Span {
	b.count -= span.Count
	b.bytes -= len(span.Packed)
	return append(list, span)
}
