package slots

import (
	"cmp"
	"slices"
	"time"
)

// minIdle keeps an instance from being evicted between two calls of a steady caller.
const minIdle = time.Second

// evictions counts those of one shortage of memory.
type evictions struct {
	count int
	last  time.Time
}

// Crowded evicts the idle instance that was used least recently. The worker
// says so again if that was not enough, and then more go at a time, since each round costs it a garbage collection.
func (p *Pool) Crowded(now time.Time) {
	var idle []*instance
	for _, i := range p.instances {
		t := i.tenant
		if len(i.runs) == 0 && !i.preparing && t.queue.Count()+t.suspects.Count() == 0 && now.Sub(i.idleSince) >= minIdle {
			idle = append(idle, i)
		}
	}
	slices.SortFunc(idle, func(a, b *instance) int { return cmp.Or(a.idleSince.Compare(b.idleSince), cmp.Compare(a.id, b.id)) })
	if now.Sub(p.evictions.last) > minIdle {
		p.evictions.count = 0
	}
	for _, i := range idle[:min(len(idle), 1+p.evictions.count/4)] {
		p.discard(i)
		p.evictions = evictions{p.evictions.count + 1, now}
	}
}
