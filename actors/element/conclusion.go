package element

import (
	"github.com/cespare/xxhash/v2"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

// keptBuffer is the largest buffer that a lane holds on to between batches.
const keptBuffer = 4 << 20

// guard runs users' code. It notes what runs, so that a crash can be blamed on
// it, and runs a suspect with nothing beside it, so that a second crash is its own.
func (l *lane) guard(identity uint64, f func() error) (failure *messages.Error) {
	if len(l.setup.Suspects) > 0 && l.setup.Suspects[identity] != nil {
		if suspect := l.setup.Suspects[identity]; suspect.Strikes >= process.MaxStrikes {
			return process.Culprit("it", suspect.Crash)
		}
		l.alone.RUnlock()
		l.alone.Lock()
		defer l.alone.RLock()
		defer l.alone.Unlock()
	}
	defer func() {
		if reason := recover(); reason != nil {
			l.note(0)
			failure = process.Panicked(reason)
		}
	}()
	l.note(identity)
	err := f()
	l.note(0)
	if err != nil {
		return messages.ToError(err)
	}
	return nil
}

// keep ends the batch for one PE. A volatile state is encoded too, unless it is
// flat, since one that cannot be would fail every later event and not this one.
func (b *batch) keep(slot int) {
	s, t := b.shard, &b.touches[slot]
	if !s.volatile || !s.kind.behavior.Flat() {
		encoded, err := b.encode(t.entry)
		if err != nil {
			b.redo(slot, b.chain(t))
			encoded, err = b.encode(t.entry)
		}
		if err == nil && !s.volatile {
			s.changes.States = s.appendState(s.changes.States, t.entry, encoded, s.lane.bases.rewrite(t.entry, encoded))
		}
	}
	if t.touch = 0; t.state == nil {
		delete(s.entries, t.key)
		s.lane.bases.forget(t.entry)
	}
}

// encode is guarded too, since a state's own marshalling can crash the worker.
func (b *batch) encode(e *entry) (encoded []byte, err error) {
	failure := b.lane.guard(b.base^xxhash.Sum64String(e.key), func() error {
		encoded, err = b.shard.encode(e)
		return err
	})
	return encoded, failure.Err()
}

// send puts the outputs of the steps that succeeded into the shard's outboxes, in the order of the steps.
func (b *batch) send() {
	if len(b.outputs) == 0 {
		return
	}
	var parts []*messages.Part
	open := map[uint64]*messages.Part{}
	for _, st := range b.steps {
		for _, o := range b.outputs[st.from:st.to] {
			part := open[o.shard]
			if part == nil || len(part.Packed) >= messages.PartBytes {
				part = &messages.Part{Shard: o.shard, Sender: b.shard.sender, Origin: b.part.Origin}
				open[o.shard], parts = part, append(parts, part)
			}
			part.Packed, part.Relayed = append(part.Packed, b.emitted[o.from:o.to]...), part.Relayed || o.relayed
		}
	}
	b.shard.emit(parts)
}

// conclude turns outcomes into dead letters and more replies.
func (b *batch) conclude(replies []*messages.Reply) []*messages.Reply {
	if len(b.outcomes) == 0 {
		return replies
	}
	s := b.shard
	for i := range int32(len(b.steps)) {
		if b.steps[i].outcome == 0 {
			continue
		}
		o, d := b.outcomes[b.steps[i].outcome-1], b.delivery(i)
		if d.Kind != messages.Ask {
			letter := &messages.DeadLetter{
				Id: b.identity(i, &d), Delivery: messages.AppendDelivery(nil, d.Kind, d.Route, string(d.Key), d.Payload), Error: o.failure, At: b.now,
			}
			if replayed := b.replays[i]; replayed != nil {
				letter.Id = replayed.Id
			}
			s.addLetter(letter)
			continue
		}
		if o.sameAs > 0 {
			o = b.outcomes[b.steps[o.sameAs-1].outcome-1]
		} else if key := idempotencyKey(&d); key != "" && o.failure == nil {
			known := &messages.Remembered{Key: []byte(key), Payload: o.reply, At: b.now}
			s.remembered[key], s.changes.Remembered = known, append(s.changes.Remembered, known)
		}
		replies = append(replies, &messages.Reply{Part: b.part.Number, Step: b.firstStep + uint32(i), Payload: o.reply, Error: o.failure})
	}
	return replies
}

func (b *batch) reset() {
	b.shard.kind.behavior.Forget()
	clear(b.touches)
	clear(b.outcomes)
	if len(b.firstAsk)+len(b.replays) > 0 {
		clear(b.replays)
		clear(b.firstAsk)
	}
	if cap(b.emitted) > keptBuffer {
		b.emitted = nil
	}
	b.steps, b.touches, b.outcomes, b.outputs, b.emitted = b.steps[:0], b.touches[:0], b.outcomes[:0], b.outputs[:0], b.emitted[:0]
	b.shard, b.part, b.current = nil, nil, messages.Delivery{}
}
