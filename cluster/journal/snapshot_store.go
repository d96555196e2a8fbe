package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/journal/raftlog"
)

// snapshotStore keeps the latest snapshot, and tells the log how far that reaches.
type snapshotStore struct {
	raft.SnapshotStore
	log *logStore
}

func openSnapshotFiles(dir string, logger hclog.Logger) (raft.SnapshotStore, error) {
	// Raft leaves behind a snapshot that a crash has cut short.
	drafts, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*.tmp"))
	for _, draft := range drafts {
		if err := os.RemoveAll(draft); err != nil {
			return nil, err
		}
	}
	return raft.NewFileSnapshotStoreWithLogger(dir, 1, logger)
}

func openSnapshots(dir string, log *logStore, logger hclog.Logger) (raft.SnapshotStore, error) {
	files, err := openSnapshotFiles(dir, logger)
	if err != nil {
		return nil, err
	}
	taken, err := files.List()
	if err == nil {
		err = checkWhole(dir, log, taken)
	}
	if err == nil && len(taken) > 0 {
		err = dropSuperseded(log, taken[0])
	}
	return snapshotStore{files, log}, err
}

// checkWhole finds a snapshot that Raft would skip in silence, and a gap between the latest and the log.
func checkWhole(dir string, log *logStore, taken []*raft.SnapshotMeta) error {
	dir = filepath.Join(dir, "snapshots")
	covered := uint64(0)
	if len(taken) > 0 {
		covered = taken[0].Index
	} else if folders, _ := filepath.Glob(filepath.Join(dir, "*-*-*")); len(folders) > 0 {
		return fmt.Errorf("%w: the snapshot in %s cannot be read", raftlog.ErrDamaged, folders[0])
	}
	if deleted := log.Deleted(); deleted > covered {
		return fmt.Errorf("%w: entries %d to %d are neither in the log nor in %s", raftlog.ErrDamaged, covered+1, deleted, dir)
	}
	return nil
}

// dropSuperseded deletes the entries that a leader's snapshot has replaced, in case a crash came before Raft did so.
func dropSuperseded(log *logStore, latest *raft.SnapshotMeta) error {
	log.cover(latest.Index)
	var entry raft.Log
	err := log.GetLog(latest.Index, &entry)
	if errors.Is(err, raft.ErrLogNotFound) || (err == nil && entry.Term != latest.Term) {
		return log.DeleteRange(0, latest.Index)
	}
	return err
}

func (s snapshotStore) Create(
	version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, network raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, network)
	if err != nil {
		return nil, err
	}
	return &snapshotSink{SnapshotSink: sink, log: s.log, index: index}, nil
}

// snapshotSink fails before the disk does. After a failed write, Raft would leave the file and so the disk full.
type snapshotSink struct {
	raft.SnapshotSink
	log       *logStore
	index     uint64
	allowance int // bytes, until the disk is looked at again
}

func (s *snapshotSink) Write(p []byte) (int, error) {
	if s.allowance < len(p) {
		s.allowance = len(p) + entryBytes
		if err := s.log.room(reserve/2 + int64(s.allowance)); err != nil {
			return 0, err
		}
	}
	s.allowance -= len(p)
	return s.SnapshotSink.Write(p)
}

func (s *snapshotSink) Close() error {
	err := s.SnapshotSink.Close()
	if err == nil {
		s.log.cover(s.index)
	}
	return err
}
