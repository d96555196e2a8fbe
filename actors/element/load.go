package element

import (
	"bytes"
	"encoding/binary"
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
		record := &messages.Record{}
		if err := record.UnmarshalVTUnsafe(ld.pieces); err != nil {
			panic(fmt.Errorf("a record of shard %x is damaged: %w", m.Shard, err))
		}
		ld.apply(record, len(ld.pieces))
		ld.pieces = nil
	}
	if !m.More {
		delete(l.loading, m.Shard)
		ld.finish()
	}
}

func (ld *loader) apply(record *messages.Record, size int) {
	if record.Full {
		ld.shard, ld.states = newShard(ld.shard.lane, ld.shard.id, ld.shard.epoch), map[string]stored{}
		ld.shard.sender, ld.shard.size, ld.shard.logged = record.Sender, size, -size
	}
	s := ld.shard
	s.logged, s.ticks, ld.found = s.logged+size, record.Ticks, true
	if s.kind.behavior != nil {
		ld.applyStates(record.States, record.Now)
	} else if record.Full {
		s.feed.unpack(record.States)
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
}

func (ld *loader) applyStates(states []byte, now int64) {
	for len(states) > 0 {
		var key []byte
		key, states = messages.Unpack(states)
		if present := states[0] == 1; !present {
			delete(ld.states, string(key))
			states = states[1:]
			continue
		}
		age, n := binary.Varint(states[1:])
		events, m := binary.Uvarint(states[1+n:])
		var encoded []byte
		encoded, states = messages.Unpack(states[1+n+m:])
		ld.states[string(key)] = stored{now - age, events, encoded}
	}
}

func (ld *loader) finish() {
	s, l := ld.shard, ld.shard.lane
	s.entries = make(map[string]*entry, len(ld.states))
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
