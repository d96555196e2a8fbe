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

	"github.com/actorgrid/actorgrid/actors/slots"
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
	nodeByID  map[string]*modelNode
	living    []Node
	sessions  map[string]*modelSession
	enterTime time.Duration
	// exitTime passes between a crash and the pool's hearing of it. Sessions that the worker's tasks have opened may end sooner.
	exitTime time.Duration
	nest     func(*messages.Policy) // gives nested sessions their options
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
		arrival: map[string]time.Time{}, sessions: map[string]*modelSession{}, nodeByID: map[string]*modelNode{},
	}
	w.exitTime = time.Duration(w.random.IntN(2)) * time.Millisecond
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

// alarm calls ring at the earliest time that it has been set to.
func (w *world) alarm(at *time.Time, wake time.Time, ring func()) {
	if !wake.IsZero() && (!at.After(w.now) || wake.Before(*at)) {
		*at = wake
		w.after(wake.Sub(w.now), ring)
	}
}

type modelNode struct {
	Node
	*world
	pool     *slots.Pool
	wakeAt   time.Time
	dead     bool
	attached map[string]*Session // which generation of each session
	modelWorker
	enters, kills int
}

func (w *world) addNode(slotCount int) {
	name := fmt.Sprint("node", len(w.nodes))
	n := &modelNode{
		ID: name, Name: name, Slots: slotCount, world: w, pool: slots.NewPool(slotCount),
		attached: map[string]*Session{},
	}
	n.endWorker()
	w.nodes, w.living, w.nodeByID[name] = append(w.nodes, n), append(w.living, n.Node), n
}

func (n *modelNode) kill() {
	n.dead, n.living = true, slices.DeleteFunc(n.living, func(other Node) bool { return other == n.Node })
	n.endWorker()
	for _, name := range slices.Sorted(maps.Keys(n.sessions)) {
		s := n.sessions[name]
		core := s.core
		n.send(n.ID+name, func() {
			if s.core == core && core != nil && core.host(n.ID) != nil {
				core.Lost(n.ID, errors.New("killed"), n.now)
				s.decide()
			}
		})
	}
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
	case *messages.Close:
		delete(n.attached, s.name)
		n.pool.Close(s.name)
	}
	n.decide()
}

func (n *modelNode) decide() {
	if n.dead {
		return
	}
	decision := n.pool.Decide(n.now)
	n.alarm(&n.wakeAt, decision.Wake, n.decide)
	if decision.Kill && !n.down {
		n.kills++
		n.inWorker(0, n.crashWorker)
	}
	for _, action := range decision.Actions {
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

// modelSession is a client with its session actor.
type modelSession struct {
	*world
	name, service   string
	policy          *messages.Policy
	pinned, perSlot bool
	core            *Session // nil once it has ended
	whenDone        func()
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
	length   time.Duration
	input    string
	poison   bool // it crashes the worker
	stubborn bool // it ignores its context
	// Its first runs fail, or take an hour.
	failingRuns, slowRuns int
	// It runs these in a session of its own, and waits for them, before it takes its length.
	children []modelTask
	forks    bool
	// poisonWhileWaiting crashes the worker this long after it has lent its slot.
	poisonWhileWaiting time.Duration
	doomed             bool // its result is to be an error

	version             uint64
	starts              []time.Time
	cancelled, answered bool
	result              *messages.Span
}

func (w *world) open(name string, pinned, perSlot bool) *modelSession {
	return w.begin(&modelSession{name: name, pinned: pinned, perSlot: perSlot, policy: &messages.Policy{}})
}

func (w *world) openWith(name string, policy *messages.Policy) *modelSession {
	return w.begin(&modelSession{name: name, policy: policy})
}

func (w *world) begin(s *modelSession) *modelSession {
	if s.world, s.byNode = w, map[string]int{}; s.service == "" {
		s.service, s.states = s.name, [][]uint64{nil}
	}
	w.sessions[s.name] = s
	s.rebuild()
	return s
}

// end tells the pools of a Close, or that the session actor has Terminated.
func (s *modelSession) end(news messages.Message) {
	core := s.core
	if s.core = nil; core == nil {
		return
	}
	for _, n := range s.nodes {
		s.send(s.name+n.ID, func() { n.fromSession(s, core, news) })
	}
}

// rebuild replaces the session actor, as the client does when its node dies.
func (s *modelSession) rebuild() {
	s.end(&messages.Terminated{})
	version := s.history.Latest()
	if s.pinned && s.unanswered.Count() > 0 {
		version = s.unanswered.Front().Version
	}
	s.history.Advance(version)
	s.core = New(&messages.Open{
		Session: s.name, Generation: s.generation, Service: &messages.Signature{Name: s.service}, Common: &messages.Data{}, Policy: s.policy,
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
	s.submitAll(slices.Repeat([]modelTask{{length: length}}, count)...)
}

func (s *modelSession) submitOne(task modelTask) *modelTask {
	s.submitAll(task)
	return s.tasks[len(s.tasks)-1]
}

func (s *modelSession) submitAll(tasks ...modelTask) {
	span := &messages.Span{First: int64(len(s.tasks)), Version: s.history.Latest()}
	for _, task := range tasks {
		span.Add([]byte(task.input))
		task.version = span.Version
		s.tasks = append(s.tasks, &task)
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
	if s.core == nil {
		return
	}
	core := s.core
	decision := core.Decide(s.living, s.now)
	if decision.Err != nil {
		s.Fatal(decision.Err)
	}
	for _, action := range decision.Actions {
		if results, ok := action.Message.(*messages.Results); ok {
			s.receive(results)
		}
		if n := s.nodeByID[action.Node]; n != nil {
			s.send(s.name+action.Node, func() { n.fromSession(s, core, action.Message) })
		}
	}
	s.alarm(&s.wakeAt, decision.Wake, s.decide)
	if done := s.whenDone; done != nil && s.done() {
		s.whenDone = nil
		done()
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
			case (task.poison || task.doomed) != (span.Error != nil):
				s.Fatalf("%s: task %d ended with error %v: %+v", s.name, span.First, span.Error, task)
			case span.Version < task.version || (s.pinned && span.Version != task.version):
				s.Fatalf("%s: task %d was submitted at version %d and saw %d", s.name, span.First, task.version, span.Version)
			}
			task.answered, task.result = true, span
			s.byNode[results.Node]++
		}
	}
}
