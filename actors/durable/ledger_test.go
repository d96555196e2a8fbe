package durable

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func numbers(s *shelf.Shelf) (all []int64) {
	for box := range s.From(0) {
		for _, kept := range box.Kept {
			for n := kept.First; n < kept.End(); n++ {
				all = append(all, n)
			}
		}
	}
	return all
}

func summary(l *ledger) string {
	var versions []uint64
	for _, update := range l.history.All() {
		versions = append(versions, update.Version)
	}
	tally := l.state.Tally
	return fmt.Sprint(numbers(l.tasks), numbers(l.results), versions, l.history.Version(), tally.Submitted, tally.Done, tally.Failed)
}

func spanOf(first, count int64, version uint64) *messages.Span {
	span := &messages.Span{First: first, Version: version}
	for range count {
		span.Add([]byte("payload"))
	}
	return span
}

func TestALedgerLoadsAsItWasAtItsLastCommitAndAccountsForEveryTask(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		check := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		store := testkit.Cells{}
		l := newLedger(&messages.Open{Session: "id", Pinned: rapid.Bool().Draw(t, "pinned"), Durable: &messages.Durability{Name: "job"}})
		var committed string
		commit := func(*rapid.T) {
			changes, _, _ := l.flush()
			store.Apply(slices.Concat(changes.Bulk, changes.Atomic)...)
			committed = summary(l)
		}
		l.create()
		commit(t)
		t.Repeat(map[string]func(*rapid.T){
			"submit twice": func(t *rapid.T) {
				span := spanOf(l.state.Tally.Submitted, rapid.Int64Range(1, 5).Draw(t, "count"), l.history.Latest())
				check(l.submit([]*messages.Span{span, span}, 100))
			},
			"update": func(t *rapid.T) {
				check(l.update(&messages.Update{Version: l.history.Latest() + 1, Replace: rapid.Bool().Draw(t, "replace"), Data: &messages.Data{}}))
			},
			"answer": func(t *rapid.T) {
				if l.tasks.Count() == 0 {
					t.Skip()
				}
				l.answer("node", []*messages.Span{spanOf(rapid.SampledFrom(numbers(l.tasks)).Draw(t, "task"), 1, 0)})
			},
			"forget": func(t *rapid.T) {
				l.forget([]*messages.Range{{First: rapid.Int64Range(0, l.state.Tally.Submitted).Draw(t, "first"), Count: 3}})
			},
			"commit": commit,
			"crash": func(t *rapid.T) {
				if changes, _, _ := l.flush(); rapid.Bool().Draw(t, "after the payloads") {
					store.Apply(changes.Bulk...)
				}
				loaded, _, err := loadAll(store)
				check(err)
				if len(loaded) != 1 || summary(loaded[0]) != committed {
					t.Fatalf("loaded %s, want %s", summary(loaded[0]), committed)
				}
				l = loaded[0]
			},
			"": func(t *rapid.T) {
				open := numbers(l.tasks)
				if l.state.Tally.Open() != int64(len(open)) || slices.ContainsFunc(numbers(l.results), func(n int64) bool { return slices.Contains(open, n) }) {
					t.Fatalf("it does not add up: %s", summary(l))
				}
				if first := l.tasks.Front(); l.open.Pinned && first != nil && l.history.Version() != first.Version {
					t.Fatalf("a task needs version %d: %s", first.Version, summary(l))
				}
			},
		})
		store.Apply(l.erasure()...)
		if len(store) > 0 {
			t.Fatalf("an erased session has left %q", slices.Collect(maps.Keys(store)))
		}
	})
}

func TestCommonDataOfASessionThatWasNeverMadeIsRemoved(t *testing.T) {
	store, l := testkit.Cells{}, newLedger(&messages.Open{Session: "id"})
	store.Apply(draft("id"), &messages.Cell{Key: l.chunkKey(0, 0), Value: []byte("chunk")})
	loaded, litter, err := loadAll(store)
	store.Apply(litter...)
	if err != nil || len(loaded)+len(store) > 0 {
		t.Errorf("%d sessions and %d cells, %v", len(loaded), len(store), err)
	}
}
