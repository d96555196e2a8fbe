package placement

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/messages"
)

var counter = &messages.ElementSignature{Name: "counter", Volatile: true}

func presence(id uint64, types ...*messages.ElementSignature) *messages.Presence {
	return &messages.Presence{Host: &messages.Host{Id: id, Name: fmt.Sprint("node", id)}, Store: fmt.Sprint(id), Started: int64(id), Types: types}
}

// settle places, lets every owner hand over, and checks that this is the end of it.
func settle(t rapid.TB, table *messages.Table, living []*messages.Presence, members ...string) *messages.Table {
	for _, p := range living {
		members = append(members, p.Store)
	}
	if next := Next(table, living, members); next != nil {
		table = next
	}
	for _, e := range table.Types {
		for _, s := range e.Shards {
			if s.Next != 0 {
				HandOver(s)
			}
		}
	}
	if Next(table, living, members) != nil {
		t.Fatalf("a settled table changes again")
	}
	return table
}

func TestShardsAreBalancedWithTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		living, lastID := []*messages.Presence{presence(1, counter)}, uint64(1)
		table := settle(t, &messages.Table{}, living)
		for range 10 {
			var joined, died uint64
			if len(living) == 1 || rapid.Bool().Draw(t, "join") {
				lastID++
				joined, living = lastID, append(living, presence(lastID, counter))
			} else {
				at := rapid.IntRange(0, len(living)-1).Draw(t, "victim")
				died = living[at].Host.Id
				living = slices.Delete(living, at, at+1)
			}
			before := table.Types[0]
			table = settle(t, table, living)

			load, lost := map[uint64]int{}, uint64(0)
			for i, s := range table.Types[0].Shards {
				was := before.Shards[i]
				load[s.Owner]++
				if was.Owner == died {
					lost++
				}
				if moved := s.Owner != was.Owner; moved != (s.Epoch > was.Epoch) || (moved && s.Seized != (was.Owner == died)) {
					t.Fatalf("%v became %v", was, s)
				} else if moved && was.Owner != died && s.Owner != joined {
					t.Fatalf("%v moved between two hosts that both stayed", s)
				}
			}
			counts := slices.Sorted(maps.Values(load))
			if len(counts) != len(living) || counts[len(counts)-1]-counts[0] > 1 || table.Types[0].Lost != before.Lost+lost {
				t.Fatalf("%d hosts have %v shards, and %d are lost", len(living), counts, table.Types[0].Lost)
			}
		}
	})
}

func TestATypeLivesOnTheNodesThatDefineIt(t *testing.T) {
	keyless := &messages.ElementSignature{Name: "keyless", Inputs: []*messages.ElementSignature_Input{{Keyless: true}}}
	table := settle(t, &messages.Table{}, []*messages.Presence{presence(1, counter), presence(2, keyless), presence(3, keyless)})
	if slices.ContainsFunc(table.Type("counter").Shards, func(s *messages.Shard) bool { return s.Owner != 1 }) {
		t.Error("a node has shards of a type that it lacks")
	}
	if homes := table.Type("keyless").Shards[messages.KeyShards:]; len(homes) != 2 || homes[0].Owner != 2 || homes[1].Home != "node3" {
		t.Errorf("homes %v", homes)
	}

	// While its only node is down, events are kept for it; once that is back without it, they are not.
	table = settle(t, table, []*messages.Presence{presence(2, keyless)}, "1")
	if e := table.Type("counter"); len(e.Stores) != 1 || e.Shards[0].Owner != 0 {
		t.Errorf("with its node down: %v, %v", e.Stores, e.Shards[0])
	}
	table = settle(t, table, []*messages.Presence{presence(1), presence(2, keyless)})
	if len(table.Type("counter").Stores) != 0 {
		t.Error("a type that nobody defines still reads its streams")
	}
}

func TestADurableTypeStaysDurableAndAVolatileOneCanBecomeSo(t *testing.T) {
	durable := &messages.ElementSignature{Name: "counter"}
	table := settle(t, &messages.Table{}, []*messages.Presence{presence(1, counter)})
	for _, step := range []struct {
		living   []*messages.Presence
		volatile bool
	}{
		{[]*messages.Presence{presence(1, counter), presence(2, durable)}, true},
		{[]*messages.Presence{presence(2, durable)}, false},
		{[]*messages.Presence{presence(3, counter)}, false},
	} {
		before := table.Types[0]
		table = settle(t, table, step.living)
		if after := table.Types[0]; after.Signature.Volatile != step.volatile {
			t.Fatalf("with %v it is volatile: %v", step.living, !step.volatile)
		}
		for i, s := range table.Types[0].Shards {
			if !step.volatile && (s.Epoch == before.Shards[i].Epoch || s.Owner == 0) {
				t.Fatalf("%v became %v", before.Shards[i], s)
			}
		}
	}
}

func owners(table *messages.Table) []uint64 {
	all := map[uint64]bool{}
	for _, s := range table.Types[0].Shards {
		all[s.Owner] = true
	}
	return slices.Sorted(maps.Keys(all))
}

func TestANodeThatDrainsHandsItsShardsOverUnlessItIsTheLast(t *testing.T) {
	first, second := presence(1, counter), presence(2, counter)
	table := settle(t, &messages.Table{}, []*messages.Presence{first, second})
	first.Draining = true
	table = settle(t, table, []*messages.Presence{first, second})
	if !slices.Equal(owners(table), []uint64{2}) {
		t.Errorf("the owners are %v", owners(table))
	}
	second.Draining = true
	table = settle(t, table, []*messages.Presence{second})
	if !slices.Equal(owners(table), []uint64{2}) || table.Types[0].Lost != 0 {
		t.Errorf("the owners are %v, and %d shards are lost", owners(table), table.Types[0].Lost)
	}
}

func TestShardsGoOnlyToNodesThatHaveAllThatTheirTypePromises(t *testing.T) {
	upgraded := &messages.ElementSignature{Name: "counter", Volatile: true, Methods: []*messages.Signature{{Name: "reset"}}}
	table := settle(t, &messages.Table{}, []*messages.Presence{presence(1, counter), presence(2, upgraded)})
	// An old binary that starts later takes neither the method away nor any shard.
	table = settle(t, table, []*messages.Presence{presence(1, counter), presence(2, upgraded), presence(3, counter), presence(4, upgraded), presence(5, counter)})
	if !slices.Equal(owners(table), []uint64{2, 4}) || len(table.Types[0].Signature.Methods) != 1 {
		t.Errorf("the owners are %v, of %v", owners(table), table.Types[0].Signature)
	}
}
