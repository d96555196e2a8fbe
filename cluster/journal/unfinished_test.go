package journal

import (
	"testing"

	"github.com/actorgrid/actorgrid/messages"
)

func TestAWriteThatIsCutShortLeavesNothingBehind(t *testing.T) {
	piece := func(key string) *messages.Cell {
		return &messages.Cell{Key: []byte(key), Value: make([]byte, CellBytes)}
	}
	fragments := fragmentsOf([]*messages.Cell{piece("p1"), piece("p2"), piece("p3")}, []*messages.Cell{{Key: []byte("label")}})
	for committed, want := range []int{0, 0, 0, 4} {
		r := newReplica(t)
		r.place(1, false, &messages.Shard{Owner: 1, Epoch: 1})
		for at, cells := range fragments[:committed] {
			r.write(&messages.Fragment{Epoch: 1, Number: uint64(at + 1), Keyed: true, Cells: cells})
		}
		r.place(2, false, &messages.Shard{Owner: 2, Epoch: 2})
		r.write(&messages.Fragment{Epoch: 2, Number: 1, Keyed: true, Cells: r.unfinished(shardID)})

		var keys []string
		must(r.scanCells(shardID, nil, func(key, _ []byte) error {
			keys = append(keys, string(key))
			return nil
		}))
		if len(keys) != want {
			t.Errorf("after %d fragments the shard has %q", committed, keys)
		}
	}
}
