package shelf

import (
	"fmt"

	"github.com/actorgrid/actorgrid/messages"
)

// Read gets the spans of some boxes. If they are all in memory it calls then at
// once. Otherwise it reads on another goroutine, and has later call then.
// A box that has been deleted meanwhile has a nil span.
func (s *Shelf) Read(store Store, boxes []*Box, later func(func()), then func([]*messages.Span, error)) {
	spans, missing := make([]*messages.Span, len(boxes)), false
	for i, b := range boxes {
		spans[i], missing = b.Span, missing || b.Span == nil
	}
	if !missing {
		then(spans, nil)
		return
	}
	go func() {
		var err error
		for i := 0; i < len(boxes) && err == nil; i++ {
			if spans[i] == nil {
				spans[i], err = s.read(store, boxes[i])
			}
		}
		later(func() {
			for i, b := range boxes {
				if err == nil && spans[i] == nil && len(b.Kept) > 0 {
					err = fmt.Errorf("the journal lacks the stored payloads from number %d", b.All.First)
				}
			}
			then(spans, err)
		})
	}()
}

// read uses only what never changes of a box.
func (s *Shelf) read(store Store, b *Box) (*messages.Span, error) {
	var encoded []byte
	for piece := range b.pieces() {
		value, err := store.Get(Key(s.prefix, pieceKey, b.All.First, piece))
		if value == nil {
			return nil, err
		}
		if piece == 0 {
			encoded = value
		} else {
			encoded = append(encoded, value...)
		}
	}
	span := &messages.Span{}
	return span, span.UnmarshalVTUnsafe(encoded)
}
