package messages

import "fmt"

// Size is the number of bytes that the data stands for.
func (d *Data) Size() int64 {
	return int64(len(d.GetInline())) + d.GetBlob().GetSize()
}

// History is a session's update log. Its live updates lead from the initial
// data to the current version; later ones wait, in a pinned session, for
// earlier tasks. The zero value is at version 0.
type History struct {
	updates []*Update // the live ones, then the waiting ones
	live    int
	bytes   int64
}

// Version is that of the last live update.
func (h *History) Version() uint64 {
	if h.live == 0 {
		return 0
	}
	return h.updates[h.live-1].Version
}

// Latest is the version of the last update, live or waiting.
func (h *History) Latest() uint64 {
	if len(h.updates) == 0 {
		return 0
	}
	return h.updates[len(h.updates)-1].Version
}

// All lists the live and the waiting updates.
func (h *History) All() []*Update { return h.updates }

// Live lists the updates that lead to Version.
func (h *History) Live() []*Update { return h.updates[:h.live] }

// Bytes is the size of all updates held.
func (h *History) Bytes() int64 { return h.bytes }

// Add logs an update, which waits until Advance. Only a replacement may skip
// versions, since it makes the skipped ones void.
func (h *History) Add(update *Update) error {
	latest := h.Latest()
	if update.Version <= latest || (update.Version > latest+1 && !update.Replace) {
		return fmt.Errorf("%w: update %d follows %d", ErrMalformed, update.Version, latest)
	}
	h.updates = append(h.updates, update)
	h.bytes += update.Data.Size()
	return nil
}

// Advance makes the updates up to version live. It returns those that became
// live, and those that a replacement has freed.
func (h *History) Advance(version uint64) (live, freed []*Update) {
	from, start := h.live, 0
	for ; h.live < len(h.updates) && h.updates[h.live].Version <= version; h.live++ {
		if h.updates[h.live].Replace {
			start = h.live
		}
	}
	live = h.updates[max(from, start):h.live]
	if start > 0 {
		freed = h.updates[:start]
		for _, update := range freed {
			h.bytes -= update.Data.Size()
		}
		// A fresh array, or the old one would keep the freed updates alive.
		h.updates = append([]*Update(nil), h.updates[start:]...)
		h.live -= start
	}
	return live, freed
}

// Since tells an instance at version how to reach Version: whether to go back
// to the initial data first, and which updates to apply.
func (h *History) Since(version uint64) (updates []*Update, rewind bool) {
	live := h.Live()
	switch {
	case version == h.Version():
		return nil, false
	case version > h.Version() || version < live[0].Version:
		return live, version > 0
	default:
		return live[version-live[0].Version+1:], false
	}
}
