package slots

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// The worker times a task out itself. The pool does so this much later, for one that ignores its context.
	timeoutSlack = 100 * time.Millisecond
	// A task whose context has ended is stuck after this long. Nobody has asked for haste with a cancelled one.
	urgentWindDown = time.Second
	cancelWindDown = 5 * time.Second
	// frozenAfter is how long a worker may fail to do what needs none of users' code.
	frozenAfter = 5 * time.Second
	weighEvery  = 100 * time.Millisecond
	maxSetback  = 24 * time.Hour // which keeps its sums from overflowing
)

// discipline deals with tasks that do not end when they should.
type discipline struct {
	watched []*run
	// The worker is being killed. If it is only replaced, nothing is to blame but what is stuck.
	dying, replacing bool
}

// conduct is the part of a run that discipline watches.
type conduct struct {
	// known is set once the run is down to a task that has started.
	known    bool
	deadline time.Time
	// stopped is when its task's context ended, and stuckAt when that has been long enough.
	stopped, stuckAt time.Time
	stuck, preempted bool
}

// unwanted reports whether the run has been told to stop, and has nothing to answer for.
func (r *run) unwanted() bool { return r.tasks.Count() == 0 || r.preempted }

func (p *Pool) watch(r *run) {
	if !slices.Contains(p.watched, r) {
		p.watched = append(p.watched, r)
	}
}

// setDeadline is called when a run starts, and again once a run of several tasks is down to one.
func (p *Pool) setDeadline(r *run, now time.Time) {
	r.known = r.known || r.tasks.Count() == 1
	timeout := r.tenant.attach.GetPolicy().Timeout()
	if timeout == 0 {
		return
	}
	r.deadline = now.Add(timeout).Add(timeoutSlack)
	if !r.known {
		r.deadline = r.deadline.Add(frozenAfter)
	}
	p.watch(r)
	p.wakeAt(r.deadline)
}

// interrupt cancels the run's task if it is among tasks. Its outcome is
// discarded, or it could pass for that of a later attempt.
func (p *Pool) interrupt(r *run, tasks []*messages.Range) {
	r.cut = true
	p.toWorker(&messages.Cut{Slot: r.slot, Number: r.number, Cancel: tasks, Discard: true})
	p.watch(r)
}

// preempt cancels a run, whose tasks go back to their queue.
func (p *Pool) preempt(r *run, now time.Time) {
	if r.stuck || r.preempted {
		return
	}
	r.preempted, r.stopped, r.stuckAt = true, now, now.Add(urgentWindDown)
	p.interrupt(r, everything)
	p.wakeAt(r.stuckAt)
}

// enforce times tasks out, takes their slots from those that are stuck, and replaces the worker to be rid of them.
func (p *Pool) enforce(now time.Time) {
	var wasted time.Duration
	for _, r := range p.watched {
		if !r.unwanted() && !r.deadline.IsZero() && p.reached(r.deadline, now) {
			p.timeOut(r, now)
		}
		if !r.unwanted() {
			continue
		}
		p.resuming = without(p.resuming, r)
		if r.stopped.IsZero() {
			r.stopped, r.stuckAt = now, now.Add(cancelWindDown)
		}
		if !r.stuck && p.reached(r.stuckAt, now) {
			p.giveUpOn(r)
		}
		if r.stuck && r.known && r.tasks.Count() > 0 { // it was preempted
			r.abandoned = true
			r.tenant.queue.Insert(r.tasks.TakeAll()...)
			p.activate(r.tenant)
		}
		if r.stuck && !p.mayHaveParent(r) && !p.stillInTheWay(r, now) {
			wasted += now.Sub(r.stopped)
		}
		if r.stuck && !r.lent && p.reached(r.stuckAt.Add(frozenAfter), now) {
			p.kill(true)
		}
	}
	// A new worker costs the other tasks their progress, so it waits until the stuck ones have wasted as much.
	if wasted > 0 && !p.dying {
		if wasted >= p.atStake(now) {
			p.kill(true)
		}
		p.wakeAt(now.Add(weighEvery))
	}
}

func (p *Pool) timeOut(r *run, now time.Time) {
	if !r.known {
		p.kill(false)
		return
	}
	t, task := r.tenant, r.tasks.TakeAll()[0]
	t.answer(&messages.Span{
		First: task.First, Count: 1, Version: r.instance.version, Attempts: task.Attempts + 1, Error: t.attach.Policy.TimedOut(), Retryable: true,
	})
	r.abandoned, r.stopped, r.stuckAt = true, now, now.Add(urgentWindDown)
	p.interrupt(r, everything)
	p.activate(t)
}

// giveUpOn frees a run's slot, although its goroutine goes on.
func (p *Pool) giveUpOn(r *run) {
	r.stuck = true
	p.toWorker(&messages.Cut{Slot: r.slot, Number: r.number, Vacate: true})
	p.activate(r.tenant)
	p.activate(r.instance.tenant)
}

// mayHaveParent reports whether a task that may have caused the run is still
// at work here. A new worker would start that again, and it the same children.
func (p *Pool) mayHaveParent(child *run) bool {
	if child.depth == 0 {
		return false
	}
	for _, r := range p.runs {
		if r.number < child.number && r.depth < child.depth && r.tenant.account.family == child.tenant.account.family && !r.unwanted() {
			return true
		}
	}
	return false
}

// stillInTheWay reports whether a preempted run's betters have work here, or had just now.
// In a new worker it could start before them, and be preempted and stuck again.
func (p *Pool) stillInTheWay(r *run, now time.Time) bool {
	if !r.preempted {
		return false
	}
	return !p.reached(r.stopped.Add(cancelWindDown), now) || slices.ContainsFunc(p.active, func(t *tenant) bool {
		return t.account.priority > r.tenant.account.priority && (t.queue.Count() > 0 || len(t.runs) > t.stuckRuns())
	})
}

// noteSetbacks is called when the worker has been replaced.
func noteSetbacks(runs []*run, now time.Time) {
	lost := map[*tenant]time.Duration{}
	for _, r := range runs {
		if !r.unwanted() {
			lost[r.tenant] = max(lost[r.tenant], now.Sub(r.began))
		}
	}
	for t, longest := range lost {
		t.setback, t.longestLost = min(2*t.setback+longest, maxSetback), max(t.longestLost, longest)
	}
}

// atStake is the work that would have to be done again in a new worker. What earlier
// ones have cost counts too, so that a long task ends even if others keep getting stuck.
func (p *Pool) atStake(now time.Time) (work time.Duration) {
	for _, r := range p.runs {
		if !r.unwanted() {
			work += now.Sub(r.began) + r.tenant.setback
		}
	}
	for _, i := range p.instances {
		work += i.cost
		if i.preparing {
			work += now.Sub(i.preparingSince)
		}
	}
	return work
}

func (p *Pool) kill(replacing bool) {
	if !p.dying {
		p.dying, p.replacing, p.decision.Kill = true, replacing, true
	}
}

func (t *tenant) stuckRuns() (count int) {
	for _, r := range t.runs {
		if r.stuck {
			count++
		}
	}
	return count
}
