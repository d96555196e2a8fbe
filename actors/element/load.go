package element

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// loader builds a shard from its fragments.
type loader struct {
	shard  *shard
	states map[string]stored
	// pieces are of a record that is not complete yet, and never will be if its epoch has ended.
	pieces []byte
	epoch  uint64
	found  bool
}

type stored struct {
	last    int64
	events  uint64
	encoded []byte
}

func (l *lane) load(m *messages.Load) {
	if !l.owns(m.Shard, m.Epoch) || l.kinds[messages.ShardType(m.Shard)] == nil {
		return
	}
	ld := l.loading[m.Shard]
	if ld == nil {
		ld = &loader{shard: newShard(l, m.Shard, m.Epoch), states: map[string]stored{}}
		l.loading[m.Shard] = ld
	}
	for _, f := range m.Fragments {
		if f.Epoch != ld.epoch {
			ld.pieces, ld.epoch = nil, f.Epoch
		}
		if ld.pieces = append(ld.pieces, f.Data...); f.More {
			continue
		}
		if err := ld.apply(ld.pieces); err != nil {
			panic(fmt.Errorf("a record of shard %x is damaged: %w", m.Shard, err))
		}
		ld.pieces = nil
	}
	if !m.More {
		delete(l.loading, m.Shard)
		ld.finish()
	}
}

func (ld *loader) apply(encoded []byte) error {
	record, size := &messages.Record{}, len(encoded)
	if err := record.UnmarshalVTUnsafe(encoded); err != nil {
		return err
	}
	if record.Full {
		ld.shard, ld.states = newShard(ld.shard.lane, ld.shard.id, ld.shard.epoch), map[string]stored{}
		ld.shard.sender, ld.shard.size, ld.shard.logged = record.Sender, size, -size
	}
	s := ld.shard
	s.logged, s.ticks, ld.found = s.logged+size, record.Ticks, true
	whole := true
	if s.kind.behavior != nil {
		whole = ld.applyStates(record.States, record.Now)
	} else if record.Full {
		whole = s.feed.unpack(record.States)
	}
	if !whole {
		return errors.New("its states are cut short")
	}
	// What is kept is cloned, or it would keep the whole record alive.
	for _, row := range record.Rows {
		if s.rows[row.Sender] = proto.CloneOf(row); row.Seen == 0 {
			delete(s.rows, row.Sender)
		}
	}
	for _, letter := range record.Letters {
		if s.letters[letter.Id] = letter; letter.Delivery == nil {
			delete(s.letters, letter.Id)
		}
	}
	for _, known := range record.Remembered {
		s.remembered[string(known.Key)] = proto.CloneOf(known)
	}
	for _, change := range record.Outboxes {
		o := s.outbox(change.Shard)
		o.Ack(change.Acked, func(*messages.Part) {})
		o.Acked, o.Parts = change.Acked, append(o.Parts, change.Parts...)
	}
	return nil
}

// applyStates reads what appendState has packed, and reports false for bytes that are not that.
func (ld *loader) applyStates(states []byte, now int64) bool {
	for len(states) > 0 {
		key, rest, ok := messages.CutField(states)
		if !ok || len(rest) == 0 {
			return false
		}
		if rest[0] == deletedState {
			delete(ld.states, string(key))
			states = rest[1:]
			continue
		}
		age, n := binary.Varint(rest[1:])
		events, m := binary.Uvarint(rest[1+max(n, 0):])
		if n <= 0 || m <= 0 {
			return false
		}
		var encoded []byte
		if encoded, states, ok = messages.CutField(rest[1+n+m:]); !ok {
			return false
		}
		if rest[0] == patchedState {
			if encoded, ok = applyPatch(ld.states[string(key)].encoded, encoded); !ok {
				return false
			}
		}
		ld.states[string(key)] = stored{now - age, events, encoded}
	}
	return true
}

func (ld *loader) finish() {
	s, l := ld.shard, ld.shard.lane
	s.entries, s.mostPEs = make(map[string]*entry, len(ld.states)), len(ld.states)
	for key, st := range ld.states {
		var state hosting.State
		if err := l.guard(identify(s.id, xxhash.Sum64String(key)), func() (err error) {
			state, err = s.kind.behavior.Decode(st.encoded)
			return err
		}).Err(); err != nil {
			state = &unreadable{bytes.Clone(st.encoded), fmt.Errorf("the stored state of %s %q does not fit its type: %w", s.kind.Signature.Name, key, err)}
		}
		s.entries[key] = &entry{key: key, state: state, last: st.last, events: st.events}
	}
	for len(s.ticks) < len(s.kind.Timers) {
		s.ticks = append(s.ticks, l.now.UnixNano())
	}
	for _, o := range s.outboxes {
		o.released = o.Last()
		for _, part := range o.Parts {
			s.count(part)
		}
		l.offer(o)
	}
	s.weighLetters(1)
	l.shards[s.id], l.senders[s.sender] = s, s
	if s.volatile && ld.found { // free what the handover stored
		s.append(&messages.Record{})
		s.lastFragment().KeepFrom = s.fragments
	}
	if l.index.Shard(s.id).Next != 0 {
		s.handOver()
	}
	s.schedule()
}
