package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/messages"
)

// reserve is the disk space that records leave free. A store cannot go on
// after a failed write, and elections and reads must.
const reserve = 64 << 20

// The first byte of a key, and the bytes before an entry's data: its term and its type.
const (
	entryPrefix  = 'e'
	stablePrefix = 's'
	entryHeader  = 9
)

// logStore keeps Raft's log and votes, with a guard against a full disk.
type logStore struct {
	db  *pebble.DB
	dir string
	// truncated is set from the removal of a conflicting tail until its replacement is stored.
	// If that were refused, Raft would go on believing that it has the old tail.
	truncated atomic.Bool
	// covered is the last index of the latest snapshot.
	covered atomic.Uint64
	// leads is asked on Raft's goroutine. If it is nil, the log never has a tail.
	leads func() bool
	tail  tail
}

func openLog(dir string, log hclog.Logger) (*logStore, error) {
	db, err := pebble.Open(dir, storeOptions(log))
	if err != nil {
		return nil, err
	}
	return &logStore{db: db, dir: dir}, nil
}

func (s *logStore) Close() error {
	s.tail.await(math.MaxUint64)
	return s.db.Close()
}

// room says so if the disk has less than that many bytes free. It is no ErrLimit, since what waits for room may still take effect.
func (s *logStore) room(bytes int64) error {
	usage, err := vfs.Default.GetDiskUsage(s.dir)
	if err == nil && int64(usage.AvailBytes) < bytes {
		return messages.Errorf(messages.ErrNoQuorum, "the disk is full: %s has %s free, and the journal keeps %s in reserve",
			s.dir, humanize.IBytes(usage.AvailBytes), humanize.IBytes(reserve))
	}
	return nil
}

// roomForRecords is the one test of whether a disk counts as full.
func (s *logStore) roomForRecords() error { return s.room(reserve + entryBytes) }

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{entryPrefix}, index) }

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	// Less than the reserve, so that reads and elections go on after records are refused.
	size := int64(reserve / 2)
	for _, entry := range entries {
		size += int64(len(entry.Data))
	}
	// A leader acts on a change of members even if that is refused.
	ofMembers := len(entries) == 1 && entries[0].Type == raft.LogConfiguration
	if err := s.room(size); !s.truncated.Swap(false) && !ofMembers && err != nil {
		return err
	}
	batch := s.db.NewBatch()
	defer batch.Close()
	for _, entry := range entries {
		key := entryKey(entry.Index)
		op := batch.SetDeferred(len(key), entryHeader+len(entry.Data))
		copy(op.Key, key)
		binary.BigEndian.PutUint64(op.Value, entry.Term)
		op.Value[entryHeader-1] = byte(entry.Type)
		copy(op.Value[entryHeader:], entry.Data)
		if err := op.Finish(); err != nil {
			return err
		}
	}
	s.tail.await(math.MaxUint64)
	// Raft itself acts on entries of other types, without the state machine.
	if s.leads == nil || !s.leads() || slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		return batch.Commit(pebble.Sync)
	}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	s.tail.begin(entries[0].Index, func() { must(s.db.LogData(nil, pebble.Sync)) })
	return nil
}

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	value, err := s.read(entryKey(index))
	if err != nil {
		return err
	}
	if len(value) < entryHeader {
		return raft.ErrLogNotFound
	}
	*entry = raft.Log{Index: index, Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[entryHeader-1]), Data: value[entryHeader:]}
	return nil
}

// read returns nil for a key that is not there.
func (s *logStore) read(key []byte) ([]byte, error) {
	value, borrowed, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer borrowed.Close()
	return bytes.Clone(value), nil
}

func (s *logStore) FirstIndex() (uint64, error) { return s.end((*pebble.Iterator).First) }
func (s *logStore) LastIndex() (uint64, error)  { return s.end((*pebble.Iterator).Last) }

func (s *logStore) end(seek func(*pebble.Iterator) bool) (index uint64, err error) {
	entries, err := s.db.NewIter(&pebble.IterOptions{LowerBound: entryKey(0), UpperBound: entryKey(math.MaxUint64)})
	if err != nil {
		return 0, err
	}
	if seek(entries) {
		index = binary.BigEndian.Uint64(entries.Key()[1:])
	}
	return index, entries.Close()
}

func (s *logStore) cover(index uint64) {
	for old := s.covered.Load(); old < index && !s.covered.CompareAndSwap(old, index); {
		old = s.covered.Load()
	}
}

// DeleteRange removes either a head that a snapshot covers, or a tail that conflicts with the leader's.
func (s *logStore) DeleteRange(first, last uint64) error {
	if covered := s.covered.Load(); first <= covered {
		// After a leader's snapshot Raft deletes the whole log, yet goes on counting on the entries beyond it.
		last = min(last, covered)
	} else {
		if err := s.room(reserve / 2); err != nil {
			return err
		}
		s.truncated.Store(true)
	}
	return s.db.DeleteRange(entryKey(first), entryKey(last+1), pebble.Sync)
}

// reclaim frees the space of the deleted head. Pebble would not by itself, since the log's files never overlap.
func (s *logStore) reclaim(ctx context.Context) error {
	first, err := s.FirstIndex()
	if err != nil || first == 0 {
		return err
	}
	return s.db.Compact(ctx, entryKey(0), entryKey(first), false)
}

// IsMonotonic has Raft clear the log when it installs a snapshot, so that the log never has a gap.
func (s *logStore) IsMonotonic() bool { return true }

func (s *logStore) Set(key, value []byte) error {
	return s.db.Set(append([]byte{stablePrefix}, key...), value, pebble.Sync)
}

func (s *logStore) Get(key []byte) ([]byte, error) {
	return s.read(append([]byte{stablePrefix}, key...))
}

func (s *logStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

func (s *logStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if len(value) != 8 {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}
