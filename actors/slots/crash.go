package slots

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

// blame is what of a tenant's was running when the worker crashed. Each
// suspect runs again with nothing beside it, so that a second crash is its own.
type blame struct {
	suspects       messages.Backlog
	strikes        map[int64]int // by task
	prepareCrashed bool
	prepareStrikes int
	crashTarget    uint64 // the version that was being prepared for
}

// Crashed takes the news that the worker, and every instance with it, is gone.
func (p *Pool) Crashed(exit *process.Exit) {
	alone := p.busy() == 1
	for slot, r := range p.runs {
		if r == nil {
			continue
		}
		t := r.tenant
		suspect := r.tasks.Remove(int64(exit.Notes[slot]), 1)
		if len(suspect) == 0 { // blame something, or a crash between tasks could repeat for ever
			suspect = r.tasks.Take(1, 1, math.MaxUint64)
		}
		if len(suspect) > 0 {
			t.accuse(suspect[0], alone, exit.Cause)
		}
		t.queue.Insert(r.tasks.TakeAll()...)
		p.vacate(uint32(slot))
		p.activate(t)
	}

	// In the order of their making, so that the same events give the same actions.
	for _, id := range slices.Sorted(maps.Keys(p.instances)) {
		i := p.instances[id]
		t := i.tenant
		t.instances = nil
		if !i.preparing || !t.attached() {
			continue
		}
		t.prepareCrashed, t.crashTarget = true, i.target
		if alone {
			t.prepareStrikes++
		}
		if t.prepareStrikes >= process.MaxStrikes {
			culprit := fmt.Sprintf("enter or Update of service %q", t.attach.Service)
			t.failure = &failure{cause: process.Culprit(culprit, exit.Cause), version: i.target}
			t.prepareCrashed, t.prepareStrikes = false, 0
		}
		p.activate(t)
	}
	clear(p.instances)
}

func (t *tenant) accuse(task *messages.Span, alone bool, cause *messages.Error) {
	if t.strikes == nil {
		t.strikes = map[int64]int{}
	}
	if alone {
		t.strikes[task.First]++
	}
	if t.strikes[task.First] >= process.MaxStrikes {
		delete(t.strikes, task.First)
		t.fail([]*messages.Span{task}, task.Attempts+1, process.Culprit("it", cause))
		return
	}
	t.suspects.Insert(&messages.Span{First: task.First, Count: 1, Version: task.Version, Packed: task.Packed, Attempts: task.Attempts + 1})
}

// busy counts the runs and Prepares under way.
func (p *Pool) busy() int {
	count := len(p.runs) - len(p.free)
	for _, i := range p.instances {
		if i.preparing {
			count++
		}
	}
	return count
}

// isolateSuspects takes the next step for a suspect, and reports whether all other work must wait.
func (p *Pool) isolateSuspects() bool {
	if p.isolated != nil && p.isolated.tasks.Count() > 0 {
		return true
	}
	p.isolated = nil
	for _, t := range p.active {
		if t.suspects.Count() == 0 && (!t.prepareCrashed || (t.announced && t.queue.Count() == 0)) {
			continue
		}
		if p.busy() > 0 {
			return true
		}
		if i := t.readyFor(t.suspects.Front()); i != nil {
			p.isolated = p.start(t, i, t.suspects.Take(1, 1, i.version))
			return true
		}
		if t.canPrepare() {
			if len(t.instances) == 0 {
				p.newInstance(t)
			}
			if p.advance(t.instances[0]); t.instances[0].preparing {
				return true
			}
		}
	}
	return false
}
