package slots

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

// maxBereavements is how often a task may be lost to its own children, who
// take a few crashes each to convict. It ends the search if they are new every time.
const maxBereavements = 20

// blame is an account's record of crashes. A child that takes its parent with
// it comes back in a new session, so the record cannot be its tenant's.
type blame struct {
	records map[uint64]*record // by identity
}

type record struct {
	strikes, bereavements int
	cause                 *messages.Error // of the last crash that it was a suspect of
}

// suspicion is what of a tenant's was running when the worker crashed. Each
// suspect runs again with nothing beside it, so that a second crash is its own.
type suspicion struct {
	suspects       messages.Backlog
	prepareCrashed bool
	prepareStrikes int
	crashTarget    uint64 // the version that was being prepared for
}

// identity names a single task: a nested one by its input, any other by its index.
func (t *tenant) identity(task *messages.Span) uint64 {
	if t.depth() == 0 {
		return uint64(task.First)
	}
	return xxhash.Sum64(task.Packed) ^ xxhash.Sum64String(t.attach.Service) + uint64(t.depth())
}

func (t *tenant) record(task *messages.Span) *record {
	a, identity := t.account, t.identity(task)
	if a.records == nil {
		a.records = map[uint64]*record{}
	}
	if a.records[identity] == nil {
		a.records[identity] = &record{}
	}
	return a.records[identity]
}

// Crashed takes the news that the worker, and every instance with it, is gone.
func (p *Pool) Crashed(exit *process.Exit, now time.Time) {
	// In the order of their making, so that the same events give the same actions.
	var runs []*run
	guilty, anyStuck := map[*account]bool{}, false
	for _, number := range slices.Sorted(maps.Keys(p.runs)) {
		r := p.runs[number]
		runs, anyStuck = append(runs, r), anyStuck || r.stuck
		if r.stuck || (!r.lent && !p.replacing) {
			guilty[r.tenant.account] = true
		}
	}
	busy := p.busy()
	alone := busy == 1 && !anyStuck
	p.blameInstances(alone, exit.Cause, now)

	for _, r := range runs {
		t := r.tenant
		switch {
		case r.unwanted():
		case r.lent && busy == 0 && !anyStuck: // a goroutine that it has started may be the cause
			t.accuse(r.tasks.TakeAll()[0], true, exit.Cause)
		case r.lent && guilty[t.account]:
			t.bereave(r.tasks.TakeAll()[0], exit.Cause)
		case !r.lent && !p.replacing:
			suspect := r.tasks.Remove(int64(exit.Notes[int(r.slot)]), 1)
			if len(suspect) == 0 { // blame something, or a crash between tasks could repeat for ever
				suspect = r.tasks.Take(1, 1, math.MaxUint64)
			}
			t.accuse(suspect[0], alone, exit.Cause)
		}
		t.queue.Insert(r.tasks.TakeAll()...)
		p.unseat(r, now.Sub(r.since))
		p.end(r, now)
		p.activate(t)
	}
	p.dying, p.replacing = false, false
}

func (p *Pool) blameInstances(alone bool, cause *messages.Error, now time.Time) {
	for _, id := range slices.Sorted(maps.Keys(p.instances)) {
		i := p.instances[id]
		t := i.tenant
		t.instances, t.lineage.instances = nil, nil
		if !t.attached() {
			continue
		}
		if p.activate(t); !i.preparing || p.replacing {
			continue
		}
		t.prepareCrashed, t.crashTarget = true, i.target
		if alone {
			t.prepareStrikes++
		}
		if t.prepareStrikes < process.MaxStrikes {
			continue
		}
		t.prepareCrashed, t.prepareStrikes = false, 0
		culprit := process.Culprit(fmt.Sprintf("enter or Update of service %q", t.attach.Service), cause)
		if i.target == 0 {
			t.enterFailed(culprit, process.MaxStrikes, now)
		} else {
			t.failure = &failure{cause: culprit, version: i.target, seen: now}
		}
	}
	clear(p.instances)
}

func again(task *messages.Span) *messages.Span {
	return &messages.Span{First: task.First, Count: 1, Version: task.Version, Packed: task.Packed, Attempts: task.Attempts + 1}
}

func (t *tenant) accuse(task *messages.Span, alone bool, cause *messages.Error) {
	known := t.record(task)
	if known.cause = cause; alone {
		known.strikes++
	}
	t.detain(again(task), known)
}

func (t *tenant) detain(task *messages.Span, known *record) {
	if known.strikes < process.MaxStrikes {
		t.suspects.Insert(task)
		return
	}
	t.fail([]*messages.Span{task}, max(task.Attempts, process.MaxStrikes), process.Culprit("it", known.cause))
	if t.depth() == 0 {
		delete(t.account.records, t.identity(task))
	}
}

func (t *tenant) bereave(task *messages.Span, cause *messages.Error) {
	known := t.record(task)
	if known.bereavements++; known.bereavements < maxBereavements {
		t.queue.Insert(again(task))
		return
	}
	text := fmt.Sprintf("tasks of its session, or nested in it, ended the worker %d times while it waited: %s", maxBereavements, cause.Message)
	t.fail([]*messages.Span{task}, task.Attempts+1, &messages.Error{Message: text, Stack: cause.Stack})
}

// screen takes out of the queue those of a nested session's new tasks that have a record.
func (t *tenant) screen(spans []*messages.Span) {
	if t.depth() == 0 || len(t.account.records) == 0 {
		return
	}
	for _, rest := range spans {
		for rest != nil {
			var task *messages.Span
			task, rest = rest.Split(1, math.MaxInt)
			if known := t.account.records[t.identity(task)]; known != nil && known.cause != nil {
				t.detain(t.queue.Remove(task.First, 1)[0], known)
			}
		}
	}
}

// busy counts the runs on slots and the Prepares under way.
func (p *Pool) busy() int {
	count := len(p.slots) - len(p.free)
	for _, i := range p.instances {
		if i.preparing {
			count++
		}
	}
	return count
}

// isolateSuspects takes the next step for a suspect, and reports whether all other
// work must wait. While a suspect has lent its slot, others run: it may be waiting for them.
func (p *Pool) isolateSuspects(now time.Time) bool {
	if r := p.isolated; r != nil && !r.lent && !r.unwanted() {
		return true
	}
	p.isolated = nil
	if at := slices.IndexFunc(p.resuming, func(r *run) bool { return r.suspect }); at >= 0 {
		if p.busy() == 0 {
			p.isolated = p.resuming[at]
			p.resume(p.isolated, now)
		}
		return true
	}
	for _, t := range p.active {
		if t.suspects.Count() == 0 && (!t.prepareCrashed || (t.announced && t.queue.Count() == 0)) {
			continue
		}
		if p.busy() > 0 {
			return true
		}
		if i := t.readyFor(t.suspects.Front()); i != nil {
			p.isolated = p.start(t, i, t.suspects.Take(1, 1, i.version), now)
			p.isolated.suspect = true
			return true
		}
		if p.prepareAlone(t, now) {
			return true
		}
	}
	return false
}
