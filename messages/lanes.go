package messages

import (
	"cmp"
	"slices"
)

// Matches reports whether a message with some flags is wanted.
func (w *Want) Matches(flags uint64) bool { return flags&w.With == w.With && flags&w.Without == 0 }

// Wanted reports whether any of wants matches.
func Wanted(wants []*Want, flags uint64) bool {
	return slices.ContainsFunc(wants, func(w *Want) bool { return w.Matches(flags) })
}

// Lanes holds messages in a backlog for each set of flags, which are their spans'
// versions. So a filter or a priority costs nothing for those that it passes. The zero value is empty.
type Lanes struct {
	lanes []*lane
}

type lane struct {
	Backlog
	flags uint64
}

// Insert adds a span, which must overlap nothing that is held.
func (l *Lanes) Insert(span *Span) { l.lane(span.Version).Insert(span) }

func (l *Lanes) lane(flags uint64) *lane {
	at := slices.IndexFunc(l.lanes, func(in *lane) bool { return in.flags == flags })
	if at < 0 {
		l.lanes = slices.DeleteFunc(l.lanes, func(in *lane) bool { return in.count == 0 })
		at, l.lanes = len(l.lanes), append(l.lanes, &lane{flags: flags})
	}
	return l.lanes[at]
}

// Restore is Insert for many spans, in order, that go near the front. It moves those behind them only once.
func (l *Lanes) Restore(spans []*Span) {
	byFlags := map[uint64][]*Span{}
	for _, span := range spans {
		byFlags[span.Version] = append(byFlags[span.Version], span)
	}
	for flags, restored := range byFlags {
		in := l.lane(flags)
		for _, span := range restored {
			in.count, in.bytes = in.count+span.Count, in.bytes+len(span.Packed)
		}
		end := in.search(restored[len(restored)-1].First)
		restored = append(restored, in.spans[:end]...)
		slices.SortFunc(restored, func(a, b *Span) int { return cmp.Compare(a.First, b.First) })
		in.spans = slices.Replace(in.spans, 0, end, restored...)
	}
}

// Empty reports whether it holds nothing.
func (l *Lanes) Empty() bool {
	return !slices.ContainsFunc(l.lanes, func(in *lane) bool { return in.count > 0 })
}

// Next is the first span with Priority among those whose flags are wanted, else the first of them, or nil.
func (l *Lanes) Next(wanted func(flags uint64) bool) (next *Span) {
	for _, in := range l.lanes {
		first := in.Front()
		if first == nil || !wanted(in.flags) {
			continue
		}
		if next == nil || first.Urgent() && !next.Urgent() || first.Urgent() == next.Urgent() && first.First < next.First {
			next = first
		}
	}
	return next
}

// Urgent reports whether a span of messages has Priority.
func (s *Span) Urgent() bool { return s.Version&FlagPriority != 0 }

// Live reports whether a span of messages is not stored.
func (s *Span) Live() bool { return s.Version&FlagLive != 0 }

// Remove takes out those of the numbers that it holds, and returns them.
func (l *Lanes) Remove(numbers *Range) (removed []*Span) {
	for _, in := range l.lanes {
		removed = append(removed, in.Remove(numbers.First, numbers.Count)...)
	}
	return removed
}

// Size is the number of the messages whose flags are wanted, and their bytes.
func (l *Lanes) Size(wanted func(flags uint64) bool) (count int64, bytes int) {
	for _, in := range l.lanes {
		if wanted(in.flags) {
			count, bytes = count+in.count, bytes+in.bytes
		}
	}
	return count, bytes
}

// Spans lists all that is held, lane by lane.
func (l *Lanes) Spans() (spans []*Span) {
	for _, in := range l.lanes {
		spans = append(spans, in.spans...)
	}
	return spans
}
