package slots

import (
	"math"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// tenant is a session as one pool knows it. It outlives its attachment to a
// session actor, so that a rebuilt session finds its instances warm.
type tenant struct {
	attachment
	perSlot   bool
	instances []*instance
	runs      []uint32 // slots
	pace      messages.Pace
	used      time.Duration // slot time, on the pool's clock

	active, crowdedOut bool // it is on the pool's list of that name
}

// attachment is the part of a tenant that ends with its session actor.
type attachment struct {
	attach  *messages.Attach
	stored  func(*messages.Data) bool
	history messages.History
	queue   messages.Backlog
	blame
	failure    *failure
	unreceived int64 // bytes of results

	announced bool // the session knows that it may send tasks
	report    *messages.Report
	toldHeld  uint32
}

// Attach admits a session, or its next generation. Stored reports whether a blob has reached the node.
func (p *Pool) Attach(m *messages.Attach, perSlot bool, stored func(*messages.Data) bool) {
	t := p.tenants[m.Session]
	if t == nil {
		t = &tenant{perSlot: perSlot}
		p.tenants[m.Session] = t
	}
	p.Orphan(m.Session)
	t.attach, t.stored = m, stored
	p.activate(t)
}

// Orphan drops a session's tasks but keeps its instances.
func (p *Pool) Orphan(session string) {
	t := p.tenants[session]
	everything := []*messages.Range{{Count: math.MaxInt64}}
	for _, slot := range t.runs {
		r := p.runs[slot]
		r.tasks.TakeAll()
		r.abandoned = true
		p.toWorker(&messages.Cut{Slot: slot, Number: r.number, Cancel: everything})
	}
	t.attachment = attachment{}
	t.active = false
	p.active = slices.DeleteFunc(p.active, func(other *tenant) bool { return other == t })
}

// Close forgets a session.
func (p *Pool) Close(session string) {
	p.Orphan(session)
	t := p.tenants[session]
	for len(t.instances) > 0 {
		p.dismiss(t.instances[0])
	}
	delete(p.tenants, session)
}

// Tasks queues tasks. The updates that they need have come before them.
func (p *Pool) Tasks(session string, spans []*messages.Span) {
	p.touch(session).queue.Insert(spans...)
}

// Update logs an update and returns those that it frees. Runs end at their
// next task boundary, so that tasks which have not started see it.
func (p *Pool) Update(session string, update *messages.Update) (freed []*messages.Update, err error) {
	t := p.touch(session)
	if err := t.history.Add(update); err != nil {
		return nil, err
	}
	_, freed = t.history.Advance(update.Version)
	for _, slot := range t.runs {
		if r := p.runs[slot]; !r.cut && r.tasks.Count() > 1 && !r.instance.lagging {
			r.cut = true
			p.toWorker(&messages.Cut{Slot: slot, Number: r.number})
		}
	}
	return freed, nil
}

// Stored says that one of a session's blobs is now complete.
func (p *Pool) Stored(session string) { p.touch(session) }

// Received returns credit for results.
func (p *Pool) Received(session string, bytes int64) { p.touch(session).unreceived -= bytes }

// Recall gives back up to count queued tasks, oldest first.
func (p *Pool) Recall(session string, count int64) {
	t := p.touch(session)
	report := t.pendingReport()
	report.AnswersRecall = true
	report.Returned = append(report.Returned, messages.Ranges(t.queue.Take(count, math.MaxInt, math.MaxUint64))...)
}

// Cancel drops queued tasks and interrupts running ones.
func (p *Pool) Cancel(session string, ranges []*messages.Range) {
	t := p.touch(session)
	remove := func(from *messages.Backlog) (found bool) {
		before := from.Count()
		for _, tasks := range ranges {
			from.Remove(tasks.First, tasks.Count)
		}
		return from.Count() < before
	}
	remove(&t.queue)
	remove(&t.suspects)
	for _, slot := range t.runs {
		if r := p.runs[slot]; remove(&r.tasks) {
			p.toWorker(&messages.Cut{Slot: slot, Number: r.number, Cancel: ranges})
		}
	}
}

func (p *Pool) touch(session string) *tenant {
	t := p.tenants[session]
	p.activate(t)
	return t
}

func (t *tenant) attached() bool { return t.attach != nil }

// hasWork is false once only a new event can give the pool something to do for the tenant.
func (t *tenant) hasWork() bool {
	return !t.announced || t.queue.Count() > 0 || t.suspects.Count() > 0 || len(t.runs) > 0 ||
		slices.ContainsFunc(t.instances, func(i *instance) bool { return i.version != t.history.Version() })
}

func (t *tenant) deservesMoreThan(other *tenant) bool {
	if len(t.runs) != len(other.runs) {
		return len(t.runs) < len(other.runs)
	}
	return t.used < other.used
}

func (t *tenant) pendingReport() *messages.Report {
	if t.report == nil {
		t.report = &messages.Report{}
	}
	return t.report
}

func (t *tenant) answer(results ...*messages.Span) {
	report := t.pendingReport()
	report.Results = append(report.Results, results...)
	for _, result := range results {
		t.unreceived += result.Weight()
	}
}

// fail answers tasks with an error in place of running them.
func (t *tenant) fail(tasks []*messages.Span, attempts uint32, cause *messages.Error) {
	for _, r := range messages.Ranges(tasks) {
		t.answer(&messages.Span{First: r.First, Count: r.Count, Version: t.history.Version(), Attempts: attempts, Error: cause})
	}
}
