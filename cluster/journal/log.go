package journal

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/journal/raftlog"
	"github.com/actorgrid/actorgrid/messages"
)

// reserve is the disk space that records leave free. The state cannot go on
// after a failed write, and elections and reads must.
const reserve = 64 << 20

// logName is the log's folder in the journal's.
const logName = "entries"

// logStore is the log as Raft uses it, with a guard against a full disk.
type logStore struct {
	*raftlog.Log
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

func openLog(dir string) (*logStore, error) {
	log, err := raftlog.Open(dir)
	if err != nil {
		return nil, err
	}
	return &logStore{Log: log, dir: dir}, nil
}

func (s *logStore) Close() error {
	s.tail.await(math.MaxUint64)
	return s.Log.Close()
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

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	// Less than the reserve, so that reads and elections go on after records are refused.
	size := int64(reserve / 2)
	for _, entry := range entries {
		size += int64(len(entry.Data))
	}
	// A leader acts on a change of members even if that is refused.
	ofMembers := len(entries) == 1 && entries[0].Type == raft.LogConfiguration
	replacesTail := s.truncated.Swap(false)
	if err := s.room(size); !replacesTail && !ofMembers && err != nil {
		return err
	}
	s.tail.await(math.MaxUint64)
	if err := s.append(entries); err != nil {
		if replacesTail || ofMembers {
			must(err)
		}
		return err
	}
	// Raft itself acts on entries of other types, without the state machine.
	if s.leads == nil || !s.leads() || slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		s.sync()
	} else {
		s.tail.begin(entries[0].Index, s.sync)
	}
	return nil
}

func (s *logStore) append(entries []*raft.Log) error {
	// Raft goes on though it could not delete what a leader's snapshot has replaced.
	if _, last := s.Extent(); last > 0 && last+1 < entries[0].Index {
		if err := s.DeleteBefore(s.covered.Load() + 1); err != nil {
			return err
		}
	}
	return s.Append(entries)
}

// sync has no second try, since that may succeed without what the first has lost.
func (s *logStore) sync() { must(s.Sync()) }

func (s *logStore) FirstIndex() (uint64, error) {
	first, _ := s.Extent()
	return first, nil
}

func (s *logStore) LastIndex() (uint64, error) {
	_, last := s.Extent()
	return last, nil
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
		return s.DeleteBefore(min(last, covered) + 1)
	}
	if err := s.room(reserve / 2); err != nil {
		return err
	}
	s.truncated.Store(true)
	s.tail.await(math.MaxUint64)
	must(s.DeleteFrom(first))
	return nil
}

// IsMonotonic has Raft clear the log when it installs a snapshot, so that the log never has a gap.
func (s *logStore) IsMonotonic() bool { return true }
