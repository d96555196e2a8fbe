package journal

import (
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/messages"
)

func TestAShardHasTheSameFragmentsWheneverTheyWereSpilled(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newReplica(t)
	var at position
	var live []string
	for step := range 2000 {
		switch choice := random.IntN(20); {
		case choice == 0 || step == 0:
			at = position{at.epoch + 1, 0}
			r.place(at.epoch, false, &messages.Shard{Owner: 1, Epoch: at.epoch})
		case choice == 1:
			r.expect(strings.Join(live, " "))
		case choice == 2:
			snapshot, sink := check(r.Snapshot()), &memorySink{}
			must(snapshot.Persist(sink))
			snapshot.Release()
			r.write(fragment(at.epoch, at.number+1, "undone"))
			must(r.Restore(io.NopCloser(&sink.bytes)))
		default:
			at.number++
			f := fragment(at.epoch, at.number, "")
			live = append(live, strconv.FormatUint(at.epoch, 10)+"."+strconv.FormatUint(at.number, 10))
			if kept := min(1+random.Uint64N(3), at.number, uint64(len(live))); choice < 6 {
				f.KeepFrom, live = at.number+1-kept, slices.Clone(live[len(live)-int(kept):])
			}
			r.write(f)
		}
	}
}

func TestRecentFragmentsHoldABoundedPartOfTheLog(t *testing.T) {
	r := newReplica(t)
	r.place(1, false, &messages.Shard{Owner: 1, Epoch: 1})
	for number := range uint64(recentBytes/entryBytes + 2) {
		r.write(&messages.Fragment{Epoch: 1, Number: number + 1, Data: make([]byte, entryBytes)})
	}
	if held := len(r.recent.byShard[shardID]); held != 2 {
		t.Errorf("%d fragments are in memory", held)
	}
}
