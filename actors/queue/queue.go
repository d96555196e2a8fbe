// Package queue runs message queues. Each lives in the shard that its name
// hashes to, and keeps its stored messages in that shard's cells. A node's
// office has the shards that the node owns.
//
// A shard takes parts, polls and time, and gives acknowledgements, mail and
// cells to write. It knows no link and decodes no argument.
package queue

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

// liveBytes of live messages wait for a slow listener or group. It misses those that come meanwhile.
const liveBytes = 64 << 20

var everything = &messages.Range{Count: math.MaxInt64}

// queue has each stored message's payload once. Its other shelves refer to those.
type queue struct {
	shard *shard
	id    int64
	name  string

	payloads *shelf.Shelf
	// waiting is what no listener has handled, and requests what each later one gets too.
	waiting, requests *shelf.Shelf
	copies            []*copyOf // oldest first
	joiners           []*listener
	due               []*listener // to be looked at, unless all are
	heard             time.Time   // when any listener that has joined last polled
	// holderAt is the copy that last had a payload which another had handled. The next search starts there.
	holderAt int
	// tried has the messages that a listener has died with, and how often.
	tried messages.Backlog

	// committing counts the posts that wait for the journal, or for one that does.
	committing int
	nextExpiry int64 // Unix nanoseconds; 0 if there is none
	expired    int64
	missed     int64
	active     time.Time // when it last had a post or a listener

	saved, changed bool // its own cell
	retired        []*shelf.Shelf
	// Its session is closed, or has been missing from the grid since then.
	doomed       bool
	missingSince time.Time
}

// copyOf is the messages that one listener, or one group, has yet to handle.
type copyOf struct {
	id        int64
	group     string
	exclusive bool
	listeners []*listener
	turn      int
	known     bool // every listener has said what it holds, or is taken for dead
	pending   *shelf.Shelf
	// ready is what is pending, has committed and is with no listener; and the live messages.
	ready messages.Lanes
}

func (s *shard) newQueue(id int64, name string, now time.Time) *queue {
	q := &queue{shard: s, id: id, name: name, active: now}
	q.payloads, q.waiting, q.requests = q.newShelf(payloadsKey), q.newShelf(waitingKey), q.newShelf(requestsKey)
	s.queues[name] = q
	return q
}

func (q *queue) newShelf(kind byte, numbers ...int64) *shelf.Shelf {
	return shelf.New(shelf.Key(shelf.Key(nil, shelvesKey, q.id), kind, numbers...))
}

// holders are the shelves that keep a payload alive.
func (q *queue) holders(yield func(*shelf.Shelf) bool) {
	if !yield(q.waiting) || !yield(q.requests) {
		return
	}
	for _, c := range q.copies {
		if !yield(c.pending) {
			return
		}
	}
}

func (q *queue) retains(flags uint64) bool {
	return flags&messages.FlagRequest != 0 && messages.QueueSession(q.name) != "" && strings.HasSuffix(q.name, messages.InstancesQueue)
}

// admit says why there is no room for more. A listener that has gone makes room by being given up.
func (q *queue) admit(bytes int) error {
	limit := q.shard.limit
	full := func(s *shelf.Shelf) bool { return s.Count() > 0 && s.Bytes()+int64(bytes) > limit }
	for _, c := range slices.Clone(q.copies) {
		switch {
		case !full(c.pending):
		case c.group != "":
			return q.pastLimit("group " + c.group)
		case c.listeners[0].silent(deadAfter):
			q.dismiss(c.listeners[0])
		default:
			return q.pastLimit("a listener")
		}
	}
	if full(q.waiting) || full(q.requests) {
		return q.pastLimit("its next listener")
	}
	return nil
}

func (q *queue) pastLimit(whom string) error {
	return messages.Errorf(messages.ErrLimit, "%v: queue %q is full of messages for %s, and the limit is %s (the nodes' --max-queue)",
		messages.ErrLimit, q.name, whom, humanize.IBytes(uint64(q.shard.limit)))
}

// post takes messages whose flags are their span's version. With only set, they are for that copy alone.
func (q *queue) post(span *messages.Span, lifetime time.Duration, only *copyOf) {
	s := q.shard
	q.active = s.now
	if span.Live() {
		s.stir(q)
		q.inTurn(false, func() { q.broadcast(span) })
		return
	}
	box := q.payloads.Add(span, "")
	if lifetime == 0 && strings.HasPrefix(q.name, messages.ClientQueues) {
		lifetime = messages.RowLife // its client may never listen
	}
	if lifetime > 0 {
		box.Expires = s.now.UnixNano() + int64(min(lifetime, math.MaxInt64/2))
		q.noteExpiry(box)
	}
	q.waiting.Refer(box)
	if q.retains(span.Version) && only == nil {
		q.requests.Refer(box)
	}
	for _, c := range q.copies {
		if only == nil || c == only {
			c.pending.Refer(box)
		}
	}
	q.record()
	q.inTurn(true, func() {
		box.Committed = true
		s.cache.keep(box)
		for _, c := range q.copies {
			if label := c.pending.Find(box.All.First); label != nil {
				q.offer(c, label)
			}
		}
	})
}

// inTurn releases a post after the next commit if it is stored, and in any case after those before it.
func (q *queue) inTurn(stored bool, release func()) {
	if !stored && q.committing == 0 {
		release()
		return
	}
	q.committing++
	q.shard.afterCommit(func() {
		q.committing--
		release()
		q.shard.stir(q)
	})
}

func isLive(flags uint64) bool { return flags&messages.FlagLive != 0 }

func (q *queue) broadcast(span *messages.Span) {
	for _, c := range q.copies {
		if !c.heard(deadAfter) {
			continue
		}
		if count, bytes := c.ready.Size(isLive); bytes+int(count)*liveOverhead < liveBytes {
			c.ready.Insert(span)
		} else {
			q.missed += span.Count
			c.listeners[0].missed += span.Count
		}
	}
}

// liveOverhead makes empty messages count.
const liveOverhead = 32

// offer makes what a copy's label keeps ready for its listeners.
func (q *queue) offer(c *copyOf, label *shelf.Box) {
	for _, kept := range label.Kept {
		c.ready.Insert(&messages.Span{First: kept.First, Count: kept.Count, Version: label.Version})
	}
	for _, tried := range q.tried.Within(label.All) {
		for _, span := range c.ready.Remove(tried.Range()) {
			c.ready.Insert(withAttempts(span, max(span.Attempts, tried.Attempts)))
		}
	}
}

func withAttempts(span *messages.Span, attempts uint32) *messages.Span {
	return &messages.Span{First: span.First, Count: span.Count, Version: span.Version, Attempts: attempts}
}

// handled takes the listener's word that it is done with some messages.
func (l *listener) handled(numbers *messages.Range) {
	q, c, elsewhere := l.queue, l.copy, numbers.Count
	for _, span := range l.sent.Remove(numbers.First, numbers.Count) {
		elsewhere -= span.Count
	}
	if elsewhere > 0 {
		c.forget(numbers)
	}
	if c.pending.Remove(numbers)+q.waiting.Remove(numbers) > 0 { // one that was given up for dead may have only the latter
		q.tried.Remove(numbers.First, numbers.Count)
		q.sweep(numbers)
	}
}

func (c *copyOf) forget(numbers *messages.Range) {
	c.ready.Remove(numbers)
	for _, l := range c.listeners {
		l.sent.Remove(numbers.First, numbers.Count)
	}
}

// sweep deletes the payloads among some numbers that nothing refers to.
func (q *queue) sweep(numbers *messages.Range) {
	var unused []*shelf.Box
	for box := range q.payloads.From(numbers.First) {
		if box.All.First >= numbers.End() {
			break
		}
		if !q.refersTo(box.All.First) {
			unused = append(unused, box)
		}
	}
	for _, box := range unused {
		q.payloads.Remove(box.All)
	}
	q.record()
}

func (q *queue) refersTo(number int64) bool {
	if q.waiting.Find(number) != nil || q.requests.Find(number) != nil {
		return true
	}
	for range q.copies {
		q.holderAt %= len(q.copies)
		if q.copies[q.holderAt].pending.Find(number) != nil {
			return true
		}
		q.holderAt++
	}
	return false
}

// discard deletes messages for everyone.
func (q *queue) discard(numbers *messages.Range) {
	for holder := range q.holders {
		holder.Remove(numbers)
	}
	for _, c := range q.copies {
		c.forget(numbers)
	}
	q.tried.Remove(numbers.First, numbers.Count)
	q.payloads.Remove(numbers)
	q.shard.touch(q)
}

func (q *queue) noteExpiry(box *shelf.Box) {
	if box.Expires != 0 && (q.nextExpiry == 0 || box.Expires < q.nextExpiry) {
		q.nextExpiry = box.Expires
	}
}

func (q *queue) isExpired(box *shelf.Box) bool {
	return box.Expires != 0 && box.Expires <= q.shard.now.UnixNano()
}

func (q *queue) expire(box *shelf.Box) {
	before := q.waiting.Count()
	q.discard(box.All)
	q.expired, q.active = q.expired+before-q.waiting.Count(), q.shard.now
}

// expiryPause for each box lies between two searches of a queue, so a long one
// is not searched at every tick. Nothing that has expired is delivered meanwhile.
const expiryPause = 20 * time.Microsecond

func (q *queue) expireAll() {
	if q.nextExpiry == 0 || q.nextExpiry > q.shard.now.UnixNano() {
		return
	}
	q.nextExpiry = 0
	boxes := slices.Collect(q.payloads.From(0))
	for _, box := range boxes {
		if q.isExpired(box) {
			q.expire(box)
		} else {
			q.noteExpiry(box)
		}
	}
	if q.nextExpiry != 0 {
		q.nextExpiry = max(q.nextExpiry, q.shard.now.UnixNano()+int64(len(boxes))*int64(expiryPause))
	}
}

// purge deletes a group's messages, or all if none is named, and forgets such groups as have no listener.
func (q *queue) purge(group string) {
	if group == "" {
		q.discard(everything)
	}
	for _, c := range slices.Clone(q.copies) {
		if group != "" && c.group != group {
			continue
		}
		for _, label := range slices.Collect(c.pending.From(0)) {
			if !slices.ContainsFunc(q.copies, func(other *copyOf) bool { return other != c && other.pending.Find(label.All.First) != nil }) {
				q.waiting.Remove(label.All)
			}
		}
		c.pending.Remove(everything)
		c.forget(everything)
		if len(c.listeners) == 0 {
			q.removeCopy(c)
		}
	}
	q.sweep(everything)
}

func (q *queue) status() *messages.QueueStatus {
	status := &messages.QueueStatus{Name: q.name, Messages: q.waiting.Count(), Bytes: q.payloads.Bytes(), Expired: q.expired, Missed: q.missed}
	for _, c := range q.copies {
		entry := &messages.QueueStatus_Copy{Group: c.group, Exclusive: c.exclusive, Messages: c.pending.Count(), Bytes: c.pending.Bytes()}
		for _, l := range c.listeners {
			if !l.silent(absentAfter) {
				entry.Listeners++
			}
		}
		status.Copies = append(status.Copies, entry)
	}
	return status
}
