package element

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

func TestAPatchRebuildsTheNewBytesAndIsAboutAsLargeAsTheChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, random := make([]byte, rapid.IntRange(0, 20_000).Draw(t, "size")), rapid.Bool().Draw(t, "random")
		if random {
			must(rand.NewChaCha8([32]byte{}).Read(old))
		}
		next, allowance := slices.Clone(old), 50
		for range rapid.IntRange(0, 5).Draw(t, "edits") {
			from := rapid.IntRange(0, len(next)).Draw(t, "from")
			to := min(from+rapid.IntRange(0, 50).Draw(t, "removed"), len(next))
			next = slices.Replace(next, from, to, rapid.SliceOfN(rapid.Byte(), 0, 50).Draw(t, "added")...)
			allowance += 500
		}
		patch := appendPatch(nil, old, next)
		if got, ok := applyPatch(old, patch); !ok || !bytes.Equal(got, next) || (random && len(patch) > allowance) {
			t.Fatalf("a patch of %d bytes gives %d of %d bytes, %v", len(patch), len(got), len(next), ok)
		}
	})
}

func FuzzPatch(f *testing.F) {
	f.Add([]byte("old"), appendPatch(nil, []byte("old"), []byte("new")))
	f.Fuzz(func(t *testing.T, old, patch []byte) {
		if next, _ := applyPatch(old, patch); len(next) > len(old)+len(patch) {
			t.Errorf("it gives %d bytes", len(next))
		}
	})
}

func TestASmallChangeToALargeMapIsASmallRecord(t *testing.T) {
	indexes := actors.NewPE("ledger", actors.On(orders, func(order) string { return "k" }, func(index *map[int]int, _ *actors.Context, o order) error {
		if *index == nil {
			*index = map[int]int{}
			for i := range 5000 {
				(*index)[2*i] = i
			}
		}
		(*index)[o.ID]++
		return nil
	}))
	r := &rig{TB: t, now: time.Unix(1, 0), registry: must(hosting.NewRegistry(indexes))}
	r.restart()
	state := func() map[int]int { return *r.lane.shards[shardID].entries["k"].state.(*map[int]int) }
	written := 0
	for id := range 2 * maxPatches {
		payload := must(hosting.Of(orders).Codec.Coder().Encode(order{ID: id * 37}))
		r.client.Push(&messages.Part{
			Shard: shardID, Sender: messages.Transient, Packed: messages.AppendDelivery(nil, messages.Event, signature.Inputs[0].Route, "k", payload),
		})
		r.send()
		written += r.committing.SizeVT()
		r.commit()
		if id%200 == 199 {
			want := state()
			r.restart()
			if !maps.Equal(state(), want) {
				t.Fatalf("after %d events it loads as another state", id+1)
			}
		}
	}
	if whole := len(must(r.lane.shards[shardID].encode(r.lane.shards[shardID].entries["k"]))); written > 20*whole {
		t.Errorf("%d events have written %d bytes for a state of %d", 2*maxPatches, written, whole)
	}
}
