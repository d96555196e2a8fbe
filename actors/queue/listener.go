package queue

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// Listeners poll twice a second. One that has been silent for absentAfter gives way to a newcomer.
	absentAfter = 3 * time.Second
	// After deadAfter, which is longer than a client takes to leave a frozen node, others get what it had.
	deadAfter = 8 * time.Second
	// maxProbes listeners are asked whether they live. The others poll soon enough.
	maxProbes = 3
)

// listener is a client's listener as one queue knows it.
type listener struct {
	id    uint64
	queue *queue
	copy  *copyOf // nil while it joins
	heard time.Time
	dead  bool // what it had has been given to others
	// unrecorded counts the commits that its mail waits for.
	unrecorded int

	// The way back to it.
	client, request uint64
	// first is the Poll that began its round, and last the latest. Both are nil until it has polled this node.
	first, last *messages.Poll
	arrived     time.Time // of its first Poll, while it joins

	sent             messages.Backlog // stored messages that it has not handled
	count, bytes     int64            // sent in this round
	mails            uint64
	asked, stored    uint64 // Polls that it has yet to hear are answered, and stored
	missed           int64
	lapsed, probed   bool
	reading, leaving bool
	due              bool // it is on its queue's list of that name
}

func (l *listener) silent(d time.Duration) bool { return l.queue.shard.now.Sub(l.heard) >= d }

func (c *copyOf) heard(within time.Duration) bool {
	return slices.ContainsFunc(c.listeners, func(l *listener) bool { return !l.silent(within) })
}

func (q *queue) listeners(yield func(*listener) bool) {
	for _, c := range q.copies {
		for _, l := range c.listeners {
			if !yield(l) {
				return
			}
		}
	}
}

// poll takes a listener's word.
func (s *shard) poll(read *messages.Read) {
	m := read.Poll
	l := s.listeners[m.Listener]
	if l == nil && m.Leaves {
		// An owner that has been replaced would not know it either, so this waits for a commit.
		s.afterCommit(func() {
			s.send(read.From, read.Id, &messages.Mail{Round: m.Round, Error: messages.ToError(messages.ErrClosed)})
		})
		return
	}
	if l == nil {
		l = &listener{id: m.Listener, arrived: s.now}
	}
	switch {
	case l.first != nil && m.Round < l.first.Round, l.leaving:
		return
	case m.Number != 1 && (l.first == nil || m.Round != l.first.Round || m.Number != l.last.Number+1):
		s.send(read.From, read.Id, &messages.Mail{Round: m.Round})
		return
	}
	l.client, l.request, l.heard, l.dead, l.last = read.From, read.Id, s.now, false, m
	if m.Number == 1 {
		l.first, l.count, l.bytes, l.mails, l.asked, l.stored = m, 0, 0, 0, 0, 0
	}
	if m.Asks {
		l.asked = m.Number
	}

	switch {
	case l.queue == nil:
		l.queue = s.queue(m.Queue)
		s.listeners[l.id], l.queue.joiners = l, append(l.queue.joiners, l)
		l.queue.probe()
	case l.copy == nil && m.Number > 1: // until it has joined, all that it says is kept as its first word
		l.first.Handled, l.first.Failures = append(l.first.Handled, m.Handled...), append(l.first.Failures, m.Failures...)
	case l.copy != nil:
		l.queue.heard = s.now
		l.take(m)
	}
	l.queue.active = s.now
	l.heed()
}

func (l *listener) take(m *messages.Poll) {
	q, c := l.queue, l.copy
	if m.Number == 1 {
		kept := l.sent.RemoveAll(m.Held)
		l.giveBack()
		l.sent.Insert(kept...)
		for _, held := range m.Held {
			for _, span := range c.ready.Remove(held) {
				if !span.Live() {
					l.sent.Insert(span)
				}
			}
		}
	}
	for _, failure := range m.Failures {
		if c.pending.Keeps(failure.Number) {
			q.shard.addLetter(q.name, c.id, failure.Envelope, failure.Error)
		}
	}
	for _, numbers := range m.Handled {
		l.handled(numbers)
	}
	last := l.last
	if last.Leaves {
		l.leave()
	} else if m.Number == 1 || len(m.Handled) > 0 {
		q.shard.afterCommit(func() {
			if l.last.Round == last.Round {
				l.stored = last.Number
				l.heed()
			}
		})
	}
}

// giveBack makes what has been sent to the listener ready again, for it or its group.
func (l *listener) giveBack() {
	c, sent := l.copy, l.sent.TakeAll()
	c.ready.Restore(sent)
	if len(sent) > 0 && c.group != "" {
		l.queue.shard.stir(l.queue)
	}
}

// leave has the listener forgotten once that has committed, so that a repeat of its last word finds it gone.
func (l *listener) leave() {
	q, s := l.queue, l.queue.shard
	q.dismiss(l)
	l.leaving, s.listeners[l.id] = true, l
	s.afterCommit(func() {
		delete(s.listeners, l.id)
		l.end(messages.ErrClosed)
	})
}

func (l *listener) end(cause error) {
	l.queue.shard.send(l.client, l.request, &messages.Mail{Round: l.first.Round, Error: messages.ToError(cause)})
}

// probe hastens the news of whether anyone else still listens.
func (q *queue) probe() {
	probes := 0
	for l := range q.listeners {
		if l.first != nil && !l.silent(absentAfter) {
			l.probed, probes = true, probes+1
			l.heed()
			if probes == maxProbes {
				return
			}
		}
	}
}

// admitJoiners decides on each newcomer once another listener has been heard since it came, or all are absent.
// So a program that is restarted finds its name free and its messages in order.
func (q *queue) admitJoiners() {
	for len(q.joiners) > 0 {
		l, company, unsure := q.joiners[0], false, false
		for other := range q.listeners {
			company = other.first != nil && !other.heard.Before(l.arrived) && !other.silent(absentAfter)
			if company {
				break
			}
			unsure = unsure || !other.silent(absentAfter)
			if unsure && q.heard.Before(l.arrived) {
				break
			}
		}
		if !company && unsure {
			return
		}
		q.joiners = q.joiners[1:]
		exclusive := l.first.Exclusive || slices.ContainsFunc(q.copies, func(c *copyOf) bool { return c.exclusive })
		if exclusive && company {
			delete(q.shard.listeners, l.id)
			q.shard.afterCommit(func() { // which an owner that has been replaced never sees
				l.end(messages.Errorf(messages.ErrTaken, "queue %q has another listener, and one of the two is exclusive", q.name))
			})
			continue
		}
		if !company {
			q.displace(exclusive)
		}
		q.join(l, !company)
		q.probe()
	}
}

// displace makes way for a newcomer, once all other listeners are absent.
func (q *queue) displace(exclusive bool) {
	for _, absent := range slices.Collect(q.listeners) {
		if exclusive {
			q.dismiss(absent)
		} else {
			q.bury(absent)
		}
	}
}

func (q *queue) join(l *listener, alone bool) {
	m := l.first
	at := -1
	if m.Group != "" {
		at = slices.IndexFunc(q.copies, func(c *copyOf) bool { return c.group == m.Group })
	}
	if at < 0 {
		c := &copyOf{id: q.shard.number(1), group: m.Group, exclusive: m.Exclusive}
		c.pending = q.newShelf(pendingKey, c.id)
		l.lapsed = m.Joined && m.Group == "" && len(q.copies) > 0
		at, q.copies = len(q.copies), append(q.copies, c)
		if !m.Joined {
			q.give(c, slices.Collect(q.requests.From(0)))
		}
	}
	l.copy, l.heard, q.heard = q.copies[at], q.shard.now, q.shard.now
	l.copy.listeners = append(l.copy.listeners, l)
	if alone {
		q.give(l.copy, slices.Collect(q.waiting.From(0)))
	}
	q.changed = true
	q.record()
	l.awaitRecord()
	l.take(m)
}

// awaitRecord holds the listener's mail back until its place and its messages have
// committed. Otherwise the next owner would not know what it has, and send that again.
func (l *listener) awaitRecord() {
	l.unrecorded++
	l.queue.shard.afterCommit(func() {
		l.unrecorded--
		l.heed()
	})
}

// give adds to a copy those of some labels' messages that it does not have.
func (q *queue) give(c *copyOf, labels []*shelf.Box) {
	for _, label := range labels {
		if c.pending.Find(label.All.First) == nil {
			if own := c.pending.Refer(label); q.payloads.Find(label.All.First).Committed {
				q.offer(c, own)
			}
			q.shard.touch(q)
		}
	}
}

// bury gives others what a listener has died with. It may yet come back.
func (q *queue) bury(l *listener) {
	if l.dead {
		return
	}
	had := l.sent.TakeAll()
	for i, span := range had {
		had[i] = withAttempts(span, span.Attempts+1)
		q.tried.Remove(span.First, span.Count)
		q.tried.Insert(had[i])
	}
	l.copy.ready.Restore(had)
	q.shard.stir(q)
	// If it does, it must say what it has.
	l.dead, l.first, l.last = true, nil, &messages.Poll{}
	q.passOn(l.copy)
}

// passOn gives the oldest living listener what nobody has handled and only one that is gone has.
func (q *queue) passOn(gone *copyOf) {
	if gone.group != "" || gone.pending.Count() == 0 || q.waiting.Count() == 0 {
		return
	}
	living := slices.DeleteFunc(slices.Clone(q.copies), func(c *copyOf) bool { return c == gone || !c.heard(absentAfter) })
	if len(living) == 0 {
		return
	}
	orphans := slices.DeleteFunc(slices.Collect(q.waiting.From(0)), func(label *shelf.Box) bool {
		return gone.pending.Find(label.All.First) == nil ||
			slices.ContainsFunc(living, func(c *copyOf) bool { return c.pending.Find(label.All.First) != nil })
	})
	if len(orphans) == 0 {
		return
	}
	q.give(living[0], orphans)
	for _, l := range living[0].listeners {
		l.awaitRecord()
	}
}

// dismiss forgets a listener. A group's copy stays for its next.
func (q *queue) dismiss(l *listener) {
	c := l.copy
	if !l.last.GetLeaves() {
		q.bury(l)
	}
	l.giveBack()
	c.listeners = without(c.listeners, l)
	delete(q.shard.listeners, l.id)
	l.copy, q.changed = nil, true
	q.record()
	if c.group == "" {
		q.passOn(c)
		q.removeCopy(c)
	} else if len(c.listeners) == 0 {
		c.takeLive()
	}
}

func (q *queue) removeCopy(c *copyOf) {
	q.copies = without(q.copies, c)
	labels := slices.Collect(c.pending.From(0))
	c.pending.Remove(everything)
	for _, label := range labels {
		q.sweep(label.All)
	}
	q.retired, q.changed = append(q.retired, c.pending), true
	q.record()
}

func without[T comparable](list []T, item T) []T {
	at := slices.Index(list, item)
	return slices.Delete(list, at, at+1)
}

// review looks at what time has changed.
func (q *queue) review() {
	q.expireAll()
	for _, l := range slices.Collect(q.listeners) {
		if l.silent(messages.ClientGrace) {
			q.dismiss(l)
		} else if l.silent(deadAfter) {
			q.bury(l)
		}
	}
}
