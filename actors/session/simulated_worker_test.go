package session

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/messages"
)

// modelWorker is the part of a modelNode that a crash ends. It fails the test if its pool asks for what a real one must not get.
type modelWorker struct {
	life      int
	down      bool
	instances map[uint64]*modelInstance
	runs      map[uint64]*modelRun // by number
	seats     map[uint32]*modelRun
}

type modelInstance struct {
	session   *modelSession // the first of its lineage
	applied   []uint64
	running   int
	preparing bool
}

func (i *modelInstance) version() uint64 { return slices.Max(append([]uint64{0}, i.applied...)) }

type modelRun struct {
	number   uint64
	session  *modelSession
	instance *modelInstance
	tasks    messages.Backlog
	results  []*messages.Span

	slot               uint32
	seated             time.Time
	cut, discard, lent bool

	current  *messages.Span // nil once the run has ended
	children *modelSession
	resumed  func()
}

func (r *modelRun) task() *modelTask { return r.session.tasks[r.current.First] }

var (
	errModelCancelled = &messages.Error{Message: "cancelled"}
	errModelFailed    = &messages.Error{Message: "failed"}
)

func (n *modelNode) endWorker() {
	for _, number := range slices.Sorted(maps.Keys(n.runs)) {
		if children := n.runs[number].children; children != nil {
			children.end(&messages.Terminated{})
		}
	}
	n.modelWorker = modelWorker{n.life + 1, false, map[uint64]*modelInstance{}, map[uint64]*modelRun{}, map[uint32]*modelRun{}}
}

func (n *modelNode) crashWorker() {
	exit := &process.Exit{Started: true, Cause: &messages.Error{Message: "crash"}, Notes: map[int]uint64{}}
	for slot, r := range n.seats {
		exit.Notes[int(slot)] = uint64(r.current.First)
	}
	n.endWorker()
	n.down = true
	n.inWorker(n.exitTime, func() {
		n.endWorker()
		n.pool.Crashed(exit, n.now)
		n.decide()
	})
}

// inWorker does something later, unless the worker has died by then.
func (n *modelNode) inWorker(d time.Duration, do func()) {
	life := n.life
	n.after(d+10*time.Microsecond, func() {
		if n.life == life {
			do()
		}
	})
}

// inTask is inWorker, unless the run's current task has returned by then.
func (n *modelNode) inTask(r *modelRun, d time.Duration, do func()) {
	current := r.current
	n.inWorker(d, func() {
		if r.current == current {
			do()
		}
	})
}

func (n *modelNode) work(message messages.Message) {
	if n.down {
		return
	}
	switch m := message.(type) {
	case *messages.Prepare:
		n.prepare(m)
	case *messages.Leave:
		delete(n.instances, m.Instance)
	case *messages.Run:
		n.startRun(m)
	case *messages.Cut:
		if r := n.runs[m.Number]; r != nil {
			n.cutRun(r, m)
		}
	case *messages.Resume:
		if r := n.runs[m.Number]; r != nil {
			n.seat(r, m.Slot)
			r.resumed()
		}
	}
}

func (n *modelNode) prepare(m *messages.Prepare) {
	i := n.instances[m.Instance]
	if i == nil {
		i = &modelInstance{session: n.sessions[m.Service]}
		n.instances[m.Instance] = i
	}
	if i.running > 0 || i.preparing {
		n.Fatalf("%s: an update overlaps other work on %+v", n.Name, i)
	}
	answer := &messages.Prepared{Instance: m.Instance}
	if m.Common != nil {
		i.applied, answer.EnterNanos = nil, int64(n.enterTime)
		n.enters++
	}
	for _, update := range m.Updates {
		i.applied = append(i.applied, update.Version)
	}
	i.preparing, answer.Version = true, i.version()
	n.inWorker(time.Duration(answer.EnterNanos), func() {
		i.preparing = false
		n.pool.Prepared(answer, n.now)
		n.decide()
	})
}

func (n *modelNode) startRun(m *messages.Run) {
	i := n.instances[m.Instance]
	if i.preparing || (i.session.perSlot && i.running > 0) {
		n.Fatalf("%s: a run overlaps other work on instance %+v", n.Name, i)
	}
	if want := i.session.states[i.version()]; !slices.Equal(i.applied, want) {
		n.Fatalf("%s: an instance has applied %v, want %v", n.Name, i.applied, want)
	}
	i.running++
	r := &modelRun{number: m.Number, session: n.sessions[m.Session], instance: i}
	r.tasks.Insert(m.Spans...)
	n.runs[r.number] = r
	n.seat(r, m.Slot)
	if r.tasks.Count() > 1 {
		n.inWorker(2*worker.RunTime, func() {
			if r.current != nil && r.resumed == nil && !r.lent {
				n.report(r, false)
			}
		})
	}
	n.step(r)
}

func (n *modelNode) seat(r *modelRun, slot uint32) {
	if n.seats[slot] != nil {
		n.Fatalf("%s: two runs have slot %d", n.Name, slot)
	}
	n.seats[slot], r.slot, r.seated, r.lent = r, slot, n.now, false
}

// report cuts the run down to its current task, if it has one.
func (n *modelNode) report(r *modelRun, givesUpSlot bool) {
	ran := &messages.Ran{Number: r.number, Results: r.results}
	if r.results, r.cut = nil, true; r.current != nil {
		ran.Running, ran.Lent = r.current.Range(), givesUpSlot
	}
	if givesUpSlot && !r.lent {
		r.lent, ran.Nanos = true, int64(n.now.Sub(r.seated))
		r.session.slotTime += n.now.Sub(r.seated)
		delete(n.seats, r.slot)
	}
	n.pool.Ran(ran, n.now)
	n.decide()
}

func (n *modelNode) cutRun(r *modelRun, m *messages.Cut) {
	r.cut = true
	if index := r.current.First; slices.ContainsFunc(m.Cancel, func(tasks *messages.Range) bool { return tasks.First <= index && index < tasks.End() }) {
		r.discard = r.discard || m.Discard
		n.interrupt(r, errModelCancelled)
	}
	if m.Vacate && r.current != nil {
		n.report(r, true)
	}
}

func (n *modelNode) interrupt(r *modelRun, cause *messages.Error) {
	if !r.task().stubborn {
		n.finishTask(r, cause)
	}
}

// step starts a run's next task.
func (n *modelNode) step(r *modelRun) {
	r.current = r.tasks.Take(1, 1, r.instance.version())[0]
	task, length := r.task(), r.task().length
	task.starts = append(task.starts, n.now)
	var failure *messages.Error
	if len(task.starts) <= task.failingRuns {
		failure = errModelFailed
	}
	if len(task.starts) <= task.slowRuns {
		length = time.Hour
	}
	if policy := r.session.policy; policy.Timeout() > 0 {
		n.inTask(r, policy.Timeout(), func() { n.interrupt(r, policy.TimedOut()) })
		if length > policy.Timeout() {
			failure = policy.TimedOut()
		}
	}
	compute := func() { n.inTask(r, length, func() { n.finishTask(r, failure) }) }
	switch {
	case task.poison:
		n.inWorker(0, n.crashWorker)
	case len(task.children) > 0:
		r.resumed = compute
		n.inTask(r, 0, func() { n.waitForChildren(r) })
	default:
		compute()
	}
}

func (n *modelNode) waitForChildren(r *modelRun) {
	parent, task := r.session, r.task()
	children := &modelSession{name: fmt.Sprint("nested", len(n.sessions)), service: parent.service, states: parent.states, perSlot: parent.perSlot}
	children.policy = &messages.Policy{
		Priority: parent.policy.Priority, Weight: parent.policy.Weight, Depth: parent.policy.Depth + 1, Family: cmp.Or(parent.policy.Family, parent.name),
	}
	if n.nest != nil {
		n.nest(children.policy)
	}
	if task.forks {
		children.policy.Origin = cmp.Or(parent.policy.Origin, parent.name)
		for at, version := range r.instance.applied {
			_ = children.history.Add(&messages.Update{Version: version, Replace: at == 0})
		}
	}
	r.children = n.begin(children)
	children.submitAll(task.children...)
	children.whenDone = func() {
		for _, child := range children.tasks {
			if task.forks && child.result.Error == nil && child.result.Version != r.instance.version() {
				n.Fatalf("a fork saw version %d, and its parent %d", child.result.Version, r.instance.version())
			}
		}
		n.inTask(r, 0, func() {
			n.pool.Resume(r.number)
			n.decide()
		})
	}
	if task.poisonWhileWaiting > 0 {
		n.inTask(r, task.poisonWhileWaiting, n.crashWorker)
	}
	n.report(r, true)
}

func (n *modelNode) finishTask(r *modelRun, failure *messages.Error) {
	if r.children != nil {
		r.children.end(&messages.Close{})
	}
	if !r.discard {
		result := &messages.Span{First: r.current.First, Count: 1, Version: r.instance.version(), Attempts: r.current.Attempts + 1}
		if result.Error, result.Retryable = failure, failure != nil; failure == nil {
			result.Packed = []byte{0}
		}
		r.results = append(r.results, result)
	}
	if r.tasks.Count() > 0 && !r.cut {
		n.step(r)
		return
	}
	r.current = nil
	r.instance.running--
	delete(n.runs, r.number)
	n.report(r, true)
}
