package queue

import (
	"cmp"
	"math"
	"slices"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	mailBytes = 1 << 20
	// A listener that has no room still gets this many messages with Priority. In a group, another might have room.
	urgentAlone   = 1024
	urgentInGroup = 1
)

// heed has only this listener looked at. That keeps a poll's cost from growing with the queue's other listeners.
func (l *listener) heed() {
	q := l.queue
	if !l.due {
		l.due, q.due = true, append(q.due, l)
	}
	q.settleSoon()
}

// settleSoon has the queue settled, without a look at listeners for whom nothing has changed.
func (q *queue) settleSoon() {
	if _, listed := q.shard.stirred[q]; !listed {
		q.shard.stirred[q] = false
	}
}

// record has the queue written, after a change that gives no listener anything new.
func (q *queue) record() {
	q.shard.dirty[q] = true
	q.settleSoon()
}

// deliver sends the listeners what they have room for, and what else they are to hear.
func (q *queue) deliver() {
	everyone, due := q.shard.stirred[q], q.due
	q.due = nil
	for _, l := range due {
		l.due = false
		switch {
		case everyone || l.copy == nil:
		case l.copy.known:
			l.takeTurn()
		default:
			l.copy.deliver()
		}
	}
	if everyone {
		for _, c := range q.copies {
			c.deliver()
		}
	}
}

func (c *copyOf) deliver() {
	// On a new node, a listener that has yet to poll may hold any of the messages.
	c.known = c.known || !slices.ContainsFunc(c.listeners, func(l *listener) bool { return l.first == nil && !l.dead && !l.silent(deadAfter) })
	if !c.known {
		return
	}
	start := c.turn
	for i := range c.listeners {
		if l := c.listeners[(start+i)%len(c.listeners)]; l.isOwedWord() || !c.ready.Empty() {
			l.takeTurn()
		}
	}
}

func (l *listener) takeTurn() {
	before, c := l.count, l.copy
	if l.first != nil && l.unrecorded == 0 {
		l.deliver()
	}
	if l.count > before {
		c.turn++
	}
}

func (l *listener) isOwedWord() bool { return l.asked != 0 || l.stored != 0 || l.probed }

func (l *listener) deliver() {
	for more := true; more && !l.reading; {
		spans, boxes := l.pick()
		more = len(spans) > 0
		if !more {
			break
		}
		l.reading = true
		s, c, first := l.queue.shard, l.copy, l.first
		l.queue.payloads.Read(s.store, boxes, s.later, func(stored []*messages.Span, err error) {
			l.reading = false
			switch {
			case err != nil:
				s.fail(err)
			case l.first == first && l.copy != nil:
				l.mail(&messages.Mail{Spans: l.queue.fill(spans, boxes, stored)})
			case len(c.listeners) > 0: // the stored ones are back already
				c.ready.Restore(slices.DeleteFunc(spans, func(span *messages.Span) bool { return !span.Live() }))
				s.stir(l.queue)
			}
			l.heed()
		})
	}
	if !l.reading && l.isOwedWord() {
		l.mail(&messages.Mail{Answers: l.asked, Horizon: l.queue.shard.next})
		l.asked = 0
	}
}

// pick takes the listener's next messages, and finds the boxes of those that are stored.
func (l *listener) pick() (spans []*messages.Span, boxes []*shelf.Box) {
	q, c := l.queue, l.copy
	for size := int64(0); size < mailBytes; {
		next, count := l.next()
		if next == nil {
			break
		}
		total := int64(len(next.Packed))
		if !next.Live() {
			box := q.payloads.Find(next.First)
			if q.isExpired(box) {
				q.expire(box)
				continue
			}
			boxes, total = append(boxes, box), box.Size*next.Count/box.All.Count
		}
		span := c.ready.Remove(&messages.Range{First: next.First, Count: min(count, next.Count)})[0]
		spans = append(spans, span)
		if !span.Live() {
			l.sent.Insert(span)
		}
		for _, want := range l.last.Wants {
			want.Starved = want.Starved && !want.Matches(span.Version)
		}
		weight := total * span.Count / next.Count
		l.count, l.bytes, size = l.count+span.Count, l.bytes+weight, size+weight
	}
	return spans, boxes
}

// next is the span that the listener is to get next, if any, and how many of its messages.
func (l *listener) next() (next *messages.Span, count int64) {
	ready, wants := &l.copy.ready, l.last.Wants
	if next = ready.Next(func(flags uint64) bool { return messages.Wanted(wants, flags) }); next == nil {
		return nil, 0
	}
	if count, bytes := l.room(next); count > 0 && bytes > 0 {
		return next, count
	}
	return ready.Next(func(flags uint64) bool {
		return slices.ContainsFunc(wants, func(want *messages.Want) bool { return want.Starved && want.Matches(flags) })
	}), 1
}

func (l *listener) room(next *messages.Span) (count, bytes int64) {
	count, bytes = l.last.Count-l.count, l.last.Bytes-l.bytes
	switch {
	case !next.Urgent():
		return count, bytes
	case l.copy.group == "":
		return count + urgentAlone, bytes + liveBytes
	default:
		return count + urgentInGroup, math.MaxInt64
	}
}

// fill adds the payloads of the spans that are stored, leaving out any that have been deleted meanwhile.
func (q *queue) fill(spans []*messages.Span, boxes []*shelf.Box, stored []*messages.Span) (filled []*messages.Span) {
	for _, span := range spans {
		if !span.Live() {
			box, whole := boxes[0], stored[0]
			boxes, stored = boxes[1:], stored[1:]
			if whole == nil {
				continue
			}
			span = withAttempts(span, span.Attempts)
			span.Packed = whole.Slice(span.First, span.Count).Packed
			if box.Expires != 0 {
				span.Expires = max(box.Expires-q.shard.now.UnixNano(), 1)
			}
		}
		filled = append(filled, span)
	}
	return filled
}

// release sends the live messages, room or not, since the shard's next owner will not
// have them. Those that would overtake a stored one are counted as missed.
func (q *queue) release() {
	q.shard.stir(q)
	q.deliver()
	for _, c := range q.copies {
		at := slices.IndexFunc(c.listeners, func(l *listener) bool { return l.first != nil && !l.silent(absentAfter) })
		if at < 0 {
			continue
		}
		l, mail, size := c.listeners[at], &messages.Mail{}, 0
		stored := c.ready.Next(func(flags uint64) bool {
			return flags&(messages.FlagLive|messages.FlagSyncOnly|messages.FlagPriority) == 0
		})
		for _, span := range c.takeLive() {
			if stored != nil && stored.First < span.First && !span.Urgent() {
				l.missed += span.Count
				continue
			}
			mail.Spans, size = append(mail.Spans, span), size+span.SizeVT()
			if size >= mailBytes {
				l.mail(mail)
				mail, size = &messages.Mail{}, 0
			}
		}
		if size > 0 || l.missed > 0 {
			l.mail(mail)
		}
	}
}

// takeLive removes the live messages, and returns them in order.
func (c *copyOf) takeLive() []*messages.Span {
	live := slices.DeleteFunc(c.ready.Spans(), func(span *messages.Span) bool { return !span.Live() })
	for _, span := range live {
		c.ready.Remove(span.Range())
	}
	slices.SortFunc(live, func(a, b *messages.Span) int { return cmp.Compare(a.First, b.First) })
	return live
}

func (l *listener) mail(m *messages.Mail) {
	l.mails++
	m.Round, m.Number, m.Stored, m.Missed, m.Lapsed, m.Probes = l.first.Round, l.mails, l.stored, l.missed, l.lapsed, l.probed
	m.Count, m.Bytes = l.count, l.bytes
	l.stored, l.missed, l.lapsed, l.probed = 0, 0, false, false
	l.queue.shard.send(l.client, l.request, m)
}
