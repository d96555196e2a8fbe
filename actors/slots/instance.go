package slots

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// maxPrepareUpdates bounds the size of one message to the worker.
	maxPrepareUpdates = 256
	// maxStreak is how many rounds of updates in a row may keep tasks waiting.
	// Then tasks get as much time, or a steady stream of updates would starve them.
	maxStreak = 3
	// failureMemory is how long a failed enter or Update answers for later
	// tasks. After that it is tried again, in case the cause has passed.
	failureMemory = time.Second
)

// instance is the pool's picture of an instance in the worker.
type instance struct {
	id        uint64
	tenant    *tenant
	entered   bool
	version   uint64
	preparing bool
	running   int
	target    uint64 // the version that it is being prepared for

	streak      int // Prepares in a row while tasks waited
	streakBegan time.Time
	// Until lagUntil it may run tasks although newer updates have come.
	lagUntil time.Time
	lagging  bool
}

// failure is an enter or an Update that did not succeed.
type failure struct {
	cause   *messages.Error
	version uint64    // 0 for enter
	seen    time.Time // by Decide
}

// readyFor returns an instance that can run the task now, or nil.
func (t *tenant) readyFor(task *messages.Span) *instance {
	for _, i := range t.instances {
		if i.canRun(task) {
			return i
		}
	}
	return nil
}

func (i *instance) canRun(task *messages.Span) bool {
	t := i.tenant
	if task == nil || !i.entered || i.preparing || (t.perSlot && i.running > 0) || i.version < task.Version {
		return false
	}
	return i.usable()
}

func (i *instance) usable() bool {
	current := i.tenant.history.Version()
	return i.version == current || (i.version < current && i.lagging)
}

func (i *instance) weighLag(now time.Time) {
	if i.streak >= maxStreak && !i.preparing && i.version != i.tenant.history.Version() {
		i.streak, i.lagUntil = 0, now.Add(now.Sub(i.streakBegan))
	}
	if i.streak == 0 {
		i.streakBegan = now
	}
	i.lagging = now.Before(i.lagUntil)
}

// canPrepare waits for the whole log, or a warm instance would be rewound to a part of it.
func (t *tenant) canPrepare() bool {
	return t.failure == nil && t.history.Version() >= t.attach.Version && t.stored(t.attach.Common)
}

// prepare enters the instances that a tenant lacks and updates those that are idle.
func (p *Pool) prepare(t *tenant) {
	if !t.canPrepare() {
		return
	}
	available := 0
	for _, i := range t.instances {
		if i.running > 0 || t.queue.Count() == 0 {
			i.streak = 0
		}
		if i.running == 0 && !i.canRun(t.queue.Front()) {
			p.advance(i)
		}
		if i.running == 0 || !t.perSlot {
			available++
		}
		if i.entered && !t.announced {
			t.announce()
		}
	}

	wanted := 0
	switch {
	case t.perSlot && t.queue.Count() > 0:
		wanted = int(min(t.queue.Count(), int64(max(len(p.free), 1-len(t.runs)))))
	case !t.announced || t.queue.Count() > 0:
		wanted = 1
	}
	for ; available < wanted; available++ {
		p.advance(p.newInstance(t))
	}
}

func (p *Pool) newInstance(t *tenant) *instance {
	p.lastInstance++
	i := &instance{id: p.lastInstance, tenant: t}
	p.instances[i.id] = i
	t.instances = append(t.instances, i)
	return i
}

// advance takes an idle instance as far towards the current version as the node's blobs allow.
func (p *Pool) advance(i *instance) {
	t := i.tenant
	if i.preparing {
		return
	}
	updates, rewind := t.history.Since(i.version)
	usable := 0
	for usable < min(len(updates), maxPrepareUpdates) && t.stored(updates[usable].Data) {
		usable++
	}
	if i.entered && usable == 0 && (!rewind || len(updates) > 0) {
		return
	}
	prepare := &messages.Prepare{Instance: i.id, Service: t.attach.Service, Updates: updates[:usable]}
	if !i.entered || rewind {
		prepare.Common = t.attach.Common
	}
	if i.preparing, i.target = true, 0; usable > 0 {
		i.target = updates[usable-1].Version
	}
	i.streak++
	p.toWorker(prepare)
}

// Prepared takes the worker's answer to a Prepare.
func (p *Pool) Prepared(m *messages.Prepared) {
	i := p.instances[m.Instance]
	if i == nil {
		return // its session has closed meanwhile
	}
	t := i.tenant
	i.preparing, i.entered, i.version = false, true, m.Version
	if m.Error != nil {
		p.dismiss(i)
	}
	if !t.attached() {
		return
	}
	if m.Error != nil || m.Version >= t.crashTarget { // a long log takes several Prepares, and only one may be fatal
		t.prepareCrashed, t.prepareStrikes = false, 0
	}
	if m.Error != nil {
		t.failure = &failure{cause: m.Error, version: m.Version}
	} else if m.EnterNanos > 0 {
		t.pendingReport().EnterNanos = m.EnterNanos
	}
	p.activate(t)
}

func (p *Pool) dismiss(i *instance) {
	delete(p.instances, i.id)
	i.tenant.instances = slices.DeleteFunc(i.tenant.instances, func(other *instance) bool { return other == i })
	p.toWorker(&messages.Leave{Instance: i.id})
}

func (t *tenant) announce() {
	t.announced = true
	t.pendingReport()
}

// applyFailure fails the tasks that need what has just failed.
func (t *tenant) applyFailure(now time.Time) {
	f := t.failure
	if f == nil {
		return
	}
	if f.seen.IsZero() {
		f.seen = now
	}
	live := t.history.Live()
	needed := f.version == 0 || (len(live) > 0 && live[0].Version <= f.version && f.version <= t.history.Version())
	if !needed || now.Sub(f.seen) > failureMemory {
		t.failure = nil
		return
	}
	if !t.announced {
		t.announce()
	}
	t.fail(t.queue.TakeAll(), 1, f.cause)
	t.fail(t.suspects.TakeAll(), 1, f.cause)
}
