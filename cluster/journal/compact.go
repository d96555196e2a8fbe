package journal

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// The log is compacted once it outgrows both these and twice the last snapshot.
	compactBytes   = 32 << 20
	compactEntries = 20_000
	// trailingBytes stay in the log, so that a replica that is a little behind needs no snapshot.
	trailingBytes = 8 << 20
	// After weighing the state, the journal rests for this many times as long.
	weighingRest = 20
)

// compact takes snapshots in proportion to what is written, so that their cost per record is bounded.
// It also takes one when most of what is on disk has been deleted, since nothing more may be written for long.
func (j *Journal) compact() {
	var weighAt time.Time
	j.every(200*time.Millisecond, nil, func() {
		bytes, entries, last := j.state.loggedBytes.Load(), j.state.loggedEntries.Load(), j.state.snapshotBytes.Load()
		grown := max(bytes, entries*(compactBytes/compactEntries)) >= max(compactBytes, 2*last) && j.log.room(last+bytes+reserve) == nil
		shrunk := false
		if began := time.Now(); !grown && last > compactBytes && began.After(weighAt) && j.state.deleted.Swap(false) {
			shrunk = j.state.smallerThan(last/4) && j.log.room(last/4+reserve) == nil
			weighAt = time.Now().Add(max(time.Second, weighingRest*time.Since(began)))
		}
		if !grown && !shrunk {
			return
		}
		settings := j.raft.ReloadableConfig()
		settings.TrailingLogs = uint64(min(entries*trailingBytes/max(bytes, 1), compactEntries/4)) + 1
		if err := errors.Join(j.raft.ReloadConfig(settings), j.raft.Snapshot().Error()); err != nil {
			j.config.Log.Debug("the log is not compacted yet", "error", err)
			j.state.deleted.Store(true)
			return
		}
		j.state.loggedBytes.Add(-bytes)
		j.state.loggedEntries.Add(-entries)
		if j.state.snapshotBytes.Load() < last/4 && last > compactBytes {
			if err := j.state.reclaim(j.ctx); err != nil {
				j.config.Log.Debug("the state is not compacted", "error", err)
			}
		}
	})
}

// smallerThan reads no more than that many bytes to find out.
func (s *state) smallerThan(bytes int64) bool {
	err := s.reading(func(db *pebble.DB) error {
		entries, err := db.NewIter(nil)
		if err != nil {
			return err
		}
		for entries.First(); entries.Valid() && bytes > 0; entries.Next() {
			bytes -= int64(len(entries.Key()) + len(entries.Value()))
		}
		return entries.Close()
	})
	return err == nil && bytes > 0
}

// reclaim frees the disk of what has been deleted, which the store would put off until more is written.
func (s *state) reclaim(ctx context.Context) error {
	return s.reading(func(db *pebble.DB) error {
		return db.Compact(ctx, position{}.key(0), lastPosition.key(math.MaxUint64), false)
	})
}
