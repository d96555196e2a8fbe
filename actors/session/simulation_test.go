package session

import (
	"container/heap"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/messages"
)

// world runs real Sessions and Pools against model workers and clients, in
// virtual time. Every link keeps its order and has a random delay.
type world struct {
	*testing.T
	random    *rand.Rand
	now       time.Time
	events    events
	scheduled int
	arrival   map[string]time.Time // of the last message on each link
	nodes     []*modelNode
	sessions  map[string]*modelSession
	enterTime time.Duration
}

type event struct {
	at     time.Time
	number int
	do     func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at.Before(e[j].at) || (e[i].at.Equal(e[j].at) && e[i].number < e[j].number)
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func newWorld(t *testing.T, seed uint64, nodes, slotsEach int) *world {
	w := &world{
		T: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0), enterTime: time.Millisecond,
		arrival: map[string]time.Time{}, sessions: map[string]*modelSession{},
	}
	for range nodes {
		w.addNode(slotsEach)
	}
	return w
}

func (w *world) after(d time.Duration, do func()) {
	w.scheduled++
	heap.Push(&w.events, event{w.now.Add(d), w.scheduled, do})
}

func (w *world) send(link string, deliver func()) {
	delay := max(time.Duration(20+w.random.IntN(200))*time.Microsecond, w.arrival[link].Sub(w.now))
	w.arrival[link] = w.now.Add(delay)
	w.after(delay, deliver)
}

// run returns the virtual time that it took until done.
func (w *world) run(done func() bool) time.Duration {
	w.Helper()
	began := w.now
	for !done() {
		if len(w.events) == 0 || w.now.Sub(began) > time.Hour {
			w.Fatalf("stuck after %v", w.now.Sub(began))
		}
		next := heap.Pop(&w.events).(event)
		w.now = next.at
		next.do()
	}
	return w.now.Sub(began)
}

func (w *world) wait(d time.Duration) {
	passed := false
	w.after(d, func() { passed = true })
	w.run(func() bool { return passed })
}

type modelNode struct {
	Node
	*world
	pool      *slots.Pool
	dead      bool
	attached  map[string]*Session // which generation of each session
	life      int                 // of the worker
	instances map[uint64]*modelInstance
	runs      map[uint32]*modelRun
	enters    int
}

type modelInstance struct {
	session   *modelSession
	applied   []uint64
	running   int
	preparing bool
}

type modelRun struct {
	number  uint64
	current int64
	cut     bool
}

func (w *world) addNode(slotCount int) {
	name := fmt.Sprint("node", len(w.nodes))
	n := &modelNode{
		Node: Node{ID: name, Name: name, Slots: slotCount}, world: w, pool: slots.NewPool(slotCount),
		attached: map[string]*Session{}, instances: map[uint64]*modelInstance{}, runs: map[uint32]*modelRun{},
	}
	w.nodes = append(w.nodes, n)
}

func (n *modelNode) kill() {
	n.dead = true
	n.life++
	for _, name := range slices.Sorted(maps.Keys(n.sessions)) {
		s := n.sessions[name]
		core := s.core
		n.send(n.ID+name, func() {
			if s.core == core && core.host(n.ID) != nil {
				core.Lost(n.ID, errors.New("killed"), n.now)
				s.decide()
			}
		})
	}
}

func (n *modelNode) crashWorker() {
	exit := &process.Exit{Started: true, Cause: &messages.Error{Message: "crash"}, Notes: map[int]uint64{}}
	for slot, r := range n.runs {
		exit.Notes[int(slot)] = uint64(r.current)
	}
	n.life++
	clear(n.runs)
	clear(n.instances)
	n.pool.Crashed(exit, n.now)
	n.decide()
}

// fromSession is the pool actor's part.
func (n *modelNode) fromSession(s *modelSession, core *Session, message messages.Message) {
	if n.dead {
		return
	}
	if attach, ok := message.(*messages.Attach); ok && core == s.core {
		n.attached[s.name] = core
		n.pool.Attach(attach, s.perSlot, func(*messages.Data) bool { return true })
	}
	if n.attached[s.name] != core {
		return
	}
	switch m := message.(type) {
	case *messages.Tasks:
		n.pool.Tasks(s.name, m.Spans)
	case *messages.Update:
		if err := n.pool.Update(s.name, m); err != nil {
			n.Fatal(err)
		}
	case *messages.Recall:
		n.pool.Recall(s.name, m.Count)
	case *messages.Cancel:
		n.pool.Cancel(s.name, m.Ranges)
	case *messages.Received:
		n.pool.Received(s.name, m.Bytes)
	case *messages.Terminated:
		delete(n.attached, s.name)
		n.pool.Orphan(s.name)
	}
	n.decide()
}

func (n *modelNode) decide() {
	for _, action := range slices.Clone(n.pool.Decide(n.now).Actions) {
		if action.Session == "" {
			n.inWorker(0, func() { n.work(action.Message) })
			continue
		}
		s, core := n.sessions[action.Session], n.attached[action.Session]
		n.send(n.ID+s.name, func() {
			if s.core == core {
				core.Report(n.ID, action.Message.(*messages.Report), n.now)
				s.decide()
			}
		})
	}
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

func (n *modelNode) work(message messages.Message) {
	switch m := message.(type) {
	case *messages.Prepare:
		n.prepare(m)
	case *messages.Run:
		i := n.instances[m.Instance]
		if n.runs[m.Slot] != nil || i.preparing || (i.session.perSlot && i.running > 0) {
			n.Fatalf("%s: a run overlaps other work on slot %d or instance %+v", n.Name, m.Slot, i)
		}
		i.running++
		r := &modelRun{number: m.Number}
		n.runs[m.Slot] = r
		var tasks messages.Backlog
		tasks.Insert(m.Spans...)
		n.step(m.Slot, r, i, &tasks, &messages.Ran{Number: m.Number})
	case *messages.Cut:
		if r := n.runs[m.Slot]; r != nil && r.number == m.Number {
			r.cut = true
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

func (i *modelInstance) version() uint64 { return slices.Max(append([]uint64{0}, i.applied...)) }

// step runs a run's next task, and overruns as the real worker does.
func (n *modelNode) step(slot uint32, r *modelRun, i *modelInstance, tasks *messages.Backlog, ran *messages.Ran) {
	r.current = tasks.Take(1, 1, i.version())[0].First
	task := i.session.tasks[r.current]
	if !slices.Equal(i.applied, i.session.states[i.version()]) {
		n.Fatalf("%s: an instance has applied %v, want %v", n.Name, i.applied, i.session.states[i.version()])
	}
	if task.poison {
		n.inWorker(0, n.crashWorker)
		return
	}
	if left := 2*worker.RunTime - time.Duration(ran.Nanos); left < task.length && !r.cut {
		n.inWorker(left, func() {
			r.cut = true
			n.pool.Ran(&messages.Ran{Number: r.number, Results: ran.Results, Running: &messages.Range{First: r.current, Count: 1}}, n.now)
			ran.Results = nil
			n.decide()
		})
	}
	n.inWorker(task.length, func() {
		ran.Nanos += int64(task.length)
		i.session.slotTime += task.length
		ran.Results = append(ran.Results, &messages.Span{First: r.current, Count: 1, Version: i.version(), Packed: []byte{0}})
		if tasks.Count() > 0 && !r.cut {
			n.step(slot, r, i, tasks, ran)
			return
		}
		i.running--
		delete(n.runs, slot)
		n.pool.Ran(ran, n.now)
		n.decide()
	})
}

// modelSession is a client with its session actor.
type modelSession struct {
	*world
	name            string
	pinned, perSlot bool
	core            *Session
	generation      uint64
	wakeAt          time.Time

	tasks      []*modelTask
	unanswered messages.Backlog
	history    messages.History
	states     [][]uint64 // the updates that each version stands for
	slotTime   time.Duration
	byNode     map[string]int
}

type modelTask struct {
	length            time.Duration
	version           uint64
	poison, cancelled bool
	answered          bool
}

func (w *world) open(name string, pinned, perSlot bool) *modelSession {
	s := &modelSession{world: w, name: name, pinned: pinned, perSlot: perSlot, states: [][]uint64{nil}, byNode: map[string]int{}}
	w.sessions[name] = s
	s.rebuild()
	return s
}

// rebuild replaces the session actor, as the client does when its node dies.
func (s *modelSession) rebuild() {
	for _, n := range s.nodes {
		old := s.core
		s.send(s.name+n.ID, func() {
			if old != nil {
				n.fromSession(s, old, &messages.Terminated{})
			}
		})
	}
	version := s.history.Latest()
	if s.pinned && s.unanswered.Count() > 0 {
		version = s.unanswered.Front().Version
	}
	s.history.Advance(version)
	s.core = New(&messages.Open{
		Session: s.name, Generation: s.generation, Service: &messages.Signature{Name: s.name}, Common: &messages.Data{},
		Pinned: s.pinned, Version: version, Warm: slices.Sorted(maps.Keys(s.byNode)),
	}, &messages.Limits{Payload: 100, CommonData: 100})
	s.generation++

	updates := s.history.All()
	replayUpTo := func(version uint64) {
		for ; len(updates) > 0 && updates[0].Version <= version; updates = updates[1:] {
			s.tell(s.core.Update(updates[0]))
		}
	}
	replayUpTo(version)
	for _, span := range s.unanswered.Spans() {
		replayUpTo(span.Version)
		s.tell(s.core.Submit([]*messages.Span{span}))
	}
	replayUpTo(s.history.Latest())
}

func (s *modelSession) tell(err error) {
	if err != nil {
		s.Fatal(err)
	}
	s.decide()
}

func (s *modelSession) submit(count int, length time.Duration) {
	span := &messages.Span{First: int64(len(s.tasks)), Version: s.history.Latest()}
	for range count {
		span.Add(nil)
		s.tasks = append(s.tasks, &modelTask{length: length, version: span.Version})
	}
	s.unanswered.Insert(span)
	s.tell(s.core.Submit([]*messages.Span{span}))
}

func (s *modelSession) update(replace bool) {
	update := &messages.Update{Version: s.history.Latest() + 1, Replace: replace}
	state := slices.Clone(s.states[len(s.states)-1])
	if replace {
		state = nil
	}
	s.states = append(s.states, append(state, update.Version))
	s.tell(errors.Join(s.history.Add(update), s.core.Update(update)))
}

func (s *modelSession) cancel(first, count int64) {
	for _, span := range s.unanswered.Remove(first, count) {
		for _, task := range s.tasks[span.First:span.End()] {
			task.cancelled = true
		}
	}
	s.core.Cancel([]*messages.Range{{First: first, Count: count}})
	s.decide()
}

func (s *modelSession) done() bool { return s.unanswered.Count() == 0 }

func (s *modelSession) decide() {
	var living []Node
	for _, n := range s.nodes {
		if !n.dead {
			living = append(living, n.Node)
		}
	}
	core := s.core
	decision := core.Decide(living, s.now)
	if decision.Err != nil {
		s.Fatal(decision.Err)
	}
	for _, action := range decision.Actions {
		if results, ok := action.Message.(*messages.Results); ok {
			s.receive(results)
		}
		if at := slices.IndexFunc(s.nodes, func(n *modelNode) bool { return n.ID == action.Node }); at >= 0 {
			s.send(s.name+action.Node, func() { s.nodes[at].fromSession(s, core, action.Message) })
		}
	}
	if wake := decision.Wake; !wake.IsZero() && (!s.wakeAt.After(s.now) || wake.Before(s.wakeAt)) {
		s.wakeAt = wake
		s.after(wake.Sub(s.now), s.decide)
	}
}

func (s *modelSession) receive(results *messages.Results) {
	for _, span := range results.Spans {
		s.unanswered.Remove(span.First, span.Count)
		for _, task := range s.tasks[span.First:span.End()] {
			switch {
			case task.cancelled:
			case task.answered:
				s.Fatalf("%s: task %d has a second result", s.name, span.First)
			case task.poison != (span.Error != nil):
				s.Fatalf("%s: task %d, %+v, ended with error %v", s.name, span.First, task, span.Error)
			case span.Version < task.version || (s.pinned && span.Version != task.version):
				s.Fatalf("%s: task %d was submitted at version %d and saw %d", s.name, span.First, task.version, span.Version)
			}
			task.answered = true
			s.byNode[results.Node]++
		}
	}
}
