package session

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

func tree(depth, width int, forks bool, leaf time.Duration) modelTask {
	if depth == 0 {
		return modelTask{length: leaf}
	}
	task := modelTask{forks: forks}
	for n := range width {
		child := tree(depth-1, width, forks, leaf)
		child.input = fmt.Sprint(n)
		task.children = append(task.children, child)
	}
	return task
}

func TestATreeTenDeepFinishesOnOneSlotWithFewParentsWaiting(t *testing.T) {
	for _, perSlot := range []bool{false, true} {
		w := newWorld(t, 1, 1, 1)
		s, n, most := w.open("s", false, perSlot), w.nodes[0], 0
		root := tree(7, 2, true, time.Millisecond)
		for range 3 {
			root = modelTask{forks: true, children: []modelTask{root}}
		}
		s.submitOne(root)
		w.run(func() bool {
			most = max(most, len(n.runs))
			return s.done()
		})
		if most > 65 || n.enters > map[bool]int{false: 1, true: 2 * most}[perSlot] {
			t.Errorf("perSlot %v: %d enters, and %d of 130 parents waited at once", perSlot, n.enters, most)
		}
	}
}

func TestForksOfAPerSlotServiceLeaveTheirInstancesWarmForTheNext(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	s := w.open("s", false, true)
	for range 10 {
		s.submitOne(tree(1, 3, true, time.Millisecond))
		w.run(s.done)
	}
	if w.enters() > 3 {
		t.Errorf("%d enters", w.enters())
	}
}

func TestNestingGainsNoSlots(t *testing.T) {
	w := newWorld(t, 1, 1, 4)
	nested, flat := w.open("nested", false, false), w.open("flat", false, false)
	nested.submitAll(slices.Repeat([]modelTask{tree(1, 50, true, 20*time.Millisecond)}, 40)...)
	flat.submit(2000, 20*time.Millisecond)
	w.wait(10 * time.Second)
	if flat.slotTime < 18*time.Second || flat.slotTime > 22*time.Second {
		t.Errorf("the flat session had %v of 40 s", flat.slotTime)
	}
}

func TestCancellingAParentEndsItsTree(t *testing.T) {
	w := newWorld(t, 1, 3, 2)
	s := w.open("s", false, false)
	s.submitOne(tree(3, 3, true, time.Hour))
	w.wait(time.Second)
	s.cancel(0, 1)
	w.wait(10 * time.Millisecond)
	w.expectIdle()
}

func TestChildrenThatCrashTheWorkerFailAndTheirParentDoesNot(t *testing.T) {
	for seed := range uint64(8) {
		w := newWorld(t, seed, 1, 1+int(seed%3))
		w.open("bystander", false, false).submit(100*int(seed/4)+1, 10*time.Millisecond)
		s, parent := w.open("s", false, false), tree(1, 30, true, time.Millisecond)
		for n := 0; n < 30; n += 3 {
			parent.children[n].poison = true
		}
		task := s.submitOne(parent)
		w.run(s.done)
		if task.result.Error != nil {
			t.Errorf("seed %d: %v", seed, task.result.Error)
		}
	}
}

func TestAStuckChildDoesNotRestartItsParent(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	w.nest = func(p *messages.Policy) { p.TimeoutNanos = int64(time.Second) }
	s, stuck := w.open("s", false, false), modelTask{length: 24 * time.Hour, stubborn: true, doomed: true}
	parent := s.submitOne(modelTask{length: time.Minute, children: []modelTask{stuck, stuck, stuck}})
	w.run(func() bool { return s.done() && w.nodes[0].kills > 0 })
	if len(parent.starts) != 1 {
		t.Errorf("it started %d times", len(parent.starts))
	}
}

func TestAChildDoesNotPreemptItsParent(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	s := w.open("s", false, false)
	parent := s.submitOne(modelTask{length: time.Second})
	w.wait(100 * time.Millisecond)
	child := w.openWith("child", &messages.Policy{Priority: 1, Preempts: true, Depth: 1, Family: "s"})
	child.submit(1, time.Millisecond)
	w.run(func() bool { return s.done() && child.done() })
	if len(parent.starts) != 1 {
		t.Errorf("it started %d times", len(parent.starts))
	}
}

func TestATaskThatCrashesTheWorkerWhileItWaitsFailsWithoutOthersThatWait(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	w.nest = func(p *messages.Policy) { p.Retries = 5 }
	slow := []modelTask{{failingRuns: 5}} // three seconds off any slot
	innocent := w.open("innocent", false, false).submitOne(modelTask{children: slow})
	culprit := w.open("culprit", false, false).submitOne(modelTask{children: slow, poisonWhileWaiting: 50 * time.Millisecond, doomed: true})
	w.run(func() bool { return innocent.answered && culprit.answered })
	if !strings.Contains(culprit.result.Error.Message, "crashed the worker") {
		t.Errorf("the culprit got %v", culprit.result.Error)
	}
}

// The world checks the promises as it runs.
func TestEveryTaskOfEveryKindGetsOneResultWhateverHappens(t *testing.T) {
	const timeout = 30 * time.Second
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w := newWorld(t, seed, 1+int(seed%3), 1+int(seed%4))
			sessions := []*modelSession{
				w.begin(&modelSession{name: "nested", pinned: seed%3 == 0, perSlot: seed%5 == 0, policy: &messages.Policy{Weight: 3}}),
				w.openWith("flaky", &messages.Policy{Priority: -int64(seed % 2), Retries: 2, TimeoutNanos: int64(timeout), RerunStragglers: seed%3 == 1}),
				w.openWith("urgent", &messages.Policy{Priority: 1, Preempts: true, GraceNanos: int64(seed%4) * int64(time.Millisecond)}),
			}
			for step := range 50 {
				s, n := sessions[w.random.IntN(3)], w.nodes[w.random.IntN(len(w.nodes))]
				length := time.Duration(1<<w.random.IntN(19)) * time.Microsecond
				switch roll := w.random.IntN(20); {
				case roll < 5:
					s.submit(1+w.random.IntN(10), length)
				case roll < 8:
					sessions[0].submitOne(tree(1+w.random.IntN(3), 2, w.random.IntN(3) > 0, length))
				case roll == 8 && seed%2 == 0:
					sessions[0].submitOne(modelTask{forks: true, children: []modelTask{{input: fmt.Sprint("poison", step), poison: true}, {}}})
				case roll == 9 && seed%2 == 0:
					s.submitOne(modelTask{poison: true})
				case roll == 10:
					sessions[1].submitOne(modelTask{length: length, failingRuns: 2})
				case roll == 11:
					sessions[1].submitOne(modelTask{length: 2 * timeout, stubborn: step%2 == 0, doomed: true})
				case roll == 12:
					s.submitOne(modelTask{length: 20 * length, stubborn: true})
				case roll < 15:
					s.update(roll == 14)
				case roll < 17:
					s.cancel(w.random.Int64N(int64(len(s.tasks)+1)), w.random.Int64N(5))
				case roll == 17:
					s.rebuild()
				case roll == 18 && !n.dead:
					n.kill()
					w.addNode(n.Slots)
				case roll == 19 && !n.dead:
					n.pool.Crowded(w.now)
					n.decide()
				}
				w.wait(time.Duration(1<<w.random.IntN(21)) * time.Microsecond)
			}
			w.run(func() bool { return !slices.ContainsFunc(sessions, func(s *modelSession) bool { return !s.done() }) })
			w.wait(3 * timeout)
			w.expectIdle()
		})
	}
}
