// Package shelf keeps spans of numbered payloads in a shard's cells, with only
// an index of them in memory. It makes the cells and reads them back; its owner commits them.
package shelf

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/messages"
)

// Store is a shard's cells, as a *journal.Tenure has them.
type Store interface {
	Get(key []byte) ([]byte, error)
	Scan(prefix []byte, each func(key, value []byte) error) error
}

// The last byte of a shelf's prefix. These are part of the stored format.
const (
	labelKey = 'l'
	pieceKey = 'p'
)

// Shelf holds spans that overlap none before or after them. Any of their numbers can be removed.
type Shelf struct {
	prefix []byte
	boxes  []*Box // in order
	empty  int    // of those
	count  int64
	bytes  int64
	dirty  []*Box
}

// Box is one span. Its payloads are written once, and deleted when none of its numbers is kept.
type Box struct {
	*messages.Shelved
	// Span is nil once the box has committed and its owner has called Forget.
	Span      *messages.Span
	Committed bool

	written, dirty bool
}

// Changes is what a shelf has to write. Payloads come first, so that no label names what is missing.
type Changes struct {
	Bulk, Atomic []*messages.Cell
}

// Put is the cell that stores a message.
func Put(key []byte, m messages.Message) *messages.Cell {
	value := make([]byte, m.SizeVT())
	_, _ = m.MarshalToSizedBufferVT(value) // it cannot fail with the right size
	return &messages.Cell{Key: key, Value: value}
}

// Key appends a kind and numbers to a prefix, so that keys sort as the numbers do.
func Key(prefix []byte, kind byte, numbers ...int64) []byte {
	key := append(append(make([]byte, 0, len(prefix)+1+8*len(numbers)), prefix...), kind)
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, uint64(number))
	}
	return key
}

// New makes an empty shelf whose keys start with prefix.
func New(prefix []byte) *Shelf { return &Shelf{prefix: prefix} }

// Load fills an empty shelf's index.
func (s *Shelf) Load(store Store) error {
	return store.Scan(Key(s.prefix, labelKey), func(_, value []byte) error {
		b := &Box{Shelved: &messages.Shelved{}, Committed: true, written: true}
		if err := b.UnmarshalVTUnsafe(value); err != nil {
			return err
		}
		if !s.fitsNext(b) {
			return fmt.Errorf("%w: the label of the stored payloads from number %d", messages.ErrMalformed, b.All.GetFirst())
		}
		for _, kept := range b.Kept {
			s.count += kept.Count
		}
		s.boxes, s.bytes = append(s.boxes, b), s.bytes+b.Weight()
		return nil
	})
}

// fitsNext reports whether a label is one that Flush could have written after the last.
func (s *Shelf) fitsNext(b *Box) bool {
	if b.All == nil || len(b.Kept) == 0 || b.Size < 0 || b.Size > messages.MaxFrame {
		return false
	}
	from := b.All.First
	if last := len(s.boxes) - 1; from < 0 || (last >= 0 && from < s.boxes[last].All.End()) {
		return false
	}
	for _, kept := range b.Kept {
		if kept.First < from || kept.End() <= kept.First {
			return false
		}
		from = kept.End()
	}
	return from <= b.All.End()
}

// Count is how many numbers are kept.
func (s *Shelf) Count() int64 { return s.count }

// Add shelves a span. Node is stored with it.
func (s *Shelf) Add(span *messages.Span, node string) *Box {
	b := &Box{Span: span, Shelved: &messages.Shelved{
		All: span.Range(), Kept: []*messages.Range{span.Range()}, Version: span.Version, Size: int64(span.SizeVT()), Node: node,
	}}
	s.boxes = slices.Insert(s.boxes, s.search(span.First), b)
	s.count, s.bytes = s.count+span.Count, s.bytes+b.Weight()
	s.touch(b)
	return b
}

// Remove takes out those of the numbers that are kept, and returns how many that were.
func (s *Shelf) Remove(numbers *messages.Range) (removed int64) {
	for at := s.search(numbers.First); at < len(s.boxes) && s.boxes[at].All.First < numbers.End(); at++ {
		b := s.boxes[at]
		if cut := b.remove(numbers); cut > 0 {
			removed += cut
			s.touch(b)
			if len(b.Kept) == 0 {
				s.empty, s.bytes = s.empty+1, s.bytes-b.Weight()
			}
		}
	}
	s.count -= removed
	for ; len(s.boxes) > 0 && len(s.boxes[0].Kept) == 0; s.empty-- {
		s.boxes[0], s.boxes = nil, s.boxes[1:]
	}
	if s.empty > len(s.boxes)/2 {
		s.boxes, s.empty = slices.DeleteFunc(s.boxes, func(b *Box) bool { return len(b.Kept) == 0 }), 0
	}
	return removed
}

// remove leaves the ranges themselves unchanged, since a reader may have them.
func (b *Box) remove(numbers *messages.Range) (removed int64) {
	from := sort.Search(len(b.Kept), func(i int) bool { return b.Kept[i].End() > numbers.First })
	to := from
	var rest []*messages.Range
	for ; numbers.Count > 0 && to < len(b.Kept) && b.Kept[to].First < numbers.End(); to++ {
		kept := b.Kept[to]
		first, end := max(kept.First, numbers.First), min(kept.End(), numbers.End())
		removed += end - first
		if kept.First < first {
			rest = append(rest, &messages.Range{First: kept.First, Count: first - kept.First})
		}
		if end < kept.End() {
			rest = append(rest, &messages.Range{First: end, Count: kept.End() - end})
		}
	}
	b.Kept = slices.Replace(b.Kept, from, to, rest...)
	return removed
}

// search finds the first box that ends after a number.
func (s *Shelf) search(number int64) int {
	return sort.Search(len(s.boxes), func(i int) bool { return s.boxes[i].All.End() > number })
}

// From yields the boxes that keep any number from first on. The shelf must not change meanwhile.
func (s *Shelf) From(first int64) iter.Seq[*Box] {
	return func(yield func(*Box) bool) {
		for _, b := range s.boxes[s.search(first):] {
			if len(b.Kept) > 0 && b.Kept[len(b.Kept)-1].End() > first && !yield(b) {
				return
			}
		}
	}
}

// Front is the box with the lowest number, or nil.
func (s *Shelf) Front() *Box {
	if len(s.boxes) == 0 {
		return nil
	}
	return s.boxes[0]
}

func (s *Shelf) touch(b *Box) {
	if !b.dirty {
		b.dirty, s.dirty = true, append(s.dirty, b)
	}
}

// Flush adds what has changed, and returns the boxes that are new. Their owner marks them Committed.
func (s *Shelf) Flush(changes *Changes) (added []*Box) {
	for _, b := range s.dirty {
		b.dirty = false
		label := Key(s.prefix, labelKey, b.All.First)
		switch {
		case len(b.Kept) == 0 && b.written:
			changes.Atomic = append(changes.Atomic, &messages.Cell{Key: label, Change: messages.Cell_DELETE})
			for piece := range b.pieces() {
				changes.Atomic = append(changes.Atomic, &messages.Cell{Key: Key(s.prefix, pieceKey, b.All.First, piece), Change: messages.Cell_DELETE})
			}
		case len(b.Kept) == 0:
		case b.written || b.Bare:
			changes.Atomic, b.written = append(changes.Atomic, Put(label, b.Shelved)), true
		default:
			encoded := Put(nil, b.Span).Value
			for piece := range b.pieces() {
				value := encoded[piece*journal.CellBytes : min((piece+1)*journal.CellBytes, b.Size)]
				changes.Bulk = append(changes.Bulk, &messages.Cell{Key: Key(s.prefix, pieceKey, b.All.First, piece), Value: value})
			}
			changes.Atomic = append(changes.Atomic, Put(label, b.Shelved))
			b.written, added = true, append(added, b)
		}
	}
	clear(s.dirty)
	s.dirty = s.dirty[:0]
	return added
}

func (b *Box) pieces() int64 {
	if b.Bare {
		return 0
	}
	return (b.Size-1)/journal.CellBytes + 1
}

// Forget lets go of a committed box's payloads, which Read can bring back.
func (b *Box) Forget() { b.Span = nil }

// Contents cuts what is kept, from a number on, out of the box's span.
func (b *Box) Contents(span *messages.Span, from int64) (kept []*messages.Span) {
	for _, numbers := range b.Kept {
		if first := max(numbers.First, from); span != nil && first < numbers.End() {
			_, span = span.Cut(first)
			var part *messages.Span
			part, span = span.Cut(numbers.End())
			kept = append(kept, part)
		}
	}
	return kept
}
