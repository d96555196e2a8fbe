package shelf

import (
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// boxOverhead is about what a box costs beside its payloads, so that a limit on bytes bounds the index too.
const boxOverhead = 512

// Bytes is the size of the boxes that keep any number.
func (s *Shelf) Bytes() int64 { return s.bytes }

// Weight is what the box counts for in Bytes.
func (b *Box) Weight() int64 { return b.Size + boxOverhead }

// Refer shelves a label for what a box of another shelf keeps, without its payloads.
func (s *Shelf) Refer(other *Box) *Box {
	b := &Box{Shelved: &messages.Shelved{
		All: other.All, Kept: slices.Clone(other.Kept), Version: other.Version, Size: other.Size, Expires: other.Expires, Bare: true,
	}}
	s.boxes = slices.Insert(s.boxes, s.search(b.All.First), b)
	for _, kept := range b.Kept {
		s.count += kept.Count
	}
	s.bytes += b.Weight()
	s.touch(b)
	return b
}

// Find returns the box that a number came in, if that keeps any, or else nil.
func (s *Shelf) Find(number int64) *Box {
	if at := s.search(number); at < len(s.boxes) && s.boxes[at].All.First <= number && len(s.boxes[at].Kept) > 0 {
		return s.boxes[at]
	}
	return nil
}

// Keeps reports whether a number is on the shelf.
func (s *Shelf) Keeps(number int64) bool {
	b := s.Find(number)
	return b != nil && slices.ContainsFunc(b.Kept, func(kept *messages.Range) bool { return kept.First <= number && number < kept.End() })
}
