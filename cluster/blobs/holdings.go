package blobs

import (
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// Holdings is the blobs that one actor holds for one session, by the data that
// names them. It is not safe for concurrent use.
type Holdings struct {
	store *Store
	held  map[*messages.Data]*Blob
}

// Holdings starts an empty set.
func (s *Store) Holdings() *Holdings {
	return &Holdings{store: s, held: map[*messages.Data]*Blob{}}
}

// Hold returns data's blob, or nil for inline data.
func (h *Holdings) Hold(data *messages.Data) *Blob {
	if data.GetBlob() == nil {
		return nil
	}
	if h.held[data] == nil {
		h.held[data] = h.store.Hold(data.Blob)
	}
	return h.held[data]
}

// Stored reports whether data, which is inline or held, can be read on this node.
func (h *Holdings) Stored(data *messages.Data) bool {
	return data.GetBlob() == nil || h.held[data].Complete()
}

// Release frees one blob now.
func (h *Holdings) Release(data *messages.Data) {
	if b := h.held[data]; b != nil {
		delete(h.held, data)
		b.Release(0)
	}
}

// ReleaseAll frees every blob once linger has passed.
func (h *Holdings) ReleaseAll(linger time.Duration) {
	for _, b := range h.held {
		b.Release(linger)
	}
	clear(h.held)
}
