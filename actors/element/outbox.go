package element

import (
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// Shards always take what other shards send, or two that feed each other
	// would deadlock. When one client has caused owedLimit of unacknowledged
	// events on a lane, it is that client that must wait.
	owedLimit    = 2 << 20
	partOverhead = 200
	// ThrottleTime is how long a Throttle holds.
	ThrottleTime = 100 * time.Millisecond

	eventsBytes = 1 << 20
)

// outbox is a shard's emitted events for one other shard.
type outbox struct {
	messages.Sequence
	from     *shard
	to       uint64
	released uint64          // the last part whose record has committed
	cause    *messages.Error // of its last refusal, until a part is acknowledged
	queued   bool            // in the lane's list
}

// origin is what a shard has emitted because of one client.
type origin struct {
	open     int    // parts
	stamp    uint64 // rises with each part, so that Settle notices one that came and went
	at       time.Time
	relaying int
	waiting  uint64 // where the client's acknowledgement goes once nothing is being relayed
}

// sending is the part of a lane that sends its shards' events.
type sending struct {
	senders     map[uint64]*shard
	sendable    []*outbox
	owed        map[uint64]int // bytes, by origin
	throttledAt time.Time
	// heldUp is the outbox that was last refused with a cause.
	heldUp *outbox
}

func (s *shard) outbox(to uint64) *outbox {
	if s.outboxes[to] == nil {
		s.outboxes[to] = &outbox{from: s, to: to}
	}
	return s.outboxes[to]
}

// emit numbers parts and adds them to the next record. They leave when that has committed.
func (s *shard) emit(parts []*messages.Part) {
	for _, part := range parts {
		o := s.outbox(part.Shard)
		o.Push(part)
		s.count(part)
		s.changes.Outboxes = append(s.changes.Outboxes, &messages.Record_Outbox{Shard: part.Shard, Acked: o.Acked, Parts: []*messages.Part{part}})
	}
	s.lane.release(s.volatile, func() {
		for _, part := range parts {
			o := s.outboxes[part.Shard]
			o.released = max(o.released, part.Number)
			s.lane.offer(o)
		}
	})
}

func (s *shard) count(part *messages.Part) {
	o := s.origins[part.Origin]
	if o == nil {
		o = &origin{}
		s.origins[part.Origin] = o
	}
	o.open++
	o.stamp++
	o.at = s.lane.now
	if part.Relayed {
		o.relaying++
	}
	s.lane.owe(part, 1)
}

func (l *lane) owe(part *messages.Part, sign int) {
	owed := l.owed[part.Origin] + sign*(len(part.Packed)+partOverhead)
	if l.owed[part.Origin] = owed; owed == 0 {
		delete(l.owed, part.Origin)
	}
	if owed > owedLimit {
		l.wakeBy(l.throttledAt.Add(ThrottleTime / 2))
	}
}

func (l *lane) throttle() {
	throttle := &messages.Throttle{}
	if l.heldUp != nil && !l.heldUp.from.dropped {
		throttle.Cause = l.heldUp.cause
	}
	for origin, owed := range l.owed {
		if owed > owedLimit {
			throttle.Origins = append(throttle.Origins, origin)
		}
	}
	if len(throttle.Origins) == 0 {
		return
	}
	if l.now.Sub(l.throttledAt) >= ThrottleTime/2 {
		l.throttledAt, l.out = l.now, append(l.out, throttle)
	}
	l.wakeBy(l.throttledAt.Add(ThrottleTime / 2))
}

func (l *lane) acknowledged(ack *messages.Ack) {
	s := l.senders[ack.Sender]
	if s == nil || s.handedOver || s.outboxes[ack.Shard] == nil {
		return
	}
	o := s.outboxes[ack.Shard]
	if ack.Refused {
		if o.Refuse(); ack.Cause != nil {
			o.cause, l.heldUp = ack.Cause, o
		}
		if o.cause != nil {
			l.resendIn(messages.LongPause)
		} else {
			l.resendSoon(false)
		}
		return
	}
	if ack.Number <= o.Acked {
		return
	}
	o.cause = nil
	o.Ack(ack.Number, func(part *messages.Part) {
		l.owe(part, -1)
		caused := s.origins[part.Origin]
		caused.open--
		if !part.Relayed {
			return
		}
		if caused.relaying--; caused.relaying == 0 && caused.waiting != 0 {
			s.acknowledge(caused.waiting, s.rows[part.Origin])
			caused.waiting = 0
		}
	})
	// This can wait for the next record: at worst the parts are sent again.
	if !s.volatile {
		s.changes.Outboxes = append(s.changes.Outboxes, &messages.Record_Outbox{Shard: o.to, Acked: o.Acked})
	}
	l.offer(o)
}

func (l *lane) offer(o *outbox) {
	if !o.queued && len(o.Parts) > 0 {
		o.queued, l.sendable = true, append(l.sendable, o)
	}
}

func (l *lane) flushParts() {
	var parts []*messages.Part
	size := 0
	for i, o := range l.sendable {
		if o.queued = false; !o.from.dropped {
			before := len(parts)
			parts = o.Send(parts, o.released)
			for _, part := range parts[before:] {
				size += len(part.Packed) + partOverhead
			}
		}
		if size >= eventsBytes || (i == len(l.sendable)-1 && size > 0) {
			l.out, parts, size = append(l.out, &messages.Events{Parts: parts}), nil, 0
		}
	}
	clear(l.sendable)
	l.sendable = l.sendable[:0]
}
