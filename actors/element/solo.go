package element

import (
	"context"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// Solo runs one PE on a real lane, with no grid and a clock that its caller moves. The test kit is built on it.
type Solo struct {
	Now time.Time
	// Emitted has the payloads that the PE has emitted, by stream.
	Emitted map[string][][]byte
	Posted  []messages.Delivery

	lane  *lane
	shard *shard
	key   string
}

// NewSolo hosts the type with a given name.
func NewSolo(ctx context.Context, registry *hosting.Registry, name, key string, now time.Time) *Solo {
	s := &Solo{Now: now, Emitted: map[string][][]byte{}, lane: newLane(ctx, registry, func(uint64) {}, &sync.RWMutex{}), key: key}
	id := messages.ShardID(messages.NameHash(name), 0)
	signature := registry.Elements[messages.ShardType(id)].Signature
	s.step(&messages.Setup{Host: 1, PayloadLimit: messages.DefaultPayloadLimit})
	s.step(&messages.Table{Types: []*messages.ElementType{{Signature: signature, Shards: []*messages.Shard{{Owner: 1, Epoch: 1}}}}})
	s.step(&messages.Load{Shard: id, Epoch: 1})
	s.shard = s.lane.shards[id]
	// As a delivery, so that the batch discards it if the handler fails.
	outlet := &s.lane.batch.outlet
	outlet.Tap = func(stream string, payload []byte) { outlet.Deliver(0, messages.Event, 0, stream, payload) }
	return s
}

// step plays the journal, which commits at once, and the readers, which only take note.
func (s *Solo) step(m messages.Message) {
	for pending := []messages.Message{m}; len(pending) > 0; pending = pending[1:] {
		out, _ := s.lane.step(pending[0], func() time.Time { return s.Now })
		for _, message := range out {
			switch m := message.(type) {
			case *messages.Commit:
				pending = append(pending, &messages.Committed{})
			case *messages.Events:
				for _, part := range m.Parts {
					for d, rest, ok := messages.CutDelivery(part.Packed); ok; d, rest, ok = messages.CutDelivery(rest) {
						if d.Kind == messages.Post {
							s.Posted = append(s.Posted, d)
						} else {
							s.Emitted[string(d.Key)] = append(s.Emitted[string(d.Key)], d.Payload)
						}
					}
					pending = append(pending, &messages.Acks{Acks: []*messages.Ack{{Shard: part.Shard, Sender: part.Sender, Number: part.Number}}})
				}
			}
		}
	}
}

// Deliver runs one delivery, and returns its reply or its failure.
func (s *Solo) Deliver(kind messages.DeliveryKind, route uint32, payload []byte) ([]byte, error) {
	const sender = messages.Transient
	done := s.shard.rows[sender].GetNumber()
	s.step(&messages.Events{Parts: []*messages.Part{{
		Shard: s.shard.id, Sender: sender, Number: done + 1, Acked: done, Packed: messages.AppendDelivery(nil, kind, route, s.key, payload),
	}}})
	if replies := s.shard.rows[sender].Replies; len(replies) > 0 {
		return replies[0].Payload, replies[0].Error.Err()
	}
	return nil, s.failure()
}

// Advance moves the clock from one tick to the next, and stops at a timer that fails.
func (s *Solo) Advance(d time.Duration) (err error) {
	end := s.Now.Add(d)
	for err == nil && s.Now.Before(end) {
		next := end
		for timer := range s.shard.kind.Timers {
			if due := s.shard.due(timer); due.Before(next) {
				next = due
			}
		}
		s.Now = next
		s.step(nil)
		err = s.failure()
	}
	return err
}

func (s *Solo) failure() error {
	for id := range s.shard.letters {
		return s.shard.takeLetter(id).Error.Err()
	}
	return nil
}

// State is the PE's state, or nil if there is no PE.
func (s *Solo) State() hosting.State {
	state, _ := s.shard.find(s.key, s.Now.UnixNano())
	return state
}
