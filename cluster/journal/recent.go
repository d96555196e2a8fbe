package journal

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/actorgrid/actorgrid/messages"
)

// recentBytes of the log are held in memory at most, since each recent fragment keeps its whole entry.
const recentBytes = 32 << 20

// recent is the fragments of PEs' shards that are not in the store yet. Most never
// get there, because their shard writes itself whole before anything reads them.
type recent struct {
	byShard map[uint64][]*messages.Fragment
	bytes   int // of the entries that were applied since the last spill
}

func (r *recent) dropBefore(shard uint64, first position) {
	r.byShard[shard] = slices.DeleteFunc(r.byShard[shard], func(f *messages.Fragment) bool { return (position{f.Epoch, f.Number}).before(first) })
}

// spill moves the recent fragments into the store. The caller holds changing, and keeps the store open.
func (s *state) spill() {
	if s.recent.bytes == 0 {
		return
	}
	batch := s.db.NewBatch()
	for shard, fragments := range s.recent.byShard {
		for _, f := range fragments {
			s.store(batch, f)
		}
		delete(s.recent.byShard, shard)
	}
	must(errors.Join(batch.Commit(pebble.NoSync), batch.Close()))
	s.recent.bytes = 0
}
