package slots

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	maxRunTasks = 8192
	// lentPerSlot bounds a tenant's tasks that wait on the grid, each of which holds memory.
	lentPerSlot = 64
)

// shares is who deserves how many slots.
type shares struct {
	accounts map[accountKey]*account
	levels   map[int64]*level // by priority
	// round counts the calls of apportion, which marks the accounts and levels that want slots with it.
	round      uint64
	contending []*level // highest first
}

// account is a session with those nested in it. They have one share, or a session could gain slots by nesting.
type account struct {
	accountKey
	level   *level
	tenants int
	parked  *tenant // its only one, while that is in the pool's crowd
	seated  []*run
	// used is its slot time divided by its weight, on its level's clock.
	used  time.Duration
	round uint64
	blame
}

type accountKey struct {
	family   string
	priority int64
	weight   uint32
}

// level is the accounts of one priority.
type level struct {
	priority int64
	accounts int
	// clock is the slot time of the account served last. One that was idle resumes from it.
	clock time.Duration

	round uint64
	// Of the accounts that want slots: their weights, the slots that they hold, and those that no higher level holds.
	weight, seated, slots int
	parkedWeight          int
}

func (s *shares) enrol(m *messages.Attach) *account {
	key := accountKey{cmp.Or(m.Policy.GetFamily(), m.Session), m.Policy.GetPriority(), max(m.Policy.GetWeight(), 1)}
	if s.levels[key.priority] == nil {
		s.levels[key.priority] = &level{priority: key.priority}
	}
	if s.accounts[key] == nil {
		s.accounts[key] = &account{accountKey: key, level: s.levels[key.priority]}
		s.levels[key.priority].accounts++
	}
	s.accounts[key].tenants++
	return s.accounts[key]
}

func (s *shares) dismiss(a *account) {
	if a.tenants--; a.tenants > 0 {
		return
	}
	delete(s.accounts, a.accountKey)
	if a.level.accounts--; a.level.accounts == 0 {
		delete(s.levels, a.priority)
	}
}

func (a *account) seat(r *run) {
	a.level.clock = max(a.level.clock, a.used)
	a.seated = append(a.seated, r)
}

func (a *account) unseat(r *run, busy time.Duration) {
	a.seated = without(a.seated, r)
	a.used += busy / time.Duration(a.weight)
}

// apportion works out the shares of those who want slots now.
func (p *Pool) apportion() {
	p.round++
	p.contending = p.contending[:0]
	for _, t := range p.active {
		// One that waits for its client or its children is idle, or it would save up time and then starve the others.
		if len(t.account.seated) > 0 || (t.queue.Count() > 0 && !p.throttled(t)) {
			p.contend(t.account)
		}
	}
	for _, r := range p.resuming {
		p.contend(r.tenant.account)
	}
	slices.SortFunc(p.contending, func(a, b *level) int { return cmp.Compare(b.priority, a.priority) })
	slots := len(p.slots)
	for _, l := range p.contending {
		l.slots, slots = slots, slots-l.seated
	}
}

func (p *Pool) contend(a *account) {
	if a.round == p.round {
		return
	}
	l := a.level
	if a.round+1 != p.round {
		a.used = max(a.used, l.clock)
	}
	if a.round = p.round; l.round != p.round {
		l.round, l.weight, l.seated = p.round, l.parkedWeight, 0
		p.contending = append(p.contending, l)
	}
	l.weight += int(a.weight)
	l.seated += len(a.seated)
}

// share is the account's fair number of slots, or what it would be if it wanted any.
func (p *Pool) share(a *account) float64 {
	slots, weights := len(p.slots), int(a.weight)
	if l := a.level; l.round == p.round {
		if slots, weights = l.slots, l.weight; a.round != p.round {
			weights += int(a.weight)
		}
	}
	return float64(slots) * float64(a.weight) / float64(weights)
}

// promised is how many slots a session should send work for.
func (p *Pool) promised(a *account) uint32 { return uint32(max(math.Ceil(p.share(a)), 1)) }

// claim is a tenant's wish for a slot: to start tasks on an instance, or to resume a run.
type claim struct {
	tenant   *tenant
	instance *instance
	lent     *run
}

// outranks orders claims. Within a priority, whole slots go by weight, and what is left over by the time that each has had.
func (p *Pool) outranks(c, other claim, now time.Time) bool {
	a, b := c.tenant.account, other.tenant.account
	switch {
	case a.priority != b.priority:
		return a.priority > b.priority
	case a != b && p.surplus(a) != p.surplus(b):
		return p.surplus(a) < p.surplus(b)
	case a != b:
		return a.usedBy(now) < b.usedBy(now)
	case (c.lent == nil) != (other.lent == nil):
		return c.lent != nil
	default: // depth first, which keeps few parents waiting
		return c.tenant.depth() > other.tenant.depth()
	}
}

// surplus is -1 if one more slot is within the account's share, 0 if part of it is, and 1 if none.
func (p *Pool) surplus(a *account) int {
	switch room := p.share(a) - float64(len(a.seated)); {
	case room >= 1:
		return -1
	case room > 0:
		return 0
	default:
		return 1
	}
}

// usedBy counts the runs under way too, each as at least a usual one.
func (a *account) usedBy(now time.Time) time.Duration {
	var running time.Duration
	for _, r := range a.seated {
		running += max(now.Sub(r.since), r.tenant.pace.PerTask(0), worker.RunTime)
	}
	return a.used + running/time.Duration(a.weight)
}

// runnable returns the instance on which the tenant could start its next task, or nil.
func (p *Pool) runnable(t *tenant) *instance {
	if p.throttled(t) {
		return nil
	}
	return t.readyFor(t.queue.Front())
}

func (p *Pool) throttled(t *tenant) bool {
	return t.unreceived >= resultCredit || len(t.runs) >= p.maxRuns(t)
}

// maxRuns is lower for a service whose every run needs an instance of its own.
func (p *Pool) maxRuns(t *tenant) int {
	if t.perSlot {
		return 2*len(p.slots) + t.stuckRuns()
	}
	return lentPerSlot * len(p.slots)
}

// fillSlots gives each free slot to the claim that deserves it most.
func (p *Pool) fillSlots(now time.Time) {
	for len(p.free) > 0 {
		var best claim
		for _, r := range p.resuming {
			if c := (claim{tenant: r.tenant, lent: r}); best.tenant == nil || p.outranks(c, best, now) {
				best = c
			}
		}
		for _, t := range p.active {
			if c := (claim{tenant: t, instance: p.runnable(t)}); c.instance != nil && (best.tenant == nil || p.outranks(c, best, now)) {
				best = c
			}
		}
		switch t := best.tenant; {
		case t == nil:
			return
		case best.lent != nil:
			p.resume(best.lent, now)
		default:
			// A few tasks spread over the free slots rather than queue on one.
			even := (t.queue.Count()-1)/int64(len(p.free)) + 1
			count := min(t.pace.Fit(worker.RunTime), even, maxRunTasks)
			p.start(t, best.instance, t.queue.Take(count, worker.RunBytes, best.instance.version), now)
		}
	}
}

// makeWay ends runs of lower priority for the tasks that found no slot: at their
// next task boundary, or at once for a session that preempts and has waited long enough.
func (p *Pool) makeWay(now time.Time) {
	var lower []*run // least deserving first: low priority, then little work to lose
	for _, t := range p.active {
		wanted := p.wanted(t)
		if wanted == 0 || t.account.level == p.contending[len(p.contending)-1] {
			t.starvedSince = time.Time{}
			continue
		}
		if t.starvedSince.IsZero() {
			t.starvedSince = now
		}
		if lower == nil {
			lower = without(slices.Clone(p.slots), nil)
			slices.SortStableFunc(lower, func(a, b *run) int {
				return cmp.Or(cmp.Compare(a.tenant.account.priority, b.tenant.account.priority), b.began.Compare(a.began))
			})
		}
		policy := t.attach.Policy
		preempts := policy.GetPreempts() && p.reached(t.starvedSince.Add(time.Duration(policy.GraceNanos)), now)
		lower = slices.DeleteFunc(lower, func(r *run) bool {
			if r.tenant.account.priority >= t.account.priority {
				return false
			}
			p.cutShort(r)
			// To cancel a task that may be its parent would close the session, again and again.
			if !preempts || wanted == 0 || (r.tenant.account.family == t.account.family && r.depth < t.depth()) {
				return false
			}
			p.preempt(r, now)
			wanted--
			return true
		})
	}
}

// wanted is how many more slots the tenant could use at once.
func (p *Pool) wanted(t *tenant) (slots int64) {
	if len(p.free) > 0 || len(p.contending) < 2 {
		return 0
	}
	for _, r := range p.resuming {
		if r.tenant == t {
			slots++
		}
	}
	if p.runnable(t) != nil {
		slots += t.queue.Count()
	}
	if t.perSlot {
		return min(slots, 1)
	}
	return slots
}
