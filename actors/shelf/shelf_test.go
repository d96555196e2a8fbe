package shelf_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func commit(store testkit.Cells, s *shelf.Shelf) {
	var changes shelf.Changes
	for _, box := range s.Flush(&changes) {
		box.Forget()
	}
	store.Apply(slices.Concat(changes.Bulk, changes.Atomic)...)
}

// contents reads the payloads from a number on.
func contents(s *shelf.Shelf, store testkit.Cells, from int64) (payloads []string, failure error) {
	boxes, handedBack := slices.Collect(s.From(from)), make(chan func(), 1)
	done := false
	s.Read(store, boxes, func(do func()) { handedBack <- do }, func(spans []*messages.Span, err error) {
		done, failure = true, err
		for i, box := range boxes {
			for _, span := range box.Contents(spans[i], from) {
				for number, rest := span.First, span.Packed; number < span.End(); number++ {
					var payload []byte
					payload, rest = messages.Unpack(rest)
					payloads = append(payloads, fmt.Sprint(number, "=", string(payload)))
				}
			}
		}
	})
	if !done {
		(<-handedBack)()
	}
	return payloads, failure
}

func TestAShelfKeepsExactlyWhatIsAddedAndNotRemoved(t *testing.T) {
	const spans, perSpan = 12, 8
	rapid.Check(t, func(t *rapid.T) {
		store, s := testkit.Cells{}, shelf.New([]byte("s"))
		unused, kept := rapid.Permutation([]int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}).Draw(t, "order"), map[int64]bool{}
		number := rapid.Int64Range(0, spans*perSpan)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				if len(unused) == 0 {
					t.Skip()
				}
				span := &messages.Span{First: unused[0] * perSpan}
				for range rapid.IntRange(1, perSpan).Draw(t, "count") {
					kept[span.End()] = true
					span.Add(fmt.Append(nil, -span.End()))
				}
				s.Add(span, "node")
				unused = unused[1:]
			},
			"remove": func(t *rapid.T) {
				numbers, before := &messages.Range{First: number.Draw(t, "first"), Count: rapid.Int64Range(0, 20).Draw(t, "count")}, len(kept)
				maps.DeleteFunc(kept, func(n int64, _ bool) bool { return n >= numbers.First && n < numbers.End() })
				if removed := s.Remove(numbers); removed != int64(before-len(kept)) {
					t.Fatalf("removed %d, want %d", removed, before-len(kept))
				}
			},
			"commit": func(*rapid.T) { commit(store, s) },
			"load": func(t *rapid.T) {
				commit(store, s)
				s = shelf.New([]byte("s"))
				if err := s.Load(store); err != nil {
					t.Fatal(err)
				}
			},
			"": func(t *rapid.T) {
				from, sorted := number.Draw(t, "from"), slices.Sorted(maps.Keys(kept))
				var want []string
				for _, n := range sorted {
					if n >= from {
						want = append(want, fmt.Sprint(n, "=", -n))
					}
				}
				if got, err := contents(s, store, from); err != nil || !slices.Equal(got, want) || s.Count() != int64(len(kept)) {
					t.Fatalf("got %v of %d, %v; want %v of %d", got, s.Count(), err, want, len(kept))
				}
				if front := s.Front(); (front == nil) != (len(kept) == 0) || (front != nil && front.Kept[0].First != sorted[0]) {
					t.Fatalf("the front of %v is %v", sorted, front)
				}
			},
		})
		s.Remove(&messages.Range{Count: spans * perSpan})
		commit(store, s)
		if len(store) > 0 {
			t.Fatalf("an empty shelf has left %d cells", len(store))
		}
	})
}

func TestALargeSpanIsCutIntoCellsAndNeedsThemAll(t *testing.T) {
	store, s, span := testkit.Cells{}, shelf.New([]byte("s")), &messages.Span{}
	large := strings.Repeat("abcdefg", journal.CellBytes/3)
	span.Add([]byte(large))
	s.Add(span, "")
	commit(store, s)
	keys := slices.Sorted(maps.Keys(store))
	if got, err := contents(s, store, 0); err != nil || !slices.Equal(got, []string{"0=" + large}) || len(keys) != 4 {
		t.Errorf("got %.20q from %d cells, %v", got, len(keys), err)
	}
	delete(store, keys[3])
	if got, err := contents(s, store, 0); err == nil {
		t.Errorf("without a piece: %.20q", got)
	}
}
