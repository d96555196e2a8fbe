// Package raftlog keeps Raft's entries and votes in files. It writes each entry once,
// and tells a tail that a crash has torn from damage to what was synced.
package raftlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
)

// segmentBytes is the size after which a new file begins. Space is freed by whole files.
const segmentBytes = 8 << 20

// ErrDamaged says that something which was synced is no longer there.
var ErrDamaged = errors.New("the journal is damaged")

// Log is consecutive entries. It is safe for concurrent use.
type Log struct {
	*Marks
	dir string

	// A change takes both locks, but mu only for a moment, so that reads never wait for a sync.
	writing  sync.Mutex
	mu       sync.RWMutex
	segments []*segment
	first    uint64 // earlier entries are deleted, though a file may still have them
}

// Open makes dir if need be.
func Open(dir string) (*Log, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	found, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	marks, err := openMarks(filepath.Join(dir, marksName), len(found) > 0)
	if err != nil {
		return nil, err
	}
	l := &Log{Marks: marks, dir: dir}
	l.first, _ = marks.GetUint64([]byte(firstKey))
	// A process that was killed may have left entries that are readable, but not synced.
	if err := errors.Join(l.load(found), l.Sync(), syncDir(dir), syncDir(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func listSegments(dir string) (found []*segment, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		s := &segment{path: filepath.Join(dir, file.Name())}
		if _, err := fmt.Sscanf(file.Name(), segmentName, &s.first, &s.salt); err == nil && filepath.Ext(s.path) == ".log" {
			found = append(found, s)
		}
	}
	return found, err
}

func (l *Log) load(found []*segment) error {
	for i, s := range found {
		if i+1 < len(found) && found[i+1].first <= l.first { // a crash came before its removal
			if err := os.Remove(s.path); err != nil {
				return err
			}
			continue
		}
		if last := l.last(); last != nil && last.next() != s.first {
			return last.damaged(last.next())
		}
		if err := s.open(); err != nil {
			return err
		}
		l.segments = append(l.segments, s)
		if err := s.scan(); err != nil {
			return err
		}
	}
	switch newest, _ := l.GetUint64([]byte(newestKey)); {
	case newest > l.newest():
		return fmt.Errorf("%w: %s lacks the file of entry %d", ErrDamaged, l.dir, newest)
	case newest < l.newest(): // a crash came between the file and its mark
		if err := syncDir(l.dir); err != nil {
			return err
		}
		return l.SetUint64([]byte(newestKey), l.newest())
	}
	return nil
}

// newest is the first index of the last segment, or 0.
func (l *Log) newest() uint64 {
	if s := l.last(); s != nil {
		return s.first
	}
	return 0
}

// Close syncs nothing.
func (l *Log) Close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	err := l.file.Close()
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

func (l *Log) last() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// Extent gives the indexes of the first and the last entry, or zeros if there are none.
func (l *Log) Extent() (first, last uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.segments) == 0 {
		return 0, 0
	}
	first, last = max(l.first, l.segments[0].first), l.last().next()-1
	if first > last {
		return 0, 0
	}
	return first, last
}

// Deleted is the index up to which the head of the log is gone, even if nothing is left.
func (l *Log) Deleted() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.segments) > 0 {
		return max(l.first, l.segments[0].first) - 1
	}
	return max(l.first, 1) - 1
}

// GetLog reads an entry.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range slices.Backward(l.segments) {
		if max(l.first, s.first) <= index && index < s.next() {
			return s.read(index, entry)
		}
	}
	return raft.ErrLogNotFound
}

// Append writes entries that follow the last, or any if the log is empty. Sync must come before the next Append.
func (l *Log) Append(entries []*raft.Log) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	s, err := l.segmentFor(entries[0].Index)
	if err != nil {
		return err
	}
	ends, err := s.write(entries)
	l.mu.Lock()
	defer l.mu.Unlock()
	s.ends = append(s.ends, ends...)
	return err
}

func (l *Log) segmentFor(index uint64) (*segment, error) {
	s := l.last()
	switch _, last := l.Extent(); {
	case index < l.first, last != 0 && index != last+1:
		return nil, fmt.Errorf("entry %d does not follow the log, which ends at %d", index, max(last, l.first-1))
	case s == nil || s.next() != index:
		dead, err := l.behead(index)
		if err := errors.Join(err, remove(dead)); err != nil {
			return nil, err
		}
	default:
		if err := s.tidy(); err != nil || s.offset(index) < segmentBytes {
			return s, err
		}
	}
	s, err := newSegment(l.dir, index)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	l.segments = append(l.segments, s)
	l.mu.Unlock()
	return s, l.SetUint64([]byte(newestKey), index)
}

// Sync makes the last Append durable.
func (l *Log) Sync() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if s := l.last(); s != nil {
		return s.file.SyncData()
	}
	return nil
}

// DeleteBefore deletes the head of the log.
func (l *Log) DeleteBefore(index uint64) error {
	l.writing.Lock()
	dead, err := l.behead(index)
	l.writing.Unlock()
	return errors.Join(err, remove(dead)) // which takes a while, and need not hold up Append
}

// behead returns the segments that are left without entries.
func (l *Log) behead(first uint64) (dead []*segment, err error) {
	if s := l.last(); s != nil && s.next() <= max(first, l.first) {
		if err := l.SetUint64([]byte(newestKey), 0); err != nil {
			return nil, err
		}
	}
	if first > l.first {
		if err := l.SetUint64([]byte(firstKey), first); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.first = max(l.first, first)
	for len(l.segments) > 0 && l.segments[0].next() <= l.first {
		dead, l.segments = append(dead, l.segments[0]), l.segments[1:]
	}
	return dead, nil
}

// DeleteFrom deletes the tail of the log. Some of it may come back after a crash, unless an Append has followed.
func (l *Log) DeleteFrom(index uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := l.last(); s != nil && s.next() > index; s = l.last() {
		if s.first <= index {
			s.ends, s.untidy = s.ends[:index-s.first], true
			break
		}
		// One at a time, so that a crash leaves no gap.
		l.segments = l.segments[:len(l.segments)-1]
		if err := l.SetUint64([]byte(newestKey), l.newest()); err != nil {
			return err
		}
		if err := errors.Join(s.remove(), syncDir(l.dir)); err != nil {
			return err
		}
	}
	return nil
}

func remove(segments []*segment) (err error) {
	for _, s := range segments {
		err = errors.Join(err, s.remove())
	}
	return err
}

func syncDir(path string) error {
	dir, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
