package element

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A record larger than this goes into the log in pieces, and counts only once the last has.
	fragmentBytes = 512 << 10
	// A shard writes all of itself, and so frees its earlier records, when they
	// have outgrown both this and twice its size. That bounds the cost per byte.
	checkpointBytes = 32 << 10
)

// journaled is the part of a shard that writes its records.
type journaled struct {
	changes   messages.Record // since the last
	fragments uint64          // written in this epoch
	// Bytes written since the last full record, and the size of that.
	logged, size int
	mostPEs      int // since then
	// inVain is set if that was written because PEs had gone, and yet freed little.
	inVain bool
}

// The forms of a PE in a record. They are part of the stored format.
const (
	deletedState byte = iota
	wholeState
	patchedState
)

// appendState packs a PE: its key as a field and its form; then, unless it is deleted, the time since its last
// event (0 without a TTL) and its count of events as varints, and its state or a patch, if it has one, as a field.
func (s *shard) appendState(states []byte, e *entry, encoded, patch []byte) []byte {
	states = messages.AppendField(states, e.key)
	if e.state == nil {
		return append(states, deletedState)
	}
	form := wholeState
	if patch != nil {
		form, encoded = patchedState, patch
	}
	age := int64(0)
	if s.kind.TTL > 0 {
		age = s.lane.now.UnixNano() - e.last
	}
	states = binary.AppendUvarint(binary.AppendVarint(append(states, form), age), e.events)
	return messages.AppendField(states, encoded)
}

// encode returns nil for a deleted PE. Its result is valid until the next call.
func (s *shard) encode(e *entry) (encoded []byte, err error) {
	switch state := e.state.(type) {
	case nil:
		return nil, nil
	case *unreadable:
		return state.encoded, nil
	}
	defer recoverInto(&err)
	if encoded, err = s.kind.behavior.Encode(e.state, s.lane.bases.has(e)); err != nil {
		return nil, err
	}
	return encoded, messages.CheckPayload("a PE's state", len(encoded), s.lane.setup.PayloadLimit)
}

// write hands the changes to the journal as one record.
func (s *shard) write() {
	c := &s.changes
	if !s.volatile {
		c.Ticks = s.ticks
		s.mostPEs = max(s.mostPEs, len(s.entries))
		stored, grown := s.size+s.logged, s.logged+len(c.States) >= max(checkpointBytes, 2*s.size)
		// Deletions are small records, so the states that they end would otherwise stay stored until much else is written.
		shrunk := 4*len(s.entries) < s.mostPEs && stored >= checkpointBytes && !s.inVain
		if (grown || shrunk) && s.checkpoint() {
			s.inVain = !grown && 2*s.size > stored
		} else {
			s.logged += s.append(c)
		}
	}
	clear(c.Rows)
	clear(c.Outboxes)
	if cap(c.States) > 16<<10 { // every shard has one
		c.States = nil
	}
	c.States, c.Rows, c.Outboxes, c.Letters, c.Remembered = c.States[:0], c.Rows[:0], c.Outboxes[:0], nil, nil
}

func (s *shard) append(record *messages.Record) (size int) {
	record.Now = s.lane.now.UnixNano()
	data, _ := record.MarshalVT() // marshalling has no way to fail
	size = len(data)
	for first := true; first || len(data) > 0; first = false {
		piece := data[:min(len(data), fragmentBytes)]
		data = data[len(piece):]
		s.fragments++
		s.lane.fragments = append(s.lane.fragments, &messages.Fragment{Shard: s.id, Epoch: s.epoch, Number: s.fragments, Data: piece, More: len(data) > 0})
	}
	return size
}

func (s *shard) lastFragment() *messages.Fragment { return s.lane.fragments[len(s.lane.fragments)-1] }

// checkpoint writes the whole shard. It fails only for a state whose own marshalling has stopped working.
func (s *shard) checkpoint() bool {
	full := &messages.Record{
		Full: true, Sender: s.sender, Ticks: s.ticks, States: make([]byte, 0, s.size), Rows: slices.Collect(maps.Values(s.rows)),
		Letters: slices.Collect(maps.Values(s.letters)), Remembered: slices.Collect(maps.Values(s.remembered)),
	}
	if s.kind.behavior == nil {
		full.States = s.feed.pack()
	}
	for _, e := range s.entries {
		encoded, err := s.encode(e)
		if err != nil && encoded == nil {
			s.lane.bases.forgetAll(s)
			return false
		}
		if s.lane.bases.has(e) {
			s.lane.bases.replace(e, encoded, 0)
		}
		full.States = s.appendState(full.States, e, encoded, nil)
	}
	for to, o := range s.outboxes {
		full.Outboxes = append(full.Outboxes, &messages.Record_Outbox{Shard: to, Acked: o.Acked, Parts: o.Parts})
	}
	first := s.fragments + 1
	s.size, s.logged, s.mostPEs = s.append(full), 0, len(s.entries)
	s.lastFragment().KeepFrom = first
	return true
}

// handOver writes the shard's last record. A volatile shard's state travels in it.
func (s *shard) handOver() {
	if s.handedOver {
		return
	}
	if !s.volatile {
		s.write()
	} else if !s.checkpoint() {
		return
	}
	s.handedOver, s.lastFragment().Handover = true, true
}
