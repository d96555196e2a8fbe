package client

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A listener holds this much work ahead. In a group it holds little, since another might be free sooner.
	aheadAlone   = 200 * time.Millisecond
	aheadInGroup = 20 * time.Millisecond
	aheadCount   = 128 << 10
	aheadBytes   = 8 << 20
	// Once a handler has run for stallTime, the rest of a group get what its listener holds ahead.
	stallTime = 250 * time.Millisecond
)

// subscription is a listener on one queue. The listener's lock guards it.
type subscription struct {
	listener *Listener
	queue    string
	shard    uint64
	options  listenOptions
	id       uint64      // its name in the queue
	request  uint64      // and in the sender
	refused  atomic.Bool // its last Poll found no queue

	mailWay

	round, polls, mails uint64
	count, bytes        int64 // sent to it in this round
	answered            uint64
	horizon             int64 // above every message that it has heard of

	buffer  messages.Lanes
	running []*run
	// outcomes has what is handled and not yet in a Poll, and unconfirmed the Polls that are not yet stored.
	outcomes    *messages.Poll
	unconfirmed []*messages.Poll
	withheld    []*messages.Range // from the outcomes, until Confirm
	polled      time.Time
	allowed     int64 // by its last Poll

	changed signal // for its Listen

	stocked                bool // it is on the listener's list of that name
	joined, leaving, ended bool
	stalled                bool // it takes nothing from its group until the running handler returns
	refusal                error
}

func newSubscription(l *Listener, queue string, options listenOptions) *subscription {
	s := l.sender
	sub := &subscription{listener: l, queue: queue, shard: messages.QueueShard(queue), options: options, id: rand.Uint64(), outcomes: &messages.Poll{}}
	s.mu.Lock()
	s.lastRead++
	sub.request, s.subscriptions[s.lastRead] = s.lastRead, sub
	s.mu.Unlock()
	sub.newRound()
	return sub
}

func (sub *subscription) wants() (wants []*messages.Want) {
	for _, r := range sub.listener.receivers {
		switch {
		case !r.covers(sub) || sub.leaving:
		case !r.serves && !r.handling() && sub.buffer.Next(r.want.Matches) == nil:
			wants = append(wants, &messages.Want{With: r.want.With, Starved: true})
		default:
			wants = append(wants, r.want)
		}
	}
	return wants
}

// room is how many more messages, and bytes, it should be sent.
func (sub *subscription) room(wants []*messages.Want) (count, bytes int64) {
	if sub.stalled {
		return -1, 0 // not even one with Priority
	}
	held, size := sub.buffer.Size(func(flags uint64) bool { return messages.Wanted(wants, flags) })
	// Only the first counts: the others are of Waits inside its handler, which need room of their own.
	if len(sub.running) == 1 && len(wants) == 1 {
		held += sub.running[0].span.Count
	}
	return sub.window() - held, aheadBytes - int64(size)
}

func (sub *subscription) window() int64 {
	if sub.options.grouped {
		return min(sub.listener.pace.Fit(aheadInGroup), aheadCount)
	}
	return min(sub.listener.pace.Fit(aheadAlone), aheadCount)
}

// poll queues the next Poll, and returns its number.
func (sub *subscription) poll(asks bool) uint64 {
	m, s := sub.outcomes, sub.listener.sender
	sub.polls++
	sub.outcomes, sub.polled = &messages.Poll{}, time.Now()
	m.Queue, m.Listener, m.Round, m.Number, m.Asks, m.Leaves, m.Wants = sub.queue, sub.id, sub.round, sub.polls, asks, sub.leaving, sub.wants()
	count, bytes := sub.room(m.Wants)
	m.Count, m.Bytes = sub.count+count, sub.bytes+bytes
	sub.allowed = m.Count
	if len(m.Handled) > 0 {
		sub.unconfirmed = append(sub.unconfirmed, m)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	read := &messages.Read{Id: sub.request, Kind: messages.Read_POLL, Shards: []uint64{sub.shard}, Poll: m}
	sub.chooseWay(read)
	s.outbox = append(s.outbox, parcel{sub.via, read})
	return sub.polls
}

// newRound tells the queue all that the listener has and has done. Whatever else has been sent to it is sent again.
func (sub *subscription) newRound() {
	m := sub.outcomes
	for _, earlier := range sub.unconfirmed {
		m.Handled, m.Failures = append(m.Handled, earlier.Handled...), append(m.Failures, earlier.Failures...)
	}
	held := sub.buffer.Spans()
	for _, r := range sub.running {
		held = append(held, r.held())
	}
	m.Held = messages.Ranges(slices.DeleteFunc(held, (*messages.Span).Live))
	for _, numbers := range sub.withheld {
		m.Held = messages.AppendRange(m.Held, numbers.First, numbers.Count)
	}
	m.Group, m.Exclusive, m.Joined = sub.options.group, sub.options.excluding, sub.joined
	sub.round, sub.pausedBy = sub.round+1, 0
	sub.polls, sub.mails, sub.count, sub.bytes, sub.answered, sub.unconfirmed = 0, 0, 0, 0, 0, nil
	sub.poll(true)
}

// beat shows the queue that the listener lives, and either of them whether anything has been lost.
func (sub *subscription) beat() {
	l := sub.listener
	l.locked(func() {
		for _, r := range sub.running {
			r.report()
		}
		switch {
		case sub.ended:
		case sub.options.grouped && !sub.stalled && l.current != nil && time.Since(l.current.started) > stallTime:
			sub.stall()
		default:
			sub.poll(true)
		}
	})
	l.changed.notify() // those who wait look at the grid's trouble
	sub.changed.notify()
}

// stall gives the group back all the stored messages but the one in hand.
func (sub *subscription) stall() {
	l := sub.listener
	l.interrupt.Store(true) // first, so that no message after the one that is counted here can start
	if r := l.current; r.subscription == sub && !r.span.Live() {
		r.limit = r.done.Load() + 1
	}
	sub.stalled, l.stalled = true, append(l.stalled, sub)
	sub.giveBack(func(*messages.Span) bool { return true })
}

func (sub *subscription) resume() {
	sub.stalled = false
	if !sub.ended {
		sub.poll(false)
	}
}

func (sub *subscription) take(m *messages.Mail) {
	l := sub.listener
	defer l.changed.notify()
	defer sub.changed.notify()
	l.locked(func() {
		if sub.ended {
			return
		}
		current := m.Round == sub.round
		inOrder := current && m.Number == sub.mails+1
		sub.keep(m.Spans, inOrder)
		l.missed.Add(m.Missed)
		switch {
		case m.Error != nil && (current || sub.leaving): // a later round gets an answer of its own
			sub.refuse(m.Error.Err())
		case inOrder:
			sub.advance(m)
		case current:
			sub.newRound()
		}
	})
}

// keep buffers messages. The stored ones of a Mail that is out of order come again; the live ones would not.
func (sub *subscription) keep(spans []*messages.Span, inOrder bool) {
	for _, span := range spans {
		if !inOrder && !span.Live() {
			continue
		}
		if span.Expires > 0 {
			span.Expires += int64(time.Since(began))
		}
		sub.horizon = max(sub.horizon, span.End())
		sub.buffer.Remove(span.Range())
		sub.hold(span)
		if span.Urgent() {
			sub.listener.interrupt.Store(true)
		}
	}
}

func (sub *subscription) hold(span *messages.Span) {
	sub.buffer.Insert(span)
	sub.listener.hadUrgent = sub.listener.hadUrgent || span.Urgent()
	sub.stock()
}

// began is where the clock of buffered messages' expiry starts.
var began = time.Now()

func (sub *subscription) advance(m *messages.Mail) {
	sub.mails, sub.count, sub.bytes = m.Number, m.Count, m.Bytes
	if m.Answers > 0 && (sub.pausedBy == 0 || m.Answers < sub.pausedBy) {
		sub.answered, sub.horizon = m.Answers, max(sub.horizon, m.Horizon)
	}
	if m.Stored > 0 {
		sub.joined = true
		sub.unconfirmed = slices.DeleteFunc(sub.unconfirmed, func(p *messages.Poll) bool { return p.Number <= m.Stored })
	}
	if m.Lapsed {
		sub.listener.problems = append(sub.listener.problems,
			fmt.Errorf("the listener was out of touch with queue %q for too long, and has missed what others handled meanwhile", sub.queue))
	}
	if sub.pausedBy > 0 && m.Answers >= sub.pausedBy {
		sub.takeShortcut()
	} else if m.Probes || (len(m.Spans) > 0 && sub.count >= sub.allowed && sub.wastedRoom(m.Spans)) {
		sub.poll(false)
	}
}

// wastedRoom reports whether spans that were under way for an earlier Serve or Wait have used the room of the present ones.
func (sub *subscription) wastedRoom(spans []*messages.Span) bool {
	wants := sub.wants()
	return len(wants) > 0 && slices.ContainsFunc(spans, func(span *messages.Span) bool { return !messages.Wanted(wants, span.Version) })
}

func (sub *subscription) refuse(cause error) {
	if sub.joined && !sub.leaving {
		sub.listener.problems = append(sub.listener.problems, fmt.Errorf("the listener was out of touch, and is no longer listening: %w", cause))
	}
	sub.refusal = cause
	sub.end()
}

// giveBack has the queue take back some of the stored messages.
func (sub *subscription) giveBack(chosen func(*messages.Span) bool) {
	for _, span := range sub.buffer.Spans() {
		if !span.Live() && chosen(span) {
			sub.buffer.Remove(span.Range())
		}
	}
	sub.newRound()
}

// part tells the queue that a Serve or a Wait has ended.
func (sub *subscription) part(r *receiver) {
	// What a filter has fetched and left would overtake the messages that it had passed, so it is fetched again in its turn.
	from := int64(math.MaxInt64)
	if r.want.With != 0 {
		if left := sub.buffer.Next(func(flags uint64) bool { return r.want.Matches(flags) && flags&keepsNoTurn == 0 }); left != nil {
			from = left.First
		}
	}
	if !sub.options.grouped && from == math.MaxInt64 {
		sub.poll(false)
		return
	}
	wants := sub.wants()
	sub.giveBack(func(span *messages.Span) bool {
		return span.First >= from || (sub.options.grouped && !messages.Wanted(wants, span.Version))
	})
}

const keepsNoTurn = messages.FlagPriority | messages.FlagLive

func (sub *subscription) leave() {
	if !sub.leaving && !sub.ended {
		for _, r := range sub.running {
			r.report()
		}
		sub.leaving = true
		sub.poll(true)
	}
}

func (sub *subscription) end() {
	l, s := sub.listener, sub.listener.sender
	sub.ended, sub.buffer = true, messages.Lanes{}
	sub.changed.notify()
	l.subscriptions = slices.DeleteFunc(l.subscriptions, func(other *subscription) bool { return other == sub })
	if sub.stocked {
		sub.stocked, l.stocked = false, slices.DeleteFunc(l.stocked, func(other *subscription) bool { return other == sub })
	}
	if l.client.task == nil {
		l.client.home.CompareAndSwap(&sub.queue, nil)
	}
	s.mu.Lock()
	delete(s.subscriptions, sub.request)
	s.mu.Unlock()
}
