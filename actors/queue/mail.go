package queue

import (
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

// deliver sends each listener what it has room for, and what else it is to hear.
func (q *queue) deliver() {
	for _, c := range q.copies {
		// On a new node, a listener that has yet to poll may hold any of the messages.
		unknown := slices.ContainsFunc(c.listeners, func(l *listener) bool { return l.first == nil && !l.silent(absentAfter) })
		listeners := slices.Concat(c.listeners[c.turn%max(len(c.listeners), 1):], c.listeners[:c.turn%max(len(c.listeners), 1)])
		for _, l := range listeners {
			before := l.count
			if l.first != nil && !unknown {
				l.deliver()
			}
			if l.count > before {
				c.turn++
			}
		}
	}
}

func (l *listener) deliver() {
	for more := true; more && !l.reading; {
		spans, boxes := l.pick()
		if more = len(spans) > 0; !more {
			break
		}
		l.reading = true
		s, first := l.queue.shard, l.first
		l.queue.payloads.Read(s.store, boxes, s.later, func(stored []*messages.Span, err error) {
			if l.reading = false; err != nil {
				s.fail(err)
			} else if l.first == first && l.copy != nil {
				l.mail(&messages.Mail{Spans: l.queue.fill(spans, boxes, stored)})
			}
			s.stir(l.queue)
		})
	}
	if !l.reading && (l.asked != 0 || l.stored != 0 || l.probed) {
		l.mail(&messages.Mail{Answers: l.asked, Horizon: l.queue.shard.next})
		l.asked = 0
	}
}

// pick takes the listener's next messages, and finds the boxes of those that are stored.
func (l *listener) pick() (spans []*messages.Span, boxes []*shelf.Box) {
	q, c := l.queue, l.copy
	wanted := func(flags uint64) bool { return messages.Wanted(l.last.Wants, flags) }
	for size := int64(0); size < mailBytes; {
		next := c.ready.Next(wanted)
		if next == nil {
			break
		}
		count, bytes := l.room(next)
		if count <= 0 || bytes <= 0 {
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
		if spans = append(spans, span); !span.Live() {
			l.sent.Insert(span)
		}
		weight := total * span.Count / next.Count
		l.count, l.bytes, size = l.count+span.Count, l.bytes+weight, size+weight
	}
	return spans, boxes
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
			if boxes, stored = boxes[1:], stored[1:]; whole == nil {
				continue
			}
			span = withAttempts(span, span.Attempts)
			if span.Packed = whole.Slice(span.First, span.Count).Packed; box.Expires != 0 {
				span.Expires = max(box.Expires-q.shard.now.UnixNano(), 1)
			}
		}
		filled = append(filled, span)
	}
	return filled
}

func (l *listener) mail(m *messages.Mail) {
	l.mails++
	m.Round, m.Number, m.Stored, m.Missed, m.Lapsed, m.Probes = l.first.Round, l.mails, l.stored, l.missed, l.lapsed, l.probed
	m.Count, m.Bytes = l.count, l.bytes
	l.stored, l.missed, l.lapsed, l.probed = 0, 0, false, false
	l.queue.shard.send(l.client, l.request, m)
}
