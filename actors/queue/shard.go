package queue

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

// epochBits leaves each epoch its own numbers, so that none is used twice although live ones are not stored.
const epochBits = 40

// shard is the queues whose names hash alike, for one epoch.
type shard struct {
	*surroundings
	id    uint64
	store shelf.Store
	// write commits cells, and has the office call done.
	write func(changes shelf.Changes, done func())
	fail  func(error)
	later func(func())

	next        int64
	queues      map[string]*queue
	listeners   map[uint64]*listener
	rows        map[uint64]*row // by sender
	letters     *shelf.Shelf
	letterBytes map[string]int64 // by queue

	stirred map[*queue]bool // true if all its listeners are to be looked at, and not only those that are due
	dirty   map[*queue]bool
	// lively are the queues that time can change.
	lively    map[*queue]bool
	dirtyRows map[uint64]bool
	waiting   []func() // for the next write
	writing   bool
	sweptAt   time.Time
}

// surroundings is what a node's shards share.
type surroundings struct {
	now         time.Time
	limit       int64
	letterLimit int64 // 0 is none
	cache       cache
	out         []messages.Message
}

// row is how far the shard has got with one sender.
type row struct {
	*messages.Row
	committing int // of its parts
}

func newShard(around *surroundings, id, epoch uint64, store shelf.Store) *shard {
	return &shard{
		surroundings: around, id: id, store: store, next: int64(epoch << epochBits),
		queues: map[string]*queue{}, listeners: map[uint64]*listener{}, rows: map[uint64]*row{}, letters: shelf.New([]byte{lettersKey}),
		stirred: map[*queue]bool{}, dirty: map[*queue]bool{}, lively: map[*queue]bool{}, dirtyRows: map[uint64]bool{},
		letterBytes: map[string]int64{},
	}
}

// number hands out consecutive numbers, and returns the first.
func (s *shard) number(count int64) int64 {
	s.next += count
	return s.next - count
}

func (s *shard) queue(name string) *queue {
	if q := s.queues[name]; q != nil {
		return q
	}
	return s.newQueue(s.number(1), strings.Clone(name), s.now) // a copy, or it would keep its frame
}

// stir has a queue's listeners looked at, and touch has it written too.
func (s *shard) stir(q *queue)  { s.stirred[q] = true }
func (s *shard) touch(q *queue) { s.stirred[q], s.dirty[q] = true, true }

func (s *shard) afterCommit(do func()) { s.waiting = append(s.waiting, do) }

func (s *shard) send(client, request uint64, mail *messages.Mail) {
	s.out = append(s.out, &messages.Reading{To: client, Id: request, Mail: mail})
}

func (s *surroundings) acknowledge(to uint64, ack *messages.Ack) {
	if last := len(s.out) - 1; last >= 0 {
		if acks, ok := s.out[last].(*messages.Acks); ok && acks.To == to && len(ack.Replies) == 0 {
			acks.Acks = append(acks.Acks, ack)
			return
		}
	}
	s.out = append(s.out, &messages.Acks{To: to, Acks: []*messages.Ack{ack}})
}

// receive handles a part if it is the sender's next, and acknowledges a repeat again.
func (s *shard) receive(from uint64, part *messages.Part) {
	r := s.rows[part.Sender]
	if part.Number == 0 {
		if r != nil && r.Number == part.Acked && r.committing == 0 {
			delete(s.rows, part.Sender)
			s.dirtyRows[part.Sender] = true
		}
		return
	}
	if r == nil {
		r = &row{Row: &messages.Row{Sender: part.Sender}}
	}
	durable := false
	switch handled := max(r.Number, part.Acked); {
	case part.Number > handled+1:
		s.acknowledge(from, messages.Refusal(part).Because(s.holdsUp(part)))
		return
	case part.Number == handled+1:
		if cause := s.holdsUp(part); cause != nil {
			s.acknowledge(from, messages.Refusal(part).Because(cause))
			return
		}
		// A new row, since an acknowledgement that is on its way shares the replies of the last.
		replies := slices.DeleteFunc(slices.Clone(r.Replies), func(reply *messages.Reply) bool { return reply.Part <= part.Acked })
		r.Row = &messages.Row{Sender: part.Sender, Number: part.Number, Seen: s.now.UnixNano(), Replies: replies}
		s.rows[part.Sender], s.dirtyRows[part.Sender] = r, true
		durable = s.handle(part, r.Row)
	}

	ack := &messages.Ack{Shard: s.id, Sender: part.Sender, Number: r.Number, Replies: r.Replies}
	if !durable && r.committing == 0 {
		s.acknowledge(from, ack)
		return
	}
	r.committing++
	s.afterCommit(func() {
		r.committing--
		s.acknowledge(from, ack)
	})
}

// run is consecutive posts of a part to one queue, with the same flags and lifetime.
type run struct {
	queue    []byte
	lifetime time.Duration
	tag      uint32 // the sender's own, which a refusal repeats; 0 from a PE
	step     uint32
	span     *messages.Span
}

// handle reports whether the part has anything that must commit.
func (s *shard) handle(part *messages.Part, r *messages.Row) (durable bool) {
	var current run
	var packed []byte // the runs' messages, one after another
	finish := func() {
		if span := current.span; span != nil {
			span.Packed, packed = packed[:len(packed):len(packed)], packed[len(packed):]
			durable = durable || !span.Live()
			s.postRun(current, part, r)
		}
		current.span = nil
	}
	step := uint32(0)
	for d, rest, ok := messages.CutDelivery(part.Packed); ok; d, rest, ok = messages.CutDelivery(rest) {
		envelope, isPost := messages.OpenEnvelope(d.Payload)
		if d.Kind != messages.Post || !isPost || len(d.Key) == 0 || len(d.Key) > messages.MaxName {
			finish()
			s.command(d)
			step, durable = step+1, true
			continue
		}
		if c := &current; c.span == nil || c.span.Version != envelope.Flags || c.lifetime != envelope.Lifetime || c.tag != d.Route || !bytes.Equal(c.queue, d.Key) {
			finish()
			current = run{queue: d.Key, lifetime: envelope.Lifetime, tag: d.Route, step: step, span: &messages.Span{Version: envelope.Flags}}
		}
		if packed == nil {
			packed = make([]byte, 0, len(part.Packed))
		}
		packed = messages.AppendField(packed, d.Payload)
		current.span.Count++
		step++
	}
	finish()
	return durable
}

func (s *shard) postRun(posts run, part *messages.Part, r *messages.Row) {
	q, span := s.queue(string(posts.queue)), posts.span
	span.First = s.number(span.Count)
	var err error
	if !span.Live() && posts.tag != 0 {
		err = s.lettersFull(posts.queue).Err()
	}
	if !span.Live() && err == nil {
		err = q.admit(len(span.Packed))
	}
	if err == nil {
		q.post(span, posts.lifetime, nil)
		return
	}
	failure := messages.ToError(err)
	if posts.tag != 0 {
		// One reply for the run, since the sender's row and each acknowledgement repeat it.
		refusal := messages.AppendRefusal(nil, posts.tag, uint32(span.Count))
		r.Replies = append(r.Replies, &messages.Reply{Part: part.Number, Step: posts.step, Payload: refusal, Error: failure})
		return
	}
	for packed := span.Packed; len(packed) > 0; { // from a PE, which has committed and cannot be told
		var envelope []byte
		envelope, packed = messages.Unpack(packed)
		s.addLetter(q.name, 0, envelope, failure)
	}
}

// command handles a delivery that is no post.
func (s *shard) command(d messages.Delivery) {
	switch d.Kind {
	case messages.Purge:
		if q := s.queues[string(d.Key)]; q != nil {
			q.purge(string(d.Payload))
		}
	case messages.Retire:
		for name, q := range s.queues {
			if messages.QueueSession(name) == string(d.Key) && len(d.Key) > 0 {
				q.doomed = true
				s.stir(q)
			}
		}
	case messages.Reject:
		if cause, text, ok := messages.CutField(d.Payload); ok {
			s.addLetter(string(d.Key), 0, messages.AppendEnvelope(nil, &messages.Head{Encoding: messages.JSON}, text), &messages.Error{Message: string(cause)})
		}
	case messages.Replay, messages.Discard:
		if len(d.Payload) >= 8 && s.removeLetter(int64(binary.BigEndian.Uint64(d.Payload))) && d.Kind == messages.Replay {
			s.replay(string(d.Key), d.Payload[8:])
		}
	}
}

// settle does what the events so far call for.
func (s *shard) settle() {
	for len(s.stirred) > 0 {
		for q := range s.stirred {
			q.admitJoiners()
			listening := len(q.joiners) > 0 || slices.ContainsFunc(q.copies, func(c *copyOf) bool { return len(c.listeners) > 0 })
			if q.doomed && !listening && !q.empty() {
				q.purge("")
			}
			q.deliver()
			delete(s.stirred, q)
			if s.lively[q] = true; !listening && q.nextExpiry == 0 && !q.empty() {
				delete(s.lively, q)
			}
		}
	}
	if !s.writing && len(s.waiting)+len(s.dirty) > 0 {
		s.flush()
	}
}

func (q *queue) empty() bool { return q.payloads.Count() == 0 && len(q.copies) == 0 }

// countLife is how long an empty queue is listed for the messages that have expired or been missed.
const countLife = 10 * time.Minute

// maxDirtyRows may wait for a write, in a shard where senders of only live messages come and go.
const maxDirtyRows = 1024

// tick looks at what time has changed.
func (s *shard) tick() {
	for q := range s.lively {
		if s.queues[q.name] != q { // something late has stirred it after it was dropped
			delete(s.lively, q)
			continue
		}
		q.review()
		unused := q.empty() && len(q.joiners)+q.committing == 0 && !s.dirty[q] && !s.stirred[q]
		if unused && (q.expired+q.missed == 0 || s.now.Sub(q.active) > countLife) {
			delete(s.queues, q.name)
			delete(s.lively, q)
		} else {
			s.stir(q)
		}
	}
	if len(s.dirtyRows) > maxDirtyRows && len(s.waiting) == 0 {
		s.afterCommit(func() {})
	}
	if s.now.Sub(s.sweptAt) < time.Hour {
		return
	}
	s.sweptAt = s.now
	for sender, r := range s.rows {
		if sender&messages.Transient != 0 && s.now.Sub(time.Unix(0, r.Seen)) > messages.RowLife {
			delete(s.rows, sender)
			s.dirtyRows[sender] = true
		}
	}
}
