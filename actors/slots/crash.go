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

const (
	// maxBereavements is how often a task may be lost while it waits, with no culprit
	// found meanwhile. It ends the search among children who are new every time.
	maxBereavements = 20
	// waitAlone is how long a suspect that waits keeps others that have crashed while waiting from joining it.
	waitAlone = 10 * time.Second
)

// blame is an account's record of crashes. A child that takes its parent with
// it comes back in a new session, so the record cannot be its tenant's.
type blame struct {
	records map[uint64]*record // by identity
}

type record struct {
	strikes, bereavements int
	convictions           int             // the pool's, at the last bereavement
	unexplained           int             // crashes while it waited beside others, and nothing ran
	cause                 *messages.Error // of the last crash that it was a suspect of
}

// suspicion is what of a tenant's was running when the worker crashed. Each
// suspect runs again with nothing beside it, so that a second crash is its own.
type suspicion struct {
	suspects       messages.Backlog
	prepareCrashed bool
	prepareStrikes int
	prepareLosses  int    // crashes while it waited on the grid
	crashTarget    uint64 // the version that was being prepared for
}

// effigy takes the blame for a run whose nested session has ended. That may
// be because the worker has crashed with its parent in it, which the pool hears later.
type effigy struct {
	tenant
	tasks messages.Backlog
}

func (t *tenant) effigy(tasks []*messages.Span) *effigy {
	e := &effigy{account: t.account, attach: t.attach, history: t.history}
	e.tasks.Insert(tasks...)
	return e
}

// identity names a single task: a nested one by all that it is given, any other by its index.
func (t *tenant) identity(task *messages.Span) uint64 {
	if t.depth() == 0 {
		return uint64(task.First)
	}
	return t.setting(task.Version) ^ xxhash.Sum64(task.Packed)
}

// setting is a digest of a nested session's service, and of its common data at a version.
func (t *tenant) setting(version uint64) uint64 {
	digest := xxhash.New()
	add := func(data *messages.Data) {
		_, _ = digest.Write(data.GetInline())
		_, _ = digest.Write(data.GetBlob().GetHashes())
	}
	_, _ = digest.WriteString(t.attach.Service)
	add(t.attach.Common)
	for _, update := range t.history.Live() {
		if update.Version <= version {
			add(update.Data)
		}
	}
	return digest.Sum64() + uint64(t.depth())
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
	guilty, stuck := map[string]bool{}, map[string]bool{} // by family
	for _, number := range slices.Sorted(maps.Keys(p.runs)) {
		r := p.runs[number]
		runs = append(runs, r)
		if r.stuck {
			stuck[r.tenant.account.family] = true
		} else if !r.lent && !p.replacing {
			guilty[r.tenant.account.family] = true
		}
	}
	anyStuck := len(stuck) > 0
	if anyStuck { // nothing else can be convicted, so nothing else counts against a parent
		guilty = stuck
	}
	if p.replacing {
		noteSetbacks(runs, now)
	}
	busy := p.busy()
	alone := busy == 1 && !anyStuck
	p.blameInstances(alone, busy+len(runs) == 0, exit.Cause, now)

	for _, r := range runs {
		t := r.tenant
		if r.former != nil && !r.stuck {
			t, r.tasks = &r.former.tenant, r.former.tasks
		}
		switch {
		case r.unwanted():
		case r.lent && busy == 0 && !anyStuck: // a goroutine that it has started may be the cause
			p.accuseWaiting(t, r.tasks.TakeAll()[0], len(runs) == 1, exit.Cause)
		case r.lent && guilty[t.account.family]:
			p.bereave(t, r.tasks.TakeAll()[0], exit.Cause)
		case !r.lent && !p.replacing:
			suspect := r.tasks.Remove(int64(exit.Notes[int(r.slot)]), 1)
			if len(suspect) == 0 { // blame something, or a crash between tasks could repeat for ever
				suspect = r.tasks.Take(1, 1, math.MaxUint64)
			}
			p.accuse(t, suspect[0], alone, exit.Cause)
		}
		t.queue.Insert(r.tasks.TakeAll()...)
		p.unseat(r, now.Sub(r.since))
		p.end(r, now)
		p.activate(r.tenant)
	}
	p.dying, p.replacing = false, false
}

// blameInstances is told whether just one thing was busy, and whether nothing was there but instances.
func (p *Pool) blameInstances(alone, deserted bool, cause *messages.Error, now time.Time) {
	for _, id := range slices.Sorted(maps.Keys(p.instances)) {
		i := p.instances[id]
		t := i.tenant
		t.instances, t.lineage.instances = nil, nil
		if !t.attached() {
			continue
		}
		p.activate(t)
		if !i.preparing || p.replacing {
			continue
		}
		t.prepareCrashed, t.crashTarget = true, i.target
		if i.waits && !deserted {
			t.prepareLosses++
		} else if i.waits || alone {
			t.prepareStrikes++
		}
		if t.prepareStrikes < process.MaxStrikes && t.prepareLosses < maxBereavements {
			continue
		}
		t.prepareCrashed, t.prepareStrikes, t.prepareLosses = false, 0, 0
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

func (p *Pool) accuse(t *tenant, task *messages.Span, alone bool, cause *messages.Error) {
	known := t.record(task)
	known.cause = cause
	if alone {
		known.strikes++
		if known.strikes == process.MaxStrikes {
			p.convictions++
		}
	}
	t.detain(again(task), known)
}

func (p *Pool) accuseWaiting(t *tenant, task *messages.Span, alone bool, cause *messages.Error) {
	known := t.record(task)
	if !alone {
		known.unexplained++
	}
	if known.unexplained >= maxBereavements {
		known.strikes = process.MaxStrikes
	}
	p.accuse(t, task, alone, cause)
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

func (p *Pool) bereave(t *tenant, task *messages.Span, cause *messages.Error) {
	known := t.record(task)
	if known.convictions != p.convictions {
		known.convictions, known.bereavements = p.convictions, 0
	}
	known.bereavements++
	if known.bereavements < maxBereavements {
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
		setting := t.setting(rest.Version)
		for rest != nil {
			var task *messages.Span
			task, rest = rest.Split(1, math.MaxInt)
			if known := t.account.records[setting^xxhash.Sum64(task.Packed)]; known != nil && known.cause != nil {
				t.detain(t.queue.Remove(task.First, 1)[0], known)
			}
		}
	}
}

// busy counts the runs on slots, and the Prepares under way that have not had to wait on the grid.
func (p *Pool) busy() int {
	count := len(p.slots) - len(p.free)
	for _, i := range p.instances {
		if i.preparing && !i.waits {
			count++
		}
	}
	return count
}

// isolateSuspects takes the next step for a suspect, and reports whether all other
// work must wait. While a suspect has lent its slot, others run: it may be waiting for them.
func (p *Pool) isolateSuspects(now time.Time) bool {
	if r := p.isolated; r != nil && !r.lent {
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
		if p.mustWaitAlone(t, now) {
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

// mustWaitAlone holds back a suspect that has often been one of several waiting tasks
// at a crash, while another waits. Only apart can the culprit be told from the rest.
func (p *Pool) mustWaitAlone(t *tenant, now time.Time) bool {
	task := t.suspects.Front()
	if task == nil || t.record(task).unexplained < process.MaxStrikes {
		return false
	}
	var latest time.Time
	for _, r := range p.runs {
		if r.suspect && r.lent && !r.unwanted() && r.depth >= t.depth() && r.began.After(latest) {
			latest = r.began
		}
	}
	return !p.reached(latest.Add(waitAlone), now)
}
