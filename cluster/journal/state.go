package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/cluster/placement"
	"github.com/actorgrid/actorgrid/messages"
)

// state is Raft's state machine. It is rebuilt from the snapshot and the log
// at each start, so its store needs no syncing and no crash can damage it.
type state struct {
	table atomic.Pointer[published]
	index atomic.Uint64 // of the last entry that it has applied
	// changing keeps a backup from coming between an entry's fragments and its table. It guards the next two.
	changing sync.Mutex
	recent   recent
	// stored has the ends of each shard's fragments in the store, so that deleted ranges are few and do not overlap.
	stored map[uint64]extent
	// Since the last snapshot, and the size of that.
	loggedBytes, loggedEntries, snapshotBytes atomic.Int64
	// deleted says that cells have gone since the state was last weighed.
	deleted atomic.Bool

	mu sync.RWMutex // locked to replace or close the store
	db *pebble.DB

	// These belong to Raft's goroutine.
	shards messages.Index
	heads  map[uint64]position // the last fragment of each shard
	ranges int                 // deleted since the last flush for that reason
}

type published struct {
	table   *messages.Table
	changed chan struct{}
}

type position struct{ epoch, number uint64 }

type extent struct{ first, last position }

var lastPosition = position{math.MaxUint64, math.MaxUint64}

func (p position) before(other position) bool {
	return p.epoch < other.epoch || (p.epoch == other.epoch && p.number < other.number)
}

func (p position) key(shard uint64) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, positionBytes), shard)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, p.epoch), p.number)
}

func openState(dir string, log hclog.Logger) (*state, error) {
	db, err := openStore(dir, log)
	if err != nil {
		return nil, err
	}
	s := &state{db: db, heads: map[uint64]position{}, stored: map[uint64]extent{}, recent: recent{byShard: map[uint64][]*messages.Fragment{}}}
	s.publish(&messages.Table{})
	return s, nil
}

func (s *state) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.db
	s.db = nil
	return db.Close()
}

func (s *state) publish(table *messages.Table) {
	s.shards = table.Index()
	if earlier := s.table.Swap(&published{table, make(chan struct{})}); earlier != nil {
		close(earlier.changed)
	}
}

// Apply answers with the table's version, by which a proposer learns of shards that it has lost.
func (s *state) Apply(log *raft.Log) any {
	s.loggedBytes.Add(int64(len(log.Data)))
	s.loggedEntries.Add(1)
	s.changing.Lock()
	defer s.changing.Unlock()
	defer s.index.Store(log.Index)
	entry := &messages.Entry{}
	must(entry.UnmarshalVTUnsafe(log.Data))
	table := s.table.Load().table
	batch := s.db.NewBatchWithSize(cellBytes(entry))
	defer batch.Close()

	var next *messages.Table
	if entry.Table.GetVersion() == table.Version+1 {
		next = entry.Table
		s.forgetSeized(batch, next)
	}
	for _, f := range entry.Fragments {
		if !s.append(batch, f) || !f.Handover {
			continue
		}
		if next == nil {
			next = proto.CloneOf(table)
			next.Version++
			s.shards = next.Index()
		}
		placement.HandOver(s.shards.Shard(f.Shard))
	}
	must(batch.Commit(pebble.NoSync))
	if s.recent.bytes += len(log.Data); s.recent.bytes >= recentBytes {
		s.spill()
	}
	if next != nil {
		table = next
		s.publish(table)
	}
	return table.Version
}

// must stops a replica that cannot keep or apply its log. Going on would make it differ from the others.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("the journal cannot go on: %w", err))
	}
}

func (s *state) append(batch *pebble.Batch, f *messages.Fragment) (applied bool) {
	shard := s.shards.Shard(f.Shard)
	if shard == nil {
		return false
	}
	expected := position{shard.Epoch, 1}
	if head := s.heads[f.Shard]; head.epoch == expected.epoch {
		expected.number = head.number + 1
	}
	if (position{f.Epoch, f.Number}) != expected {
		return false
	}
	if s.heads[f.Shard] = expected; f.Keyed {
		s.store(batch, f)
	} else {
		s.recent.byShard[f.Shard] = append(s.recent.byShard[f.Shard], f)
	}
	if f.KeepFrom > 0 {
		s.free(batch, f.Shard, position{f.Epoch, f.KeepFrom})
	}
	return true
}

// free deletes a shard's fragments before some position.
func (s *state) free(batch *pebble.Batch, shard uint64, to position) {
	s.recent.dropBefore(shard, to)
	if stored, has := s.stored[shard]; has && stored.first.before(to) {
		s.deleteRange(batch, stored.first.key(shard), to.key(shard))
		if s.stored[shard] = (extent{to, stored.last}); stored.last.before(to) {
			delete(s.stored, shard)
		}
	}
}

// maxRanges may be deleted between flushes. After each, Pebble's next read sorts all those that it has in memory.
const maxRanges = 2000

func (s *state) deleteRange(batch *pebble.Batch, from, to []byte) {
	must(batch.DeleteRange(from, to, nil))
	if s.ranges++; s.ranges == maxRanges {
		s.ranges = 0
		_, err := s.db.AsyncFlush()
		must(err)
	}
}

func (s *state) store(batch *pebble.Batch, f *messages.Fragment) {
	s.changeCells(batch, f)
	if f.Number == 0 { // a snapshot's cell
		return
	}
	at := position{f.Epoch, f.Number}
	if f.Keyed {
		at, f = keyedHead, &messages.Fragment{Shard: f.Shard, Epoch: f.Epoch, Number: f.Number, Keyed: true}
	} else if earlier, has := s.stored[f.Shard]; has {
		s.stored[f.Shard] = extent{earlier.first, at}
	} else {
		s.stored[f.Shard] = extent{at, at}
	}
	key := at.key(f.Shard)
	op := batch.SetDeferred(len(key), f.SizeVT())
	copy(op.Key, key)
	_, _ = f.MarshalToSizedBufferVT(op.Value)
	must(op.Finish())
}

// forgetSeized drops what a volatile shard left at its last handover, which is stale once its owner has died.
func (s *state) forgetSeized(batch *pebble.Batch, next *messages.Table) {
	for _, t := range next.Types {
		wasVolatile := s.shards[t.ID()].GetSignature().GetVolatile()
		for id, shard := range t.All() {
			if _, stored := s.heads[id]; stored && wasVolatile && shard.Epoch != s.shards.Shard(id).GetEpoch() {
				delete(s.heads, id)
				s.free(batch, id, lastPosition)
			}
		}
	}
}

func (s *state) load(shard uint64, each func(*messages.Fragment)) error {
	return s.reading(func(db *pebble.DB) error {
		s.changing.Lock()
		s.spill()
		s.changing.Unlock()
		return scan(db, &pebble.IterOptions{LowerBound: position{}.key(shard), UpperBound: lastPosition.key(shard)}, func(f *messages.Fragment) error {
			each(f)
			return nil
		})
	})
}

// scan gives a cell as a fragment of its own, without a position.
func scan(store pebble.Reader, bounds *pebble.IterOptions, each func(*messages.Fragment) error) error {
	entries, err := store.NewIter(bounds)
	if err != nil {
		return err
	}
	for entries.First(); entries.Valid() && err == nil; entries.Next() {
		f := &messages.Fragment{}
		if key, value := entries.Key(), bytes.Clone(entries.Value()); len(key) > positionBytes {
			f.Shard, f.Cells = binary.BigEndian.Uint64(key), []*messages.Cell{{Key: bytes.Clone(key[positionBytes:]), Value: value}}
		} else {
			err = f.UnmarshalVTUnsafe(value)
		}
		if err == nil {
			err = each(f)
		}
	}
	return errors.Join(err, entries.Close())
}
