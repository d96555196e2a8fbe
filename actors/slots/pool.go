// Package slots is a node's slot pool. It holds the tasks that sessions have
// sent ahead, keeps their instances warm and up to date, and decides which
// session deserves each free slot.
//
// Pool makes the decisions: events and time in, messages out, no I/O. The
// actor in actor.go connects it to sessions, blobs and the worker. Neither
// decodes a payload or knows a client.
package slots

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// resultCredit is how many bytes of a session's results and log lines may be on their way to its client.
const resultCredit = 16 << 20

// Action is a message to send: to a session, or to the worker if Session is empty.
type Action struct {
	Session string
	Message messages.Message
}

// Freed is data that a session no longer needs on this node.
type Freed struct {
	Session string
	Data    *messages.Data
}

// Decision is what to do after some events. It is valid until the next event.
type Decision struct {
	Actions []Action
	Freed   []Freed
	// Kill asks for the end of the worker, and then for a call of Crashed.
	Kill bool
	// Wake, unless zero, is when to call Decide again even if nothing happens.
	Wake time.Time
}

// Pool decides for one node. After any event, Decide returns what to do.
type Pool struct {
	slots []*run // nil where one is free
	free  []uint32
	runs  map[uint64]*run // by number, with those that have lent their slots
	// resuming have lent their slots and want one again, first come first.
	resuming []*run

	tenants map[string]*tenant
	// active are the tenants that Decide looks at; idle ones cost nothing.
	active []*tenant
	parked crowd
	// crowdedOut were last told that no slot is free, and must hear when one is.
	crowdedOut []*tenant
	shares
	discipline
	// isolated is the run of a suspect, beside which nothing may start.
	isolated *run
	draining bool
	// convictions counts the tasks that have been failed for crashes.
	convictions int

	instances map[uint64]*instance
	lineages  map[lineageKey]*lineage
	evictions evictions
	timeline  timeline

	lastInstance, lastRun uint64
	decision              Decision
}

// NewPool makes a pool with no sessions.
func NewPool(slots int) *Pool {
	p := &Pool{
		slots: make([]*run, slots), runs: map[uint64]*run{}, tenants: map[string]*tenant{},
		accounts: map[accountKey]*account{}, levels: map[int64]*level{},
		instances: map[uint64]*instance{}, lineages: map[lineageKey]*lineage{}, timeline: newTimeline(slots),
	}
	for slot := slots - 1; slot >= 0; slot-- {
		p.free = append(p.free, uint32(slot))
	}
	return p
}

func (p *Pool) activate(t *tenant) {
	if !t.active && t.attached() {
		p.unpark(t)
		t.active = true
		p.active = append(p.active, t)
	}
}

// Decide returns what the events so far call for.
func (p *Pool) Decide(now time.Time) Decision {
	p.enforce(now)
	p.summon()
	for _, t := range p.active {
		if t.applyFailure(now); p.turnsAway(t) {
			p.turnAway(t)
		}
		for _, i := range t.instances {
			i.weighLag(now)
		}
	}
	p.apportion()
	free := 0
	if !p.dying && !p.isolateSuspects(now) {
		p.fillSlots(now)
		p.makeWay(now)
		for _, t := range p.active {
			if !t.turnedAway {
				p.prepare(t, now)
			}
		}
		free = len(p.free)
	}
	p.report(free)
	p.active = slices.DeleteFunc(p.active, func(t *tenant) bool {
		p.freeReplaced(t)
		t.active = t.hasWork() && (!t.turnedAway || len(t.runs) > 0)
		return !t.active
	})
	p.park()

	d := p.decision
	p.decision = Decision{Actions: d.Actions[:0]}
	return d
}

// report tells sessions what has happened and what they can count on. A bare
// change of slots is sent only if the session would act on it.
func (p *Pool) report(free int) {
	if free > 0 {
		for _, t := range p.crowdedOut {
			t.crowdedOut = false
			if t.attached() && t.announced && !t.turnedAway && t.held(free) > t.toldHeld {
				t.pendingReport()
				p.activate(t)
			}
		}
		clear(p.crowdedOut)
		p.crowdedOut = p.crowdedOut[:0]
	}

	for _, t := range p.active {
		switch {
		case t.turnedAway && t.report != nil:
			t.report.Draining, t.report.Held = true, t.held(0)
		case t.turnedAway:
			continue
		case t.announced && (t.report != nil || (t.queue.Count() > 0 && t.held(free) != t.toldHeld)):
			report := t.pendingReport()
			report.Held, report.Share = t.held(free), p.promised(t.account)
		case t.refusing() && t.report != nil:
			t.report.EnterFailures, t.report.EnterError = t.entering.failures, t.entering.cause
		default:
			continue
		}
		p.decision.Actions = append(p.decision.Actions, Action{Session: t.attach.Session, Message: t.report})
		t.report, t.toldHeld = nil, t.report.Held
		if free == 0 && !t.crowdedOut {
			t.crowdedOut, t.crowdedAt = true, len(p.crowdedOut)
			p.crowdedOut = append(p.crowdedOut, t)
		}
	}
}

func (p *Pool) toWorker(m messages.Message) {
	p.decision.Actions = append(p.decision.Actions, Action{Message: m})
}

// reached reports whether a time has come. If not, it asks to be woken then.
func (p *Pool) reached(at, now time.Time) bool {
	if !now.Before(at) {
		return true
	}
	p.wakeAt(at)
	return false
}

func (p *Pool) wakeAt(at time.Time) {
	if wake := p.decision.Wake; wake.IsZero() || at.Before(wake) {
		p.decision.Wake = at
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
