package messages

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func payloadOf(index int64) []byte { return bytes.Repeat([]byte{byte(index)}, int(index*37%200)) }

func spanOf(first, count int64) *Span {
	span := &Span{First: first}
	for index := range count {
		span.Add(payloadOf(first + index))
	}
	return span
}

// indexesOf also checks that every task still has its own payload.
func indexesOf(t *rapid.T, spans []*Span) (indexes []int64) {
	for _, span := range spans {
		if err := span.Validate(math.MaxInt64); err != nil {
			t.Fatal(err)
		}
		packed := span.Packed
		for index := span.First; index < span.End(); index++ {
			var payload []byte
			payload, packed = Unpack(packed)
			if !bytes.Equal(payload, payloadOf(index)) {
				t.Fatalf("task %d has another's payload", index)
			}
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func TestBacklogIsASortedSetOfTasks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var backlog Backlog
		var outside []*Span
		held, next := map[int64]bool{}, int64(0)
		insert := func(span *Span) {
			backlog.Insert(span)
			for _, index := range indexesOf(t, []*Span{span}) {
				held[index] = true
			}
		}
		expect := func(spans []*Span, want []int64) {
			if got := indexesOf(t, spans); !slices.Equal(got, want) {
				t.Fatalf("got tasks %v, want %v", got, want)
			}
			for _, index := range want {
				delete(held, index)
			}
			outside = append(outside, spans...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				span := spanOf(next, rapid.Int64Range(1, 20).Draw(t, "count"))
				next = span.End()
				insert(span)
			},
			"put back": func(*rapid.T) {
				if len(outside) > 0 {
					insert(outside[0])
					outside = outside[1:]
				}
			},
			"take": func(t *rapid.T) {
				count := rapid.IntRange(0, 30).Draw(t, "count")
				expect(backlog.Take(int64(count), math.MaxInt, 0), slices.Sorted(maps.Keys(held))[:min(count, len(held))])
			},
			"remove": func(t *rapid.T) {
				first, count := rapid.Int64Range(0, next).Draw(t, "first"), rapid.Int64Range(0, 30).Draw(t, "count")
				want := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(i int64) bool { return i < first || i >= first+count })
				expect(backlog.Remove(first, count), want)
			},
			"": func(t *rapid.T) {
				size := 0
				for _, span := range backlog.Spans() {
					size += len(span.Packed)
				}
				got := indexesOf(t, backlog.Spans())
				if !slices.Equal(got, slices.Sorted(maps.Keys(held))) || backlog.Count() != int64(len(got)) || backlog.Bytes() != size {
					t.Fatalf("holds %v, counts %d tasks and %d bytes", got, backlog.Count(), backlog.Bytes())
				}
			},
		})
	})
}

func TestTakeStopsAtItsBytesAndItsVersion(t *testing.T) {
	var backlog Backlog
	later := spanOf(10, 5)
	later.Version = 1
	backlog.Insert(spanOf(1, 9), later)
	if taken := backlog.Take(100, 1, 0); len(taken) != 1 || taken[0].Count != 1 {
		t.Errorf("one byte of room took %v, want just the first task", Ranges(taken))
	}
	backlog.Take(100, math.MaxInt, 0)
	if backlog.Front() != later {
		t.Errorf("version 0 left %v in front", backlog.Front())
	}
}

func TestValidateRefusesWhatUnpackWouldTripOver(t *testing.T) {
	for name, span := range map[string]*Span{
		"empty":       {},
		"short":       {Count: 1, Packed: []byte{5, 1}},
		"bad varint":  {Count: 1, Packed: []byte{0x80}},
		"wrong count": {Count: 3, Packed: []byte{0, 0}},
		"overflow":    {First: math.MaxInt64, Count: 1, Packed: []byte{0}},
	} {
		if err := span.Validate(100); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := spanOf(5, 1).Validate(100); !errors.Is(err, ErrLimit) {
		t.Errorf("185 bytes against a limit of 100: %v", err)
	}
}
