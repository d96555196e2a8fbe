package element

import (
	"math/rand/v2"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// shard is the PEs of one type whose keys hash alike, for one epoch.
type shard struct {
	lane       *lane
	kind       *kind
	id, epoch  uint64
	volatile   bool
	dropped    bool // what it has not released by now, it never will
	handedOver bool
	handled    int64 // deliveries

	entries    map[string]*entry
	rows       map[uint64]*messages.Row // by sender
	letters    map[uint64]*messages.DeadLetter
	remembered map[string]*messages.Remembered
	ticks      []int64
	swept      time.Time
	feed       feed
	inbox      []arrival // parts that wait for the shard's turn

	// sender is its name in others' rows. A volatile shard takes a new one after a crash, since it then numbers anew.
	sender   uint64
	outboxes map[uint64]*outbox // by shard
	origins  map[uint64]*origin

	journaled
}

// entry is one PE. An idle one costs this, its key and its state.
type entry struct {
	key    string
	state  hosting.State // nil while a batch has deleted it or not yet made it
	last   int64         // the time of its last event or Ask
	events uint64
	touch  int32 // its place in the batch's list, plus one; 0 outside a batch
}

// unreadable stands for a stored state that no longer fits its type. It is kept as it is.
type unreadable struct {
	encoded []byte
	cause   error
}

func newShard(l *lane, id, epoch uint64) *shard {
	s := &shard{
		lane: l, kind: l.kinds[messages.ShardType(id)], id: id, epoch: epoch, sender: id,
		entries: map[string]*entry{}, rows: map[uint64]*messages.Row{}, letters: map[uint64]*messages.DeadLetter{},
		remembered: map[string]*messages.Remembered{}, outboxes: map[uint64]*outbox{}, origins: map[uint64]*origin{},
	}
	if s.volatile = l.index[messages.ShardType(id)].Signature.Volatile; s.volatile {
		s.sender = rand.Uint64() | messages.Transient
	}
	return s
}

// receive handles a part if it is the sender's next, and acknowledges a repeat
// again. It reports false if the lane's slice has ended before the part.
func (s *shard) receive(from uint64, part *messages.Part) (done bool) {
	row := s.rows[part.Sender]
	if part.Number == 0 {
		if row != nil && row.Number == part.Acked {
			s.forget(part.Sender)
			s.write()
		}
		return true
	}
	// A volatile shard that has crashed has no row, and goes on from what the sender knows to be done.
	switch handled, cause := max(row.GetNumber(), part.Acked), s.holdsUp(part); {
	case part.Number > handled+1, part.Number == handled+1 && (cause != nil || s.feed.full(s.lane.now)):
		s.lane.acknowledge(from, messages.Refusal(part).Because(cause))
		return true
	case part.Number == handled+1:
		if row = s.advance(row, part); row.Number < part.Number {
			return false
		}
	}
	if o := s.origins[part.Sender]; o != nil && o.relaying > 0 {
		o.waiting = from // its Flush must not return before the keys have their events
	} else {
		s.acknowledge(from, row)
	}
	return true
}

// advance handles as much of a part as the slice allows, and writes the sender's
// new row. Rows never change, since an acknowledgement that is on its way shares their replies.
func (s *shard) advance(earlier *messages.Row, part *messages.Part) *messages.Row {
	row := &messages.Row{Sender: part.Sender, Number: part.Number - 1, Seen: s.lane.now.UnixNano()}
	for _, reply := range earlier.GetReplies() {
		if reply.Part > part.Acked {
			row.Replies = append(row.Replies, reply)
		}
	}
	if earlier.GetNumber() == row.Number {
		row.Offset, row.Steps = earlier.GetOffset(), earlier.GetSteps()
	}
	if s.kind.behavior == nil {
		s.publish(part.Packed)
	}
	if s.kind.behavior == nil || s.lane.batch.run(s, part, row, s.lane.sliceEnd) {
		row.Number, row.Offset, row.Steps = part.Number, 0, 0
	}
	s.rows[part.Sender] = row
	s.changes.Rows = append(s.changes.Rows, row)
	s.write()
	return row
}

func (s *shard) acknowledge(to uint64, row *messages.Row) {
	if row == nil {
		return
	}
	s.lane.release(s.volatile, func() {
		if !s.dropped {
			s.lane.acknowledge(to, &messages.Ack{Shard: s.id, Sender: row.Sender, Number: row.Number, Replies: row.Replies})
		}
	})
}

func (s *shard) forget(sender uint64) {
	delete(s.rows, sender)
	s.changes.Rows = append(s.changes.Rows, &messages.Row{Sender: sender})
}

// expired is checked on every use, so that a PE is gone on time whenever the sweep comes.
func (s *shard) expired(e *entry, now int64) bool {
	return s.kind.TTL > 0 && now-e.last > int64(s.kind.TTL)
}

func (s *shard) drop() {
	s.dropped = true
	s.lane.bases.forgetAll(s)
	s.weighLetters(-1)
	delete(s.lane.senders, s.sender)
	for _, o := range s.outboxes {
		for _, part := range o.Parts {
			s.lane.owe(part, -1)
		}
	}
	s.answerSubscribers()
}
