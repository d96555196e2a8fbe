// Package slots is a node's slot pool. It holds the tasks that sessions have
// sent ahead, keeps their instances warm and up to date, and decides which
// session deserves each free slot.
//
// Pool makes the decisions: events and time in, messages out, no I/O. The
// actor in actor.go connects it to sessions, blobs and the worker. Neither
// decodes a payload or knows a client.
package slots

import (
	"math"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// resultCredit is how many bytes of a session's results may be on their way to its client.
	resultCredit = 16 << 20
	maxRunTasks  = 8192
)

// Action is a message to send: to a session, or to the worker if Session is empty.
type Action struct {
	Session string
	Message messages.Message
}

// Pool decides for one node. After any event, Decide returns what to do.
type Pool struct {
	runs    []*run // by slot; nil if it is free
	free    []uint32
	tenants map[string]*tenant
	// active are the tenants that Decide looks at; idle ones cost nothing.
	active []*tenant
	// crowdedOut were last told that no slot is free, and must hear when one is.
	crowdedOut []*tenant
	// clock is the slot time of the tenant served last. A tenant that was idle resumes from it.
	clock time.Duration
	// isolated is the run of a suspect, beside which nothing may start.
	isolated *run

	instances    map[uint64]*instance
	lastInstance uint64
	lastRun      uint64
	actions      []Action
}

// run is a batch of one tenant's tasks on a slot.
type run struct {
	number   uint64
	tenant   *tenant
	instance *instance
	tasks    messages.Backlog // those still wanted and unanswered
	answered int64
	// abandoned runs belong to an earlier attachment, whose session will never hear of them.
	abandoned bool
	cut       bool
}

// NewPool makes a pool with no sessions.
func NewPool(slots int) *Pool {
	p := &Pool{runs: make([]*run, slots), tenants: map[string]*tenant{}, instances: map[uint64]*instance{}}
	for slot := slots - 1; slot >= 0; slot-- {
		p.free = append(p.free, uint32(slot))
	}
	return p
}

// Ran takes the worker's report of a run that has ended or overrun.
func (p *Pool) Ran(m *messages.Ran) {
	r := p.runs[m.Slot]
	t := r.tenant
	for _, result := range m.Results {
		r.tasks.Remove(result.First, result.Count)
		r.answered += result.Count
	}
	var running []*messages.Span
	if m.Running != nil {
		running = r.tasks.Remove(m.Running.First, m.Running.Count)
	}
	t.queue.Insert(r.tasks.TakeAll()...)
	r.tasks.Insert(running...)

	if !r.abandoned {
		report := t.pendingReport()
		t.answer(m.Results...)
		if m.Running == nil {
			t.pace.Add(r.answered, time.Duration(m.Nanos))
			report.Ran += r.answered
			report.BusyNanos += m.Nanos
		}
	}
	if m.Running == nil {
		t.used += time.Duration(m.Nanos)
		p.vacate(m.Slot)
	}
	p.activate(t)
}

func (p *Pool) vacate(slot uint32) {
	r := p.runs[slot]
	r.instance.running--
	r.tenant.runs = slices.DeleteFunc(r.tenant.runs, func(s uint32) bool { return s == slot })
	p.runs[slot] = nil
	p.free = append(p.free, slot)
}

func (p *Pool) activate(t *tenant) {
	if !t.active && t.attached() {
		t.active = true
		t.used = max(t.used, p.clock)
		p.active = append(p.active, t)
	}
}

// Decide returns the actions that the events so far call for. They are valid until the next event.
func (p *Pool) Decide(now time.Time) []Action {
	for _, t := range p.active {
		t.applyFailure(now)
		for _, i := range t.instances {
			i.weighLag(now)
		}
	}
	free := 0
	if !p.isolateSuspects() {
		p.fillSlots()
		for _, t := range p.active {
			p.prepare(t)
		}
		free = len(p.free)
	}
	p.report(free)
	p.active = slices.DeleteFunc(p.active, func(t *tenant) bool {
		t.active = t.hasWork()
		return !t.active
	})

	actions := p.actions
	p.actions = p.actions[:0]
	return actions
}

// fillSlots gives each free slot to the tenant that holds the fewest, and of
// those to the one that has had the least time.
func (p *Pool) fillSlots() {
	for len(p.free) > 0 {
		var deserving *tenant
		var warm *instance
		for _, t := range p.active {
			if deserving != nil && !t.deservesMoreThan(deserving) {
				continue
			}
			if i := t.readyFor(t.queue.Front()); i != nil && t.unreceived < resultCredit {
				deserving, warm = t, i
			}
		}
		if deserving == nil {
			return
		}
		p.clock = deserving.used
		// A few tasks spread over the free slots rather than queue on one.
		even := (deserving.queue.Count()-1)/int64(len(p.free)) + 1
		count := min(deserving.pace.Fit(worker.RunTime), even, maxRunTasks)
		p.start(deserving, warm, deserving.queue.Take(count, worker.RunBytes, warm.version))
	}
}

func (p *Pool) start(t *tenant, i *instance, tasks []*messages.Span) *run {
	slot := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	p.lastRun++
	r := &run{number: p.lastRun, tenant: t, instance: i}
	r.tasks.Insert(tasks...)
	p.runs[slot] = r
	t.runs = append(t.runs, slot)
	i.running++
	p.toWorker(&messages.Run{Slot: slot, Number: r.number, Instance: i.id, Spans: tasks, PayloadLimit: t.attach.PayloadLimit})
	return r
}

// report tells sessions what has happened and what they can count on. A bare
// change of slots is sent only if the session would act on it.
func (p *Pool) report(free int) {
	if free > 0 {
		for _, t := range p.crowdedOut {
			t.crowdedOut = false
			if t.attached() && p.held(t, free) > t.toldHeld {
				t.pendingReport()
				p.activate(t)
			}
		}
		clear(p.crowdedOut)
		p.crowdedOut = p.crowdedOut[:0]
	}

	contenders := 0
	for _, t := range p.active {
		if t.queue.Count() > 0 || len(t.runs) > 0 {
			contenders++
		}
	}
	for _, t := range p.active {
		if !t.announced {
			continue
		}
		if t.report == nil && (t.queue.Count() == 0 || p.held(t, free) == t.toldHeld) {
			continue
		}
		report := t.pendingReport()
		report.Held = p.held(t, free)
		report.Share = uint32(math.Ceil(float64(len(p.runs)) / float64(max(contenders, 1))))
		t.report, t.toldHeld = nil, report.Held
		p.actions = append(p.actions, Action{Session: t.attach.Session, Message: report})
		if free == 0 && !t.crowdedOut {
			t.crowdedOut = true
			p.crowdedOut = append(p.crowdedOut, t)
		}
	}
}

// held counts the slots that a tenant can count on. One that runs a cancelled
// task is not among them, nor a free one while an update waits for a running task.
func (p *Pool) held(t *tenant, free int) uint32 {
	if !t.perSlot && len(t.runs) > 0 && len(t.instances) > 0 && !t.instances[0].usable() {
		free = 0
	}
	for _, slot := range t.runs {
		if p.runs[slot].tasks.Count() > 0 {
			free++
		}
	}
	return uint32(free)
}

func (p *Pool) toWorker(m messages.Message) { p.actions = append(p.actions, Action{Message: m}) }
