package journal

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// The log is compacted once it outgrows both these and twice the last snapshot.
	compactBytes   = 32 << 20
	compactEntries = 20_000
	// trailingBytes stay in the log, so that a replica that is a little behind needs no snapshot.
	trailingBytes = 8 << 20
)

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
		if err := errors.Join(j.raft.ReloadConfig(settings), j.raft.Snapshot().Error(), j.log.reclaim(j.ctx)); err != nil {
			j.config.Log.Debug("the log is not compacted yet", "error", err)
			return
		}
		j.state.loggedBytes.Add(-bytes)
		j.state.loggedEntries.Add(-entries)
	})
}
