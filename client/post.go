package client

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/messages"
)

// Post sends a procedure call to a queue, after this client's earlier ones to that
// queue. It returns once the message is stored, not handled; or at once if it is Live.
// After an error other than ErrLimit the message may still arrive.
//
// Its From is the address that PostingAs has set; else, in a handler, that of the
// message in hand; else the task's inbox; else the first queue that the client listens on.
func Post[A any](ctx context.Context, c *Client, to actors.Address, p *actors.Procedure[A], arg A, flags ...actors.Flags) error {
	return c.post(ctx, to, p, arg, flags, true)
}

// Send is Post that does not wait. Flush does, and reports a message that was refused.
func Send[A any](ctx context.Context, c *Client, to actors.Address, p *actors.Procedure[A], arg A, flags ...actors.Flags) error {
	return c.post(ctx, to, p, arg, flags, false)
}

// PostJSON is Post for a program that lacks the procedure's type. A handler reads the JSON as its own.
func (c *Client) PostJSON(ctx context.Context, to actors.Address, procedure string, arg []byte, flags ...actors.Flags) error {
	p, err := wire.JSONProcedure(procedure)
	if err != nil {
		return err
	}
	if !json.Valid(arg) {
		return fmt.Errorf("the argument is not JSON: %w", json.Unmarshal(arg, new(json.RawMessage)))
	}
	return Post(ctx, c, to, p, arg, flags...)
}

type fromKey struct{}

// PostingAs returns a context in which posts are from an address.
func PostingAs(ctx context.Context, from actors.Address) context.Context {
	return context.WithValue(ctx, fromKey{}, &from)
}

func (c *Client) from(ctx context.Context, s *sender) actors.Address {
	if from, ok := ctx.Value(fromKey{}).(*actors.Address); ok {
		return *from
	}
	if home := c.home.Load(); home != nil {
		return actors.Address{Queue: *home}
	}
	return actors.Address{Queue: s.address}
}

var envelopes = sync.Pool{New: func() any { return new([]byte) }}

func (c *Client) post[A any](ctx context.Context, to actors.Address, p *actors.Procedure[A], arg A, flags []actors.Flags, wait bool) (err error) {
	s, err := c.sender()
	if err != nil {
		return err
	}
	buffer := envelopes.Get().(*[]byte)
	*buffer, err = hosting.Envelope((*buffer)[:0], hosting.Of(p), hosting.Address(c.from(ctx, s)), hosting.Address(to), arg, flags, c.limits.Payload)
	m := outgoing{queue: to.Queue, envelope: *buffer, tag: c.tag}
	live := slices.ContainsFunc(flags, func(f actors.Flags) bool { return f&actors.Live != 0 })
	if wait && !live {
		m.tag = attended
	}

	var t ticket
	if pacer := c.pacer.Load(); err == nil && pacer != nil {
		t, err = pacer.post(ctx, m, live, topic{to, p.Name()})
	} else if err == nil {
		t, err = s.post(ctx, m)
	}
	if cap(*buffer) <= messages.PartBytes {
		envelopes.Put(buffer)
	}
	if err != nil || t.receipt == nil {
		return err
	}
	return t.await(ctx, s)
}

// outgoing is a message on its way to the sender.
type outgoing struct {
	queue    string
	envelope []byte
	// tag says who is to hear of a refusal: the caller, or a client at its next Flush.
	tag uint32
}

const attended = 1

var lastTag atomic.Uint32

func newTag() uint32 { return max(lastTag.Add(1), attended+1) }

// receipt is the acknowledgement of a part, for all who have posted in it.
type receipt struct {
	part    uint64
	ack     atomic.Pointer[messages.Ack]
	changed signal
}

// ticket is a message's place in a part.
type ticket struct {
	*receipt
	step uint32
}

func (s *sender) post(ctx context.Context, m outgoing) (t ticket, err error) {
	alone := false
	err = s.enqueue(ctx, func() error {
		if m.queue != s.lastQueue {
			s.lastQueue, s.lastQueueShard = m.queue, messages.QueueShard(m.queue)
		}
		if box := s.outboxFor(s.lastQueueShard); m.tag == attended {
			if last := len(box.receipts) - 1; last < 0 || box.receipts[last].part != box.Last()+1 {
				box.receipts = append(box.receipts, &receipt{part: box.Last() + 1})
			}
			t, alone = ticket{box.receipts[len(box.receipts)-1], box.steps}, s.bytes == 0
			s.urgent = alone
		}
		s.deliver(s.lastQueueShard, messages.Post, m.tag, m.queue, m.envelope)
		return nil
	})
	if alone {
		s.batcher.Now()
	}
	return t, err
}

func (t ticket) await(ctx context.Context, s *sender) error {
	if err := s.await(ctx, &t.changed, func() bool { return t.ack.Load() != nil }); err != nil {
		return err
	}
	for _, reply := range t.ack.Load().Replies {
		if _, count := reply.Refused(); reply.Part == t.part && reply.Step <= t.step && t.step < reply.Step+count {
			return reply.Error.Err()
		}
	}
	return nil
}

// refusals is the messages of one client that queues have refused since its last Flush.
type refusals struct {
	count int
	first error
}

// acknowledgePosts is called with the lock held, before the parts are dropped.
func (s *sender) acknowledgePosts(box *shardOutbox, ack *messages.Ack) {
	for ; len(box.receipts) > 0 && box.receipts[0].part <= ack.Number; box.receipts = box.receipts[1:] {
		box.receipts[0].ack.Store(ack)
		box.receipts[0].changed.notify()
	}
	for _, reply := range ack.Replies {
		if tag, count := reply.Refused(); reply.Part > box.Acked && tag != attended {
			known := s.refused[tag]
			known.count += int(count)
			if known.first == nil {
				known.first = reply.Error.Err()
			}
			s.refused[tag] = known
		}
	}
}

func (s *sender) takeRefusals(tag uint32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.refused[tag]
	delete(s.refused, tag)
	if known.count == 0 {
		return nil
	}
	return fmt.Errorf("%d messages were refused: %w", known.count, known.first)
}
