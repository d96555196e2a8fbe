package blobs

import (
	"context"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// Holdings is the blobs that one actor holds for one session, by the data that
// names them. It is not safe for concurrent use.
type Holdings struct {
	// OnSpoiled must be set before the first Hold. It is called on another goroutine, and the holder
	// must then start again: nothing more arrives for a spoiled blob until it is held anew.
	OnSpoiled func(cause error)

	store *Store
	held  map[*messages.Data]holding
}

type holding struct {
	*Blob
	unwatch func() bool
}

// Holdings starts an empty set.
func (s *Store) Holdings() *Holdings {
	return &Holdings{store: s, held: map[*messages.Data]holding{}}
}

// Hold returns data's blob, or nil for inline data.
func (h *Holdings) Hold(data *messages.Data) *Blob {
	if data.GetBlob() == nil {
		return nil
	}
	if _, held := h.held[data]; !held {
		b := h.store.Hold(data.Blob)
		h.held[data] = holding{b, context.AfterFunc(b.ctx, func() {
			if cause := b.Spoiled(); cause != nil {
				h.OnSpoiled(cause)
			}
		})}
	}
	return h.held[data].Blob
}

// Stored reports whether data, which is inline or held, can be read on this node.
func (h *Holdings) Stored(data *messages.Data) bool {
	return data.GetBlob() == nil || h.held[data].Complete()
}

// Release frees one blob now.
func (h *Holdings) Release(data *messages.Data) { h.release(data, 0) }

// ReleaseAll frees every blob once linger has passed.
func (h *Holdings) ReleaseAll(linger time.Duration) {
	for data := range h.held {
		h.release(data, linger)
	}
}

func (h *Holdings) release(data *messages.Data, linger time.Duration) {
	if b, held := h.held[data]; held {
		delete(h.held, data)
		b.unwatch()
		b.Release(linger)
	}
}
