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
	account   *account
	holder    holder
	lineage   *lineage
	perSlot   bool
	instances []*instance
	runs      []*run
	pace      messages.Pace
	// Setback doubles each time a new worker costs it a run, until one outlasts the longest that was lost.
	setback, longestLost time.Duration

	active, crowdedOut  bool // it is on the pool's list of that name
	crowdedAt, parkedAt int  // its places there
}

// attachment is the part of a tenant that ends with its session actor.
type attachment struct {
	attach   *messages.Attach
	stored   func(*messages.Data) bool
	history  messages.History
	replaced []*messages.Update // a running task may still fork with them
	queue    messages.Backlog
	suspicion
	failure      *failure
	entering     entering
	starvedSince time.Time // zero unless lower priorities hold slots that it could use

	unreceived   int64 // bytes of results and log lines
	droppedLines int64

	announced  bool // the session knows that it may send tasks
	turnedAway bool // and that it may not, since the node drains
	report     *messages.Report
	toldHeld   uint32
}

// Attach admits a session, or its next generation. Stored reports whether a blob has reached the node.
func (p *Pool) Attach(m *messages.Attach, perSlot bool, stored func(*messages.Data) bool) {
	t := p.tenants[m.Session]
	if t == nil {
		t = &tenant{perSlot: perSlot, account: p.enrol(m), holder: holderOf(m)}
		p.tenants[m.Session] = t
		p.join(t, m)
		if kin := t.account.parked; kin != nil {
			p.activate(kin)
		}
	}
	p.Orphan(m.Session)
	t.attach, t.stored = m, stored
	p.activate(t)
}

// Orphan drops a session's tasks but keeps its instances.
func (p *Pool) Orphan(session string) {
	t := p.tenants[session]
	for _, r := range t.runs {
		if !r.unwanted() && t.depth() > 0 {
			r.former = t.effigy(r.tasks.Spans())
		}
		r.tasks.TakeAll()
		r.abandoned = true
		p.interrupt(r, everything)
	}
	p.unpark(t)
	t.attachment = attachment{}
	t.active = false
	p.active = without(p.active, t)
}

// Close forgets a session.
func (p *Pool) Close(session string) {
	p.Orphan(session)
	t := p.tenants[session]
	p.leave(t)
	p.dismiss(t.account)
	if t.crowdedOut {
		last := len(p.crowdedOut) - 1
		p.crowdedOut[t.crowdedAt], p.crowdedOut[last].crowdedAt = p.crowdedOut[last], t.crowdedAt
		p.crowdedOut = slices.Delete(p.crowdedOut, last, last+1)
	}
	delete(p.tenants, session)
}

// Tasks queues tasks. The updates that they need have come before them.
func (p *Pool) Tasks(session string, spans []*messages.Span) {
	t := p.touch(session)
	t.queue.Insert(spans...)
	t.screen(spans)
}

// Update logs an update. Runs end at their next task boundary, so that tasks which have not started see it.
func (p *Pool) Update(session string, update *messages.Update) error {
	t := p.touch(session)
	if err := t.history.Add(update); err != nil {
		return err
	}
	_, freed := t.history.Advance(update.Version)
	t.replaced = append(t.replaced, freed...)
	for _, r := range t.runs {
		if !r.instance.lagging {
			p.cutShort(r)
		}
	}
	return nil
}

// freeReplaced lets go of the updates that no task can fork with any more.
func (p *Pool) freeReplaced(t *tenant) {
	if len(t.replaced) == 0 {
		return
	}
	replacedAt := t.history.Live()[0].Version
	for at, update := range slices.Backward(t.replaced) {
		if !t.usesVersion(update.Version, replacedAt) {
			p.decision.Freed = append(p.decision.Freed, Freed{t.attach.Session, update.Data})
			t.replaced[at] = nil
		}
		if update.Replace {
			replacedAt = update.Version
		}
	}
	t.replaced = without(t.replaced, nil)
}

// usesVersion reports whether a task runs, or on an instance that lags may yet run, at a version in the range.
func (t *tenant) usesVersion(from, before uint64) bool {
	within := func(i *instance) bool { return from <= i.heading() && i.heading() < before }
	return slices.ContainsFunc(t.instances, within) || slices.ContainsFunc(t.runs, func(r *run) bool { return !r.stuck && within(r.instance) })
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
	t.queue.RemoveAll(ranges)
	t.suspects.RemoveAll(ranges)
	for _, r := range t.runs {
		if len(r.tasks.RemoveAll(ranges)) > 0 {
			p.interrupt(r, ranges)
		}
	}
}

func (p *Pool) touch(session string) *tenant {
	t := p.tenants[session]
	p.activate(t)
	return t
}

func (t *tenant) attached() bool { return t.attach != nil }

func (t *tenant) depth() uint32 { return t.attach.GetPolicy().GetDepth() }

// hasWork is false once only a new event can give the pool something to do for the tenant.
func (t *tenant) hasWork() bool {
	if t.queue.Count() > 0 || t.suspects.Count() > 0 || len(t.runs) > 0 {
		return true
	}
	if len(t.instances) == 1 && t.instances[0].preparing && !t.prepareCrashed && !t.isFork() {
		return false
	}
	return !t.announced || slices.ContainsFunc(t.instances, func(i *instance) bool { return i.version != t.history.Version() })
}

// held counts the tasks that run, and the free slots that the tenant can count on. It
// cannot count on one that runs a cancelled task, nor on a free one while an update waits for a running task.
func (t *tenant) held(free int) uint32 {
	if !t.perSlot && len(t.instances) > 0 && len(t.instances[0].runs) > 0 && !t.instances[0].usable() {
		free = 0
	}
	for _, r := range t.runs {
		if !r.unwanted() {
			free++
		}
	}
	return uint32(free)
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
	t.unreceived += messages.Weight(results, nil)
}

// fail answers tasks with an error in place of running them.
func (t *tenant) fail(tasks []*messages.Span, attempts uint32, cause *messages.Error) {
	for _, r := range messages.Ranges(tasks) {
		t.answer(&messages.Span{First: r.First, Count: r.Count, Version: t.history.Version(), Attempts: attempts, Error: cause})
	}
}
