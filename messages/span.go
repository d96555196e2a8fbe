package messages

import (
	"encoding/binary"
	"fmt"
	"math"
)

// End is the index after the span's last task.
func (s *Span) End() int64 { return s.First + s.Count }

// Range names the span's tasks.
func (s *Span) Range() *Range { return &Range{First: s.First, Count: s.Count} }

// End is the index after the range's last task.
func (r *Range) End() int64 { return r.First + r.Count }

// Add appends the payload of the span's next task.
func (s *Span) Add(payload []byte) {
	s.Packed = AppendField(s.Packed, payload)
	s.Count++
}

// Unpack returns the first payload of a valid span's packed bytes, and the rest.
func Unpack(packed []byte) (payload, rest []byte) {
	size, start := int(packed[0]), 1
	if size >= 0x80 {
		wide, n := binary.Uvarint(packed)
		size, start = int(wide), n
	}
	end := start + size
	return packed[start:end:end], packed[end:]
}

// Validate checks a span of inputs from a client, so that nothing behind it has to.
func (s *Span) Validate(payloadLimit int64) error {
	count := int64(0)
	for rest := s.Packed; len(rest) > 0; count++ {
		payload, after, ok := CutField(rest)
		if !ok {
			return fmt.Errorf("%w: task %d is cut short", ErrMalformed, s.First+count)
		}
		if err := CheckPayload("a task's input", len(payload), payloadLimit); err != nil {
			return err
		}
		rest = after
	}
	if count == 0 || count != s.Count || s.First < 0 || s.End() < 0 || s.Error != nil {
		return fmt.Errorf("%w: a span of %d tasks from %d holds %d", ErrMalformed, s.Count, s.First, count)
	}
	return nil
}

// Split cuts the span after count tasks, or sooner once they fill maxBytes.
// The front has at least one task, and back is nil if nothing is left. The
// parts share the span's bytes, and the span itself is unchanged.
func (s *Span) Split(count int64, maxBytes int) (front, back *Span) {
	if count >= s.Count && maxBytes >= len(s.Packed) {
		return s, nil
	}
	taken, rest := min(count, s.Count), s.Packed
	if len(s.Packed) > 0 {
		for taken = 0; taken < count && len(rest) > 0; {
			_, rest = Unpack(rest)
			taken++
			if len(s.Packed)-len(rest) >= maxBytes {
				break
			}
		}
	}
	if taken == s.Count {
		return s, nil
	}
	size := len(s.Packed) - len(rest)
	return s.part(s.First, taken, s.Packed[:size:size]), s.part(s.First+taken, s.Count-taken, rest)
}

func (s *Span) part(first, count int64, packed []byte) *Span {
	return &Span{
		First: first, Count: count, Packed: packed, Version: s.Version, Error: s.Error, Attempts: s.Attempts, Retryable: s.Retryable, Expires: s.Expires,
	}
}

// Weight is what a span of results costs in credit. Every party counts it alike.
func (s *Span) Weight() int64 {
	return int64(len(s.Packed) + s.Error.SizeVT())
}

// Cut splits the span before an index. Either part may be nil.
func (s *Span) Cut(index int64) (front, back *Span) {
	if index <= s.First {
		return nil, s
	}
	return s.Split(index-s.First, math.MaxInt)
}

// Slice is the count tasks from first, which must be in the span.
func (s *Span) Slice(first, count int64) *Span {
	_, s = s.Cut(first)
	s, _ = s.Cut(first + count)
	return s
}

// Weight is what results and log lines cost in credit.
func Weight(results []*Span, lines []*LogLine) (weight int64) {
	for _, span := range results {
		weight += span.Weight()
	}
	for _, line := range lines {
		weight += int64(line.SizeVT())
	}
	return weight
}

// AppendRange adds tasks to ranges, as part of the last one if they continue it.
func AppendRange(ranges []*Range, first, count int64) []*Range {
	if last := len(ranges) - 1; last >= 0 && ranges[last].End() == first {
		ranges[last].Count += count
		return ranges
	}
	return append(ranges, &Range{First: first, Count: count})
}

// Ranges names the tasks of spans, joining neighbours.
func Ranges(spans []*Span) []*Range {
	var ranges []*Range
	for _, span := range spans {
		ranges = AppendRange(ranges, span.First, span.Count)
	}
	return ranges
}
