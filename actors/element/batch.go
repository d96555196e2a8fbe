package element

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// openReplyBytes keeps an acknowledgement, which has all of a sender's open replies, within a frame.
const openReplyBytes = 256 << 20

// batch runs the deliveries of one part. A PE is saved once, when the batch
// first touches it. If a handler then fails, the PE is restored and its earlier
// deliveries run again, so the failure leaves no trace and success costs no copy.
type batch struct {
	lane       *lane
	shard      *shard
	part       *messages.Part
	base       uint64 // of the deliveries' identities
	firstStep  uint32 // the deliveries of the part that earlier batches have handled
	replyBytes int    // that the sender has yet to acknowledge
	now        int64
	call       hosting.Call
	outlet     hosting.Outlet

	steps    []step
	touches  []touch
	outcomes []outcome                      // of the steps that are Asks or have failed
	replays  map[int32]*messages.DeadLetter // by step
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
	outcome  int32 // its place among those, plus one; 0 if it has none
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
	b.lane, b.call = l, hosting.Call{Context: ctx, Outlet: &b.outlet}
	b.replays, b.firstAsk = map[int32]*messages.DeadLetter{}, map[string]int32{}
	b.outlet.Deliver = func(shard uint64, kind messages.DeliveryKind, route uint32, key string, payload []byte) {
		from := len(b.emitted)
		b.emitted = messages.AppendDelivery(b.emitted, kind, route, key, payload)
		b.outputs = append(b.outputs, output{shard: shard, from: from, to: len(b.emitted)})
	}
}

// run handles a part from where the sender's row has got to, until about the
// deadline, and reports whether it reached the end. It adds what changed to the
// shard's next record, and its progress and its replies to the row.
func (b *batch) run(s *shard, part *messages.Part, row *messages.Row, deadline time.Time) (complete bool) {
	b.shard, b.part, b.base = s, part, identify(part.Sender, part.Shard, part.Number)
	b.firstStep, b.replyBytes = row.Steps, 0
	for _, reply := range row.Replies {
		b.replyBytes += len(reply.Payload)
	}
	b.call.Now = b.lane.clock()
	b.now, b.outlet.Sender = b.call.Now.UnixNano(), s.sender

	d, rest := &b.current, part.Packed[min(int(row.Offset), len(part.Packed)):]
	for len(rest) > 0 && !b.overdue(deadline) {
		at, ok := len(part.Packed)-len(rest), false
		if *d, rest, ok = messages.CutDelivery(rest); ok {
			b.steps = append(b.steps, step{at: int32(at), previous: -1})
			b.take(int32(len(b.steps) - 1))
		}
	}
	for slot := range b.touches {
		b.keep(slot)
	}
	b.send()
	row.Replies = b.conclude(row.Replies)
	row.Offset, row.Steps = uint32(len(part.Packed)-len(rest)), row.Steps+uint32(len(b.steps))
	s.noteHandled(len(b.steps))
	b.reset()
	return len(rest) == 0
}

// overdue looks at the clock less and less often, since that costs as much as a quick handler.
func (b *batch) overdue(deadline time.Time) bool {
	n := len(b.steps)
	return (n == 1 || n == 8 || (n > 0 && n%64 == 0)) && !deadline.IsZero() && b.lane.clock().After(deadline)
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
	return b.base + uint64(b.firstStep) + uint64(i)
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
		b.settle(i, outcome{failure: messages.ToError(err)})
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
	if (d.Kind == messages.Timer || d.Kind == messages.Expire) && b.part.Sender != 0 { // only the shard's own clock gives those
		return false
	}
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
			b.settle(i, outcome{reply: known.Payload, sameAs: i + 1})
			return false
		}
		if first, repeated := b.firstAsk[key]; repeated {
			b.settle(i, outcome{sameAs: first + 1})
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

func (b *batch) settle(i int32, o outcome) {
	b.outcomes = append(b.outcomes, o)
	b.steps[i].outcome = int32(len(b.outcomes))
}

func (b *batch) fail(i int32, failure *messages.Error) {
	b.settle(i, outcome{failure: failure})
	b.steps[i].to = b.steps[i].from
}

// attempt runs the current delivery, on a PE unless it is unkeyed, and reports whether it succeeded.
func (b *batch) attempt(t *touch, i int32) bool {
	b.steps[i].from = int32(len(b.outputs))
	identity := b.identity(i, &b.current)
	if b.current.Kind == messages.Timer { // one that has crashed the worker gets a new chance after an event
		identity += uint64(t.entry.last)
	}
	failure := b.lane.guard(identity, func() error {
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
		return b.reply(i, reply)
	}
	return nil
}

func (b *batch) reply(i int32, reply []byte) error {
	if err := messages.CheckPayload("a method's result", len(reply), b.outlet.Limit); err != nil {
		return err
	}
	if b.replyBytes > 0 && b.replyBytes+len(reply) > openReplyBytes {
		return fmt.Errorf("%w: one client has over 256 MiB of replies from one shard on their way; ask for less at once", messages.ErrLimit)
	}
	b.settle(i, outcome{reply: slices.Clone(reply)})
	b.replyBytes += len(reply)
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
		b.outlet.Deliver(messages.KeyShard(messages.ShardType(b.shard.id), key), messages.Event, d.Route, key, d.Payload)
		b.outputs[len(b.outputs)-1].relayed = b.part.Sender == b.part.Origin
	}
	return err
}
