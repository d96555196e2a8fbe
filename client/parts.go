package client

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// maxHold is the most that holdBack can add to a call.
	maxHold = 10 * time.Millisecond
	// While waveParts are under way, later events, and Asks of durable PEs, wait to form the next wave.
	waveParts = 8
)

var queueType = messages.NameHash(messages.QueueShards)

// shardOutbox is what the client has for one shard. Deliveries gather while a part is unacknowledged.
type shardOutbox struct {
	messages.Sequence
	shard    uint64
	via      *shortcut // that the parts under way have taken
	gathered []byte
	steps    uint32
	asks     []*ask     // in the order of their deliveries
	receipts []*receipt // likewise, for a shard of queues
	listed   bool       // in sendable
	cause    error      // of its last refusal, until a part is acknowledged
	lastSize int
	since    time.Time // when its oldest part was made or the one before was acknowledged, by the wall clock
}

type ask struct {
	part    uint64
	step    uint32
	durable bool
	reply   atomic.Pointer[messages.Reply]
	changed signal
}

func (s *sender) deliver(shard uint64, kind messages.DeliveryKind, route uint32, key string, payload []byte) {
	box := s.outboxFor(shard)
	if box.gathered == nil {
		box.gathered = make([]byte, 0, box.lastSize+box.lastSize/4)
	}
	before := len(box.gathered)
	box.gathered = messages.AppendDelivery(box.gathered, kind, route, key, payload)
	box.steps++
	s.bytes += int64(len(box.gathered) - before)
	if len(box.gathered) >= messages.PartBytes {
		s.seal(box)
		s.list(box)
	} else if len(box.Parts) == 0 {
		s.list(box)
	}
}

func (s *sender) outboxFor(shard uint64) *shardOutbox {
	recent := &s.recent[(shard+shard>>32)%uint64(len(s.recent))]
	if *recent == nil || (*recent).shard != shard {
		if s.shards[shard] == nil {
			s.shards[shard] = &shardOutbox{shard: shard}
		}
		*recent = s.shards[shard]
	}
	return *recent
}

func (s *sender) list(box *shardOutbox) {
	if !box.listed {
		box.listed, s.sendable = true, append(s.sendable, box)
	}
}

func (s *sender) seal(box *shardOutbox) {
	box.Push(&messages.Part{Shard: box.shard, Packed: box.gathered})
	box.lastSize, box.gathered, box.steps = min(len(box.gathered), messages.PartBytes), nil, 0
}

func (s *sender) drain(bool) bool {
	s.mu.Lock()
	send, outbox := s.send, s.outbox
	s.outbox = nil
	if len(outbox) == 0 && s.holdBack() {
		s.mu.Unlock()
		return true
	}
	s.holding = false
	var filling []consignment
	for _, box := range s.sendable {
		box.listed = false
		if len(box.Parts) == 0 && box.steps > 0 {
			s.seal(box)
		}
		via := s.owners.shortcutTo(box.shard)
		if via != box.via && box.UnderWay() { // they would be overtaken
			continue
		}
		box.via = via
		at := slices.IndexFunc(filling, func(c consignment) bool { return c.via == via && c.size < messageBytes })
		if at < 0 {
			at, filling = len(filling), append(filling, consignment{via: via})
		}
		s.consign(box, &filling[at])
	}
	s.sendable = s.sendable[:0]
	for _, c := range filling {
		if len(c.parts) > 0 {
			outbox = append(outbox, parcel{c.via, &messages.Events{From: s.from(c.via), Parts: c.parts}})
		}
	}
	s.mu.Unlock()
	for _, p := range outbox {
		switch {
		case send == nil:
		case p.via != nil:
			p.via.send(p.message)
		default:
			send(p.message)
		}
	}
	return true
}

// consignment is parts that leave in one message.
type consignment struct {
	via   *shortcut
	parts []*messages.Part
	size  int
}

func (s *sender) consign(box *shardOutbox, c *consignment) {
	before := len(c.parts)
	c.parts = box.Send(c.parts, box.Last())
	for _, part := range c.parts[before:] {
		c.size += len(part.Packed)
		s.flying++
		if c.via == nil {
			s.noteDetour(box.shard, len(part.Packed))
		}
	}
}

// holdBack keeps parts from leaving while others are about to be answered. Every node splits
// a message, so without this batches crumble: to single Asks, each with a sync of its own, or to a few events for each record.
func (s *sender) holdBack() bool {
	if len(s.sendable) == 0 || !s.worthHolding(s.sendable[0]) {
		return false
	}
	if !s.holding {
		s.holding = true
		s.holdTimer.Reset(maxHold)
	}
	return true
}

func (s *sender) worthHolding(first *shardOutbox) bool {
	if len(first.asks) > 0 {
		return len(s.sendable) < s.flying || (first.asks[0].durable && s.flying >= waveParts)
	}
	return s.flying >= waveParts && len(first.Parts) == 0
}

// stopHolding stops counting on the parts under way, which have proved slow.
func (s *sender) stopHolding() {
	s.mu.Lock()
	if s.holding {
		s.flying, s.holding = 0, false
	}
	s.mu.Unlock()
	s.batcher.Now()
}

// acknowledge reports whether any part was refused for a moment only.
func (s *sender) acknowledge(acks *messages.Acks) (refused bool) {
	s.mu.Lock()
	for _, ack := range acks.Acks {
		box := s.shards[ack.Shard]
		if box == nil {
			continue
		}
		if ack.Refused {
			if box.Refuse(); ack.Cause != nil && len(box.Parts) > 0 {
				box.cause = ack.Cause.Err()
			}
			refused = refused || box.cause == nil
			continue
		}
		if messages.ShardType(box.shard) == queueType {
			s.acknowledgePosts(box, ack)
		}
		for ; len(box.asks) > 0 && box.asks[0].part <= ack.Number; box.asks = box.asks[1:] {
			box.asks[0].answer(&ack.Replies)
		}
		box.Ack(ack.Number, func(part *messages.Part) {
			s.bytes -= int64(len(part.Packed))
			s.flying, box.cause = max(s.flying-1, 0), nil
		})
		box.since = time.Time{}
		if len(box.Parts) > 0 || box.steps > 0 {
			s.list(box)
		}
	}
	s.pending.Store(s.bytes)
	more := len(s.sendable) > 0
	s.mu.Unlock()
	s.changed.notify()
	if more {
		s.batcher.Now()
	}
	return refused
}

var errReplyLost = &messages.Error{Message: "the volatile PE's node crashed after it had handled the Ask; its reply and its state are lost"}

// answer finds the ask's reply among those left, which are in order.
func (a *ask) answer(replies *[]*messages.Reply) {
	reply := &messages.Reply{Error: errReplyLost}
	if at := slices.IndexFunc(*replies, func(r *messages.Reply) bool { return r.Part == a.part && r.Step == a.step }); at >= 0 {
		reply, *replies = (*replies)[at], (*replies)[at+1:]
	}
	a.reply.Store(reply)
	a.changed.notify()
}

// way is how a client's deliveries to one PE type go at present.
type way int

const (
	direct way = iota
	relayed
	changing
)

var errWayChanges = errors.New("earlier deliveries must be acknowledged first")

// admit keeps a client from sending to a type both directly and through the
// shard that computes keys for it, since one way would overtake the other.
func (s *sender) admit(typeID uint32, isRelayed bool) error {
	wanted := direct
	if isRelayed {
		wanted = relayed
	}
	if (len(s.ways) == 0 && wanted == direct) || s.ways[typeID] == wanted {
		return nil
	}
	for _, box := range s.shards {
		if messages.ShardType(box.shard) == typeID && (len(box.Parts) > 0 || box.steps > 0) {
			s.ways[typeID] = changing
			return errWayChanges
		}
	}
	s.ways[typeID] = wanted
	return nil
}
