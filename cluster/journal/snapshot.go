package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/messages"
)

// snapshot is written as frames: the table, then every fragment.
type snapshot struct {
	state *state
	table *messages.Table
	view  *pebble.Snapshot
}

func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	return s.freeze(), nil
}

func (s *state) freeze() *snapshot {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.spill()
	return &snapshot{s, s.table.Load().table, s.db.NewSnapshot()}
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	size, err := s.writeTo(sink)
	if err == nil {
		s.state.snapshotBytes.Store(size)
	}
	return err
}

func (s *snapshot) writeTo(w io.Writer) (size int64, err error) {
	var frame []byte
	write := func(m messages.Message) error {
		frame = messages.Frame{Body: m}.Append(frame[:0])
		size += int64(len(frame))
		_, err := w.Write(frame)
		return err
	}
	err = errors.Join(write(s.table), scan(s.view, nil, func(f *messages.Fragment) error { return write(f) }))
	return size, err
}

// copyTo writes a snapshot from outside Raft's goroutine.
func (s *state) copyTo(w io.Writer) error {
	return s.reading(func(*pebble.DB) error {
		taken := s.freeze()
		defer taken.Release()
		_, err := taken.writeTo(w)
		return err
	})
}

func (s *snapshot) Release() { _ = s.view.Close() }

// checkTable refuses a table that would stop every replica which applied it.
func checkTable(table *messages.Table) error {
	for _, t := range table.GetTypes() {
		if t.Signature == nil || len(t.Shards) == 0 || (t.Signature.Native && len(t.Shards) != messages.KeyShards) {
			return fmt.Errorf("%w: type %.100q of the shard table has no signature, or %d shards", messages.ErrMalformed, t.Signature.GetName(), len(t.Shards))
		}
	}
	return nil
}

// checkStored refuses a frame of a snapshot or a backup that the state could not take.
func checkStored(body messages.Message) error {
	switch m := body.(type) {
	case *messages.Table:
		return checkTable(m)
	case *messages.Fragment:
		if m.Shard&messages.Transient != 0 {
			return fmt.Errorf("%w: no shard has the ID %x", messages.ErrMalformed, m.Shard)
		}
	}
	return nil
}

func (s *state) Restore(source io.ReadCloser) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.heads)
	clear(s.stored)
	clear(s.recent.byShard)
	if err := s.db.DeleteRange(position{}.key(0), lastPosition.key(math.MaxUint64), pebble.NoSync); err != nil {
		return err
	}
	table, size := &messages.Table{}, int64(0)
	for reader := bufio.NewReader(source); ; {
		frame, err := messages.ReadFrame(reader, messages.MaxFrame)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = checkStored(frame.Body)
		}
		if err != nil {
			return err
		}
		size += int64(frame.Body.SizeVT())
		switch m := frame.Body.(type) {
		case *messages.Table:
			table = m
		case *messages.Fragment:
			batch := s.db.NewBatch()
			s.store(batch, m)
			if m.Number > 0 {
				s.heads[m.Shard] = position{m.Epoch, m.Number}
			}
			must(errors.Join(batch.Commit(pebble.NoSync), batch.Close()))
		}
	}
	s.snapshotBytes.Store(size)
	s.loggedBytes.Store(0)
	s.loggedEntries.Store(0)
	s.publish(table)
	return nil
}
