package journal

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/actorgrid/actorgrid/messages"
)

// In the state, a shard's cells follow all its fragments. A keyed fragment
// leaves only its position, and always under one key, so that nothing piles up.
var keyedHead = position{}

const positionBytes = 24

func cellKey(shard uint64, key []byte) []byte { return append(lastPosition.key(shard), key...) }

// prefixEnd is the first key after all that start with prefix. A shard's ID never has its top bit, so there is one.
func prefixEnd(prefix []byte) []byte {
	last := len(prefix) - 1
	for prefix[last] == 0xff {
		last--
	}
	end := slices.Clone(prefix[:last+1])
	end[last]++
	return end
}

// cellBytes is about what an entry's cells take in a batch, which would copy them each time it grew.
func cellBytes(entry *messages.Entry) (size int) {
	const overhead = positionBytes + 16
	for _, f := range entry.Fragments {
		size += 2 * overhead // its position
		for _, cell := range f.Cells {
			size += overhead + len(cell.Key) + len(cell.Value)
		}
	}
	return size
}

func (s *state) changeCells(batch *pebble.Batch, f *messages.Fragment) {
	for _, cell := range f.Cells {
		if cell.Change != messages.Cell_PUT {
			s.deleted.Store(true)
		}
		switch key := cellKey(f.Shard, cell.Key); cell.Change {
		case messages.Cell_PUT:
			must(batch.Set(key, cell.Value, nil))
		case messages.Cell_DELETE:
			must(batch.Delete(key, nil))
		case messages.Cell_DELETE_PREFIX:
			s.deleteRange(batch, key, prefixEnd(key))
		}
	}
}

func (s *state) reading(read func(db *pebble.DB) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.db == nil {
		return messages.ErrClosed
	}
	return read(s.db)
}

// get returns nil for a key that is not there.
func (s *state) get(key []byte) (value []byte, err error) {
	err = s.reading(func(db *pebble.DB) error {
		found, closer, err := db.Get(key)
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		value = append([]byte{}, found...) // not nil, even if it is empty
		return closer.Close()
	})
	return value, err
}

// applied is the position of a shard's last keyed fragment.
func (s *state) applied(shard uint64) (position, error) {
	head := &messages.Fragment{}
	encoded, err := s.get(keyedHead.key(shard))
	if err == nil {
		err = head.UnmarshalVTUnsafe(encoded)
	}
	return position{head.Epoch, head.Number}, err
}

func (s *state) scanCells(shard uint64, prefix []byte, each func(key, value []byte) error) error {
	from := cellKey(shard, prefix)
	return s.reading(func(db *pebble.DB) error {
		return scan(db, &pebble.IterOptions{LowerBound: from, UpperBound: prefixEnd(from)}, func(f *messages.Fragment) error {
			return each(f.Cells[0].Key, f.Cells[0].Value)
		})
	})
}
