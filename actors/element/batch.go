package element

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

// batch runs the deliveries of one part. A PE is saved once, when the batch
// first touches it. If a handler then fails, the PE is restored and its earlier
// deliveries run again, so the failure leaves no trace and success costs no copy.
type batch struct {
	lane   *lane
	shard  *shard
	part   *messages.Part
	base   uint64 // of the deliveries' identities
	now    int64
	call   actors.Call
	outlet actors.Outlet

	steps   []step
	touches []touch
	// These are by step, and mostly empty.
	outcomes map[int32]outcome
	replays  map[int32]*messages.DeadLetter
	// firstAsk finds the earlier Ask of this batch with the same idempotency key.
	firstAsk map[string]int32

	outputs []output
	emitted []byte // the outputs' deliveries
	current messages.Delivery
}

// step is one delivery.
type step struct {
	at       int32 // in the part
	previous int32 // the same PE's step before this one since it was saved, or -1
	from, to int32 // its outputs
}

// touch is a PE as the batch last saved it.
type touch struct {
	*entry
	absent   bool
	last     int64
	events   uint64
	lastStep int32
}

type outcome struct {
	reply   []byte
	failure *messages.Error
	sameAs  int32 // an earlier step, plus one
}

type output struct {
	shard    uint64
	from, to int
	relayed  bool
}

func (b *batch) init(ctx context.Context, l *lane) {
	b.lane, b.call = l, actors.Call{Context: ctx, Outlet: &b.outlet}
	b.outcomes, b.replays, b.firstAsk = map[int32]outcome{}, map[int32]*messages.DeadLetter{}, map[string]int32{}
	b.outlet.Deliver = func(shard uint64, kind messages.DeliveryKind, route uint32, key string, payload []byte) {
		from := len(b.emitted)
		b.emitted = messages.AppendDelivery(b.emitted, kind, route, key, payload)
		b.outputs = append(b.outputs, output{shard: shard, from: from, to: len(b.emitted)})
	}
}

// run handles a part, adds what changed to the shard's next record, and returns the replies to its Asks.
func (b *batch) run(s *shard, part *messages.Part) []*messages.Reply {
	b.shard, b.part, b.base = s, part, identify(part.Sender, part.Shard, part.Number)
	b.call.Now = b.lane.clock()
	b.now, b.outlet.Sender = b.call.Now.UnixNano(), s.sender
	d := &b.current
	for rest := part.Packed; len(rest) > 0; {
		at, ok := len(part.Packed)-len(rest), false
		if *d, rest, ok = messages.CutDelivery(rest); !ok {
			break
		}
		b.steps = append(b.steps, step{at: int32(at), previous: -1})
		b.take(int32(len(b.steps) - 1))
	}
	for slot := range b.touches {
		b.keep(slot)
	}
	b.send()
	replies := b.conclude()
	b.reset()
	return replies
}

func identify(numbers ...uint64) uint64 {
	var buffer [24]byte
	for i, number := range numbers {
		binary.LittleEndian.PutUint64(buffer[8*i:], number)
	}
	return xxhash.Sum64(buffer[:])
}

// identity names a delivery alike every time that it is sent, and a timer's alike at every tick.
func (b *batch) identity(i int32, d *messages.Delivery) uint64 {
	if b.part.Sender == 0 {
		return identify(b.shard.id, uint64(d.Route), xxhash.Sum64(d.Key))
	}
	return b.base + uint64(i)
}

// delivery unpacks a step again.
func (b *batch) delivery(i int32) (d messages.Delivery) {
	packed := b.part.Packed[b.steps[i].at:]
	if letter := b.replays[i]; letter != nil {
		packed = letter.Delivery
	}
	d, _, _ = messages.CutDelivery(packed)
	return d
}

// take handles the current delivery for the first time.
func (b *batch) take(i int32) {
	d := &b.current
	if d.Kind != messages.Event && !b.concernsPE(i) {
		return
	}
	slot, err := b.touch(d.Key)
	if err != nil {
		b.outcomes[i] = outcome{failure: messages.ToError(err)}
		return
	}
	t := &b.touches[slot]
	if b.attempt(t, i) {
		b.steps[i].previous, t.lastStep = t.lastStep, i
	} else {
		b.redo(slot, b.chain(t))
	}
}

// concernsPE deals with the deliveries that need no PE, or no run.
func (b *batch) concernsPE(i int32) bool {
	d, s := &b.current, b.shard
	if (d.Kind == messages.Replay || d.Kind == messages.Discard) && len(d.Payload) == 8 {
		letter := s.takeLetter(binary.BigEndian.Uint64(d.Payload))
		if letter == nil || d.Kind == messages.Discard {
			return false
		}
		b.replays[i] = letter
		*d = b.delivery(i)
	}
	switch d.Kind {
	case messages.Unkeyed:
		b.attempt(nil, i)
		return false
	case messages.Ask:
		key := idempotencyKey(d)
		if known := s.remembered[key]; known != nil {
			b.outcomes[i] = outcome{reply: known.Payload, sameAs: i + 1}
			return false
		}
		if first, repeated := b.firstAsk[key]; repeated {
			b.outcomes[i] = outcome{sameAs: first + 1}
			return false
		}
		if key != "" {
			b.firstAsk[key] = i
		}
	}
	return d.Kind <= messages.Expire
}

// idempotencyKey is scoped to the PE and the method. It is empty if the Ask has none.
func idempotencyKey(d *messages.Delivery) string {
	key, _, _ := messages.CutField(d.Payload)
	if len(key) == 0 {
		return ""
	}
	return string(messages.AppendDelivery(nil, messages.Ask, d.Route, string(d.Key), key))
}

// touch finds a PE, and saves it if this is the batch's first use of it.
func (b *batch) touch(key []byte) (slot int, err error) {
	e := b.shard.entries[string(key)]
	if e != nil && e.touch > 0 {
		return int(e.touch - 1), nil
	}
	if e == nil {
		e = &entry{key: string(key)}
		b.shard.entries[e.key] = e
	} else if b.shard.expired(e, b.now) {
		e.state = nil
	} else if stored, ok := e.state.(*unreadable); ok {
		return 0, stored.cause
	}
	slot = len(b.touches)
	b.touches = append(b.touches, touch{entry: e})
	if err := b.save(slot); err != nil {
		b.touches = b.touches[:slot]
		return 0, err
	}
	e.touch = int32(slot + 1)
	return slot, nil
}

func (b *batch) save(slot int) (err error) {
	t := &b.touches[slot]
	if t.state != nil {
		defer recoverInto(&err)
		if err := b.shard.kind.behavior.Save(slot, t.state); err != nil {
			return err
		}
	}
	t.absent, t.last, t.events, t.lastStep = t.state == nil, t.entry.last, t.entry.events, -1
	return nil
}

func recoverInto(err *error) {
	if reason := recover(); reason != nil {
		*err = process.Panicked(reason).Err()
	}
}

func (b *batch) restore(slot int) {
	t := &b.touches[slot]
	t.state, t.entry.last, t.entry.events, t.lastStep = nil, t.last, t.events, -1
	if !t.absent {
		t.state = b.shard.kind.behavior.Restore(slot)
	}
}

// chain lists the steps that have succeeded on a PE since it was saved.
func (b *batch) chain(t *touch) (steps []int32) {
	for i := t.lastStep; i >= 0; i = b.steps[i].previous {
		steps = append(steps, i)
	}
	slices.Reverse(steps)
	return steps
}

// redo restores a PE, runs the steps again, and saves it, so that none runs a
// third time. If the state that they leave cannot be stored, halving finds the one to blame.
func (b *batch) redo(slot int, steps []int32) {
	b.restore(slot)
	if len(steps) == 0 {
		return
	}
	t := &b.touches[slot]
	for n, i := range steps {
		if b.current = b.delivery(i); !b.attempt(t, i) {
			b.redo(slot, steps[:n])
			b.redo(slot, steps[n+1:])
			return
		}
	}
	_, err := b.shard.encode(t.entry)
	if err == nil {
		err = b.save(slot)
	}
	switch {
	case err != nil && len(steps) == 1:
		b.fail(steps[0], messages.ToError(err))
		b.restore(slot)
	case err != nil:
		b.redo(slot, steps[:len(steps)/2])
		b.redo(slot, steps[len(steps)/2:])
	}
}

func (b *batch) fail(i int32, failure *messages.Error) {
	b.outcomes[i] = outcome{failure: failure}
	b.steps[i].to = b.steps[i].from
}

// attempt runs the current delivery, on a PE unless it is unkeyed, and reports whether it succeeded.
func (b *batch) attempt(t *touch, i int32) bool {
	b.steps[i].from = int32(len(b.outputs))
	failure := b.lane.guard(b.identity(i, &b.current), func() error {
		if t == nil {
			return b.relay()
		}
		return b.invoke(t.entry, i)
	})
	if b.steps[i].to = int32(len(b.outputs)); failure != nil {
		b.fail(i, failure)
	}
	return failure == nil
}

func (b *batch) invoke(e *entry, i int32) error {
	d, behavior := &b.current, b.shard.kind.behavior
	if d.Kind == messages.Expire || (d.Kind == messages.Timer && e.state == nil) {
		return nil // touching it has done what there is to do
	}
	if e.state == nil {
		e.state, e.events = behavior.New(), 0
	}
	switch d.Kind {
	case messages.Event:
		e.events++
		e.last = b.now
	case messages.Ask:
		_, d.Payload, _ = messages.CutField(d.Payload)
		e.last = b.now
	default:
	}
	if len(d.Payload) >= messages.PartBytes { // the value would share it, and the handler may run again
		d.Payload = slices.Clone(d.Payload)
	}
	b.call.Key = e.key
	reply, deleted, err := behavior.Run(&b.call, e.state, d, e.events)
	if err != nil {
		return err
	}
	if deleted {
		e.state = nil
	}
	if d.Kind == messages.Ask {
		b.outcomes[i] = outcome{reply: slices.Clone(reply)}
		return messages.CheckPayload("a method's result", len(reply), b.outlet.Limit)
	}
	return nil
}

// relay computes the keys of an event whose sender does not link this PE type.
func (b *batch) relay() error {
	d := &b.current
	input := b.shard.kind.Inputs[d.Route]
	if input.Keys == nil {
		return fmt.Errorf("%w: PE type %q on this node does not read the stream", messages.ErrNotFound, b.shard.kind.Signature.Name)
	}
	keys, err := input.Keys(d.Payload)
	for _, key := range keys {
		if err := messages.CheckKey(key); err != nil {
			return err
		}
		b.outlet.Deliver(b.lane.index[messages.ShardType(b.shard.id)].ShardOf(key), messages.Event, d.Route, key, d.Payload)
		b.outputs[len(b.outputs)-1].relayed = b.part.Sender == b.part.Origin
	}
	return err
}
