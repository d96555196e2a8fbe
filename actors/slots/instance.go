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
)

// instance is the pool's picture of an instance in the worker.
type instance struct {
	id      uint64
	tenant  *tenant // which updates it
	entered bool
	version uint64
	runs    []*run

	preparing      bool
	preparingSince time.Time
	waits          bool   // on the grid, perhaps for tasks that this pool has
	target         uint64 // the version that it is being prepared for

	cost      time.Duration // of entering it
	idleSince time.Time

	streak      int // Prepares in a row while tasks waited
	streakBegan time.Time
	// Until lagUntil it may run tasks although newer updates have come.
	lagUntil time.Time
	lagging  bool
}

// readyFor returns an instance that can run the task now, or nil.
func (t *tenant) readyFor(task *messages.Span) *instance {
	if task == nil {
		return nil
	}
	for _, i := range t.instances {
		if i.canRun(task) {
			return i
		}
	}
	if task.Version > t.attach.GetVersion() { // what a fork borrows has no later updates
		return nil
	}
	return t.borrow()
}

func (i *instance) available() bool {
	return i.entered && !i.preparing && (!i.tenant.perSlot || len(i.runs) == 0)
}

func (i *instance) canRun(task *messages.Span) bool {
	return task != nil && i.available() && i.version >= task.Version && i.usable()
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

// spoiled reports whether only stuck tasks keep the instance from the work that it has.
func (i *instance) spoiled() bool {
	return len(i.runs) > 0 && (i.tenant.perSlot || !i.usable()) && !slices.ContainsFunc(i.runs, func(r *run) bool { return !r.stuck })
}

// canPrepare waits for the whole log, or a warm instance would be rewound to a part of it.
func (t *tenant) canPrepare() bool {
	return t.failure == nil && t.history.Version() >= t.attach.Version && t.stored(t.attach.Common)
}

// prepare enters the instances that a tenant lacks and updates those that are idle.
func (p *Pool) prepare(t *tenant, now time.Time) {
	if !t.canPrepare() {
		return
	}
	if at := slices.IndexFunc(t.instances, (*instance).spoiled); at >= 0 {
		p.discard(t.instances[at])
	}
	available := t.borrowable()
	if available > 0 {
		t.announce()
	}
	for _, i := range t.instances {
		if len(i.runs) > 0 || t.queue.Count() == 0 {
			i.streak = 0
		}
		if len(i.runs) == 0 && !i.canRun(t.queue.Front()) {
			p.advance(i, now)
		}
		if len(i.runs) == 0 || !t.perSlot {
			available++
		}
		if i.entered {
			t.announce()
		}
	}

	wanted := 0
	switch {
	case t.perSlot && t.queue.Count() > 0:
		// One more than it can use now lets it take a slot that another session gives up.
		spare := min(int(p.promised(t.account))-len(t.account.seated), 1)
		wanted = min(int(min(t.queue.Count(), int64(max(len(p.free), spare)))), p.maxRuns(t)-len(t.runs))
	case (!t.announced || t.queue.Count() > 0) && !t.awaitsKin():
		wanted = 1
	}
	if t.entering.failures > 0 {
		wanted = min(wanted, 1)
	}
	for ; available < wanted && p.reached(t.entering.retryAt, now); available++ {
		p.advance(p.newInstance(t), now)
	}
}

// prepareAlone is prepare for one instance. It reports whether there was anything to do.
func (p *Pool) prepareAlone(t *tenant, now time.Time) bool {
	if !t.canPrepare() {
		return false
	}
	if at := slices.IndexFunc(t.instances, func(i *instance) bool { return len(i.runs) == 0 }); at >= 0 {
		p.advance(t.instances[at], now)
		return t.instances[at].preparing && !t.instances[at].waits
	}
	if (len(t.instances) > 0 && !t.perSlot) || !p.reached(t.entering.retryAt, now) {
		return false
	}
	p.advance(p.newInstance(t), now)
	return true
}

func (p *Pool) newInstance(t *tenant) *instance {
	p.lastInstance++
	i := &instance{id: p.lastInstance, tenant: t}
	p.instances[i.id] = i
	t.instances, t.lineage.instances = append(t.instances, i), append(t.lineage.instances, i)
	return i
}

// advance takes an idle instance as far towards the current version as the node's blobs allow.
func (p *Pool) advance(i *instance, now time.Time) {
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
	prepare := &messages.Prepare{Instance: i.id, Service: t.attach.Service, Updates: updates[:usable], Format: t.attach.Policy.GetFormat()}
	if !i.entered || rewind {
		prepare.Common, prepare.Session = t.attach.Common, t.lineage.key.origin
	}
	if i.preparing, i.preparingSince, i.target = true, now, 0; usable > 0 {
		i.target = updates[usable-1].Version
	}
	i.streak++
	p.toWorker(prepare)
}

// Prepared takes the worker's answer to a Prepare.
func (p *Pool) Prepared(m *messages.Prepared, now time.Time) {
	i := p.instances[m.Instance]
	if i == nil {
		return // its session has closed meanwhile
	}
	if i.waits = m.Waits; m.Waits {
		return
	}
	t := i.tenant
	i.preparing, i.entered, i.version, i.idleSince = false, true, m.Version, now
	if m.Error != nil {
		p.discard(i)
	}
	if !t.attached() {
		return
	}
	if m.Unreadable != "" {
		p.activate(t)
		return
	}
	if m.Error != nil || m.Version >= t.crashTarget { // a long log takes several Prepares, and only one may be fatal
		t.prepareCrashed, t.prepareStrikes, t.prepareLosses = false, 0, 0
	}
	switch {
	case m.Error != nil && m.Version == 0:
		t.enterFailed(m.Error, 1, now)
	case m.Error != nil:
		t.entering, t.failure = entering{}, &failure{cause: m.Error, version: m.Version, seen: now}
	case m.EnterNanos > 0:
		t.entering, i.cost = entering{}, time.Duration(m.EnterNanos)
		t.pendingReport().EnterNanos = m.EnterNanos
	}
	p.activate(t)
}

// discard lets an instance leave the worker.
func (p *Pool) discard(i *instance) {
	t := i.tenant
	delete(p.instances, i.id)
	t.instances, t.lineage.instances = without(t.instances, i), without(t.lineage.instances, i)
	p.toWorker(&messages.Leave{Instance: i.id})
}

func (t *tenant) announce() {
	if !t.announced {
		t.announced = true
		t.pendingReport()
	}
}
