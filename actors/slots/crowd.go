package slots

import (
	"container/heap"
	"slices"
)

// crowdSize is how many tenants with work Decide looks at, before it parks those that only wait for a slot.
const crowdSize = 16

// crowd is a heap of the parked tenants, the most deserving first. It keeps an
// event's cost from growing with the number of sessions that wait.
type crowd []*tenant

func (c crowd) Len() int { return len(c) }

func (c crowd) Less(i, j int) bool {
	a, b := c[i].account, c[j].account
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.used < b.used
}

func (c crowd) Swap(i, j int) {
	c[i], c[j] = c[j], c[i]
	c[i].parkedAt, c[j].parkedAt = i, j
}

func (c *crowd) Push(t any) {
	t.(*tenant).parkedAt = len(*c)
	*c = append(*c, t.(*tenant))
}

func (c *crowd) Pop() any {
	last := len(*c) - 1
	t := (*c)[last]
	(*c)[last], *c = nil, (*c)[:last]
	return t
}

// park takes the tenants that only wait for a slot out of the active ones, if those are many.
func (p *Pool) park() {
	if len(p.active)+len(p.parked) <= crowdSize || len(p.free) > 0 {
		return
	}
	p.active = slices.DeleteFunc(p.active, func(t *tenant) bool {
		if !p.onlyWaits(t) {
			return false
		}
		t.active, t.account.parked = false, t
		t.account.level.parkedWeight += int(t.account.weight)
		heap.Push(&p.parked, t)
		return true
	})
}

// onlyWaits reports whether Decide has nothing to do for the tenant until a slot is free, and its slot time is all that ranks it.
func (p *Pool) onlyWaits(t *tenant) bool {
	a := t.account
	if a.tenants > 1 || len(t.runs)+len(a.seated) > 0 || a.round != p.round || p.surplus(a) < 0 {
		return false
	}
	if t.suspects.Count() > 0 || t.prepareCrashed || t.failure != nil || t.report != nil || p.throttled(t) {
		return false
	}
	ready := slices.ContainsFunc(t.instances, func(i *instance) bool { return i.canRun(t.queue.Front()) && i.version == t.history.Version() })
	return ready && !slices.ContainsFunc(p.slots, func(r *run) bool { return r.tenant.account.priority < a.priority })
}

// summon activates as many parked tenants as could get a slot now, or all once they are few.
func (p *Pool) summon() {
	count := len(p.free)
	if len(p.active)+len(p.parked) <= crowdSize {
		count = len(p.parked)
	}
	for range min(count, len(p.parked)) {
		p.activate(p.parked[0])
	}
}

func (p *Pool) unpark(t *tenant) {
	if a := t.account; a.parked == t {
		heap.Remove(&p.parked, t.parkedAt)
		a.level.parkedWeight -= int(a.weight)
		a.parked, a.round = nil, p.round // it has wanted a slot all along
	}
}
