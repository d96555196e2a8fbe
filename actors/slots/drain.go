package slots

import (
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// Drain has the pool start no more tasks, and asks whether any still runs. Busy has room for the answer.
type Drain struct{ Busy chan<- bool }

// Drain gives back all tasks that have not started, from now on. It reports whether any is still running.
func (p *Pool) Drain() (busy bool) {
	if !p.draining {
		p.draining = true
		for _, t := range p.tenants {
			p.activate(t)
		}
	}
	for _, r := range p.runs {
		p.cutShort(r)
		busy = busy || !r.unwanted()
	}
	return busy
}

// turnsAway spares the sessions that this node's own tasks wait for.
func (p *Pool) turnsAway(t *tenant) bool { return p.draining && !t.attach.Resident }

// turnAway returns a tenant's tasks, and tells it once that there will be no slots.
func (p *Pool) turnAway(t *tenant) {
	if tasks := slices.Concat(t.queue.TakeAll(), t.suspects.TakeAll()); len(tasks) > 0 || !t.turnedAway {
		t.pendingReport().Returned = append(t.pendingReport().Returned, messages.Ranges(tasks)...)
	}
	t.turnedAway, t.announced = true, true
}
