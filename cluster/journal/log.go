package journal

import (
	"errors"
	"fmt"
	stdlog "log"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/metadb"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	segmentBytes = 4 << 20
	// reserve is the disk space that records leave free. Neither the log nor the
	// state store can go on after a failed write, and elections and reads must.
	reserve = 32 << 20

	// The log is compacted once it outgrows both these and twice the last snapshot.
	compactBytes   = 32 << 20
	compactEntries = 20_000
	// trailingBytes stay in the log, so that a replica that is a little behind needs no snapshot.
	trailingBytes = 8 << 20
)

// A dependency of raft-wal redirects the standard logger when it is loaded. Users' programs must not notice.
func init() {
	stdlog.SetOutput(os.Stderr)
	stdlog.SetFlags(stdlog.LstdFlags)
}

// logStore is raft-wal with a guard against a full disk.
type logStore struct {
	*wal.WAL
	meta   *metadb.BoltMetaDB
	dir    string
	log    hclog.Logger
	broken atomic.Pointer[error]
}

func openLog(dir string, log hclog.Logger) (*logStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	meta := &metadb.BoltMetaDB{}
	opened, err := wal.Open(dir, wal.WithSegmentSize(segmentBytes), wal.WithLogger(log), wal.WithMetaStore(meta))
	if err != nil {
		return nil, errors.Join(err, meta.Close())
	}
	return &logStore{WAL: opened, meta: meta, dir: dir, log: log}, nil
}

// Close also closes the meta store, which raft-wal leaves open and locked.
func (s *logStore) Close() error { return errors.Join(s.WAL.Close(), s.meta.Close()) }

// room says why the log cannot be written, or the disk has less than that many bytes free.
func (s *logStore) room(bytes int64) error {
	if broken := s.broken.Load(); broken != nil {
		return *broken
	}
	usage, err := vfs.Default.GetDiskUsage(s.dir)
	if err == nil && int64(usage.AvailBytes) < bytes {
		return messages.Errorf(messages.ErrLimit, "the disk is full: %s has %s free, and the journal keeps %s in reserve",
			s.dir, humanize.IBytes(usage.AvailBytes), humanize.IBytes(reserve))
	}
	return nil
}

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	// Less than the reserve, so that reads and elections go on after records are refused.
	size := int64(reserve / 2)
	for _, entry := range entries {
		size += int64(len(entry.Data))
	}
	if err := s.room(size); err != nil {
		return err
	}
	err := s.WAL.StoreLogs(entries)
	if _, failed := errors.AsType[syscall.Errno](err); failed {
		// raft-wal keeps the failed entries in its buffer, and would write them out with the next.
		err = fmt.Errorf("the journal's log cannot be written until the node is restarted: %w", err)
		s.broken.Store(&err)
		s.log.Error(err.Error())
	}
	return err
}

func openSnapshots(dir string, log hclog.Logger) (raft.SnapshotStore, error) {
	// Raft leaves behind a snapshot that a crash has cut short.
	drafts, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*.tmp"))
	for _, draft := range drafts {
		if err := os.RemoveAll(draft); err != nil {
			return nil, err
		}
	}
	return raft.NewFileSnapshotStoreWithLogger(dir, 1, log)
}

// compact takes snapshots in proportion to what is written, so that their cost per record is bounded.
func (j *Journal) compact() {
	j.every(200*time.Millisecond, nil, func() {
		bytes, entries, last := j.state.loggedBytes.Load(), j.state.loggedEntries.Load(), j.state.snapshotBytes.Load()
		if max(bytes, entries*(compactBytes/compactEntries)) < max(compactBytes, 2*last) || j.log.room(last+bytes+reserve) != nil {
			return
		}
		settings := j.raft.ReloadableConfig()
		settings.TrailingLogs = uint64(min(entries*trailingBytes/max(bytes, 1), compactEntries/4)) + 1
		if err := errors.Join(j.raft.ReloadConfig(settings), j.raft.Snapshot().Error()); err != nil {
			j.config.Log.Debug("no snapshot was taken", "error", err)
			return
		}
		j.state.loggedBytes.Add(-bytes)
		j.state.loggedEntries.Add(-entries)
	})
}
