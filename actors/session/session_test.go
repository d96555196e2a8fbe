package session

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// The world checks the promises as it runs: one result each, the right updates in order, nothing beside an update.
func TestEveryTaskGetsOneResultOfTheRightVersionWhateverHappens(t *testing.T) {
	lengths := []time.Duration{time.Microsecond, 100 * time.Microsecond, 3 * time.Millisecond, 60 * time.Millisecond}
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w := newWorld(t, seed, 1+int(seed%3), 1+int(seed%4))
			sessions := []*modelSession{w.open("loose", false, seed%5 == 0), w.open("pinned", true, seed%7 == 0)}
			crashes := 0
			for range 60 {
				s, n := sessions[w.random.IntN(2)], w.nodes[w.random.IntN(len(w.nodes))]
				switch roll := w.random.IntN(20); {
				case roll < 8:
					s.submit(1+w.random.IntN(40), lengths[w.random.IntN(len(lengths))])
				case roll < 13:
					s.update(roll == 12)
				case roll < 15:
					s.cancel(w.random.Int64N(int64(len(s.tasks)+1)), w.random.Int64N(20))
				case roll == 15:
					s.rebuild()
				case roll == 16 && !n.dead:
					n.kill()
					w.addNode(n.Slots)
				case roll == 17 && seed%2 == 0:
					s.submit(1, 0)
					s.tasks[len(s.tasks)-1].poison = true
				case roll == 18 && seed%2 == 1 && crashes < 2 && !n.dead && !n.down: // a third could fail an innocent task
					crashes++
					n.crashWorker()
				}
				w.wait(time.Duration(w.random.IntN(3000)*w.random.IntN(10)) * time.Microsecond)
			}
			w.run(func() bool { return sessions[0].done() && sessions[1].done() })
		})
	}
}

func (w *world) enters() (count int) {
	for _, n := range w.nodes {
		count += n.enters
	}
	return count
}

func TestAColdNodeIsWarmedOnlyWhenTheBacklogOutweighsIt(t *testing.T) {
	for _, c := range []struct {
		name          string
		tasks         int
		length, enter time.Duration
		wantEnters    int
	}{
		{"a few quick tasks", 8, time.Millisecond, time.Millisecond, 1},
		{"less work than entering", 8, 100 * time.Millisecond, 10 * time.Second, 1},
		{"a task for each of three nodes", 3, time.Minute, time.Second, 3},
		{"plenty", 10_000, time.Millisecond, 100 * time.Millisecond, 4},
	} {
		w := newWorld(t, 1, 4, 1)
		w.enterTime = c.enter
		s := w.open("s", false, false)
		s.submit(c.tasks, c.length)
		w.run(s.done)
		if w.enters() != c.wantEnters {
			t.Errorf("%s: %d enters, want %d", c.name, w.enters(), c.wantEnters)
		}
	}
}

func TestARebuiltSessionFindsItsInstancesWarm(t *testing.T) {
	w := newWorld(t, 1, 3, 2)
	s := w.open("s", false, false)
	s.update(false)
	s.submit(3000, time.Millisecond)
	w.wait(200 * time.Millisecond)
	s.rebuild()
	w.run(s.done)
	if w.enters() != 3 {
		t.Errorf("%d enters on 3 nodes", w.enters())
	}
}

func TestLongTasksAmongShortOnesFinishNearTheIdeal(t *testing.T) {
	w := newWorld(t, 1, 4, 1)
	s := w.open("s", false, false)
	s.submit(10_000, 100*time.Microsecond)
	s.submit(4, 10*time.Second)
	s.submit(10_000, 100*time.Microsecond)
	if took, ideal := w.run(s.done), 10500*time.Millisecond; took > ideal*105/100 {
		t.Errorf("took %v, and the ideal is %v", took, ideal)
	}
}

func TestSessionsShareSlotsEvenlyWhateverTheirTasksLength(t *testing.T) {
	for _, slots := range []int{1, 3, 4} {
		w := newWorld(t, 1, 1, slots)
		first, second := w.open("first", false, false), w.open("second", false, false)
		first.submit(10_000, 50*time.Millisecond)
		w.wait(5 * time.Second) // which the second must not make up for
		first.slotTime = 0
		second.submit(100_000, time.Millisecond)
		w.wait(10 * time.Second)
		if ratio := first.slotTime.Seconds() / second.slotTime.Seconds(); ratio < 0.9 || ratio > 1.1 {
			t.Errorf("%d slots: %v against %v", slots, first.slotTime, second.slotTime)
		}
	}
}

func TestATaskLeavesAWarmNodeThatAnotherSessionOccupies(t *testing.T) {
	w := newWorld(t, 1, 2, 1)
	quick, slow := w.open("quick", false, false), w.open("slow", false, false)
	quick.submit(1, time.Millisecond)
	w.run(quick.done)
	slow.submit(1, time.Hour)
	w.wait(time.Second)
	quick.submit(1, time.Millisecond)
	if took := w.run(quick.done); took > 100*time.Millisecond {
		t.Errorf("it waited %v beside an idle node", took)
	}
}

func TestAStreamOfUpdatesDoesNotStarveTasks(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	w.enterTime = 5 * time.Millisecond
	s := w.open("s", false, false)
	var tick func()
	tick = func() {
		s.update(true)
		w.after(time.Millisecond, tick)
	}
	tick()
	s.submit(1000, time.Millisecond) // half a second on two slots
	if took := w.run(s.done); took > 1500*time.Millisecond {
		t.Errorf("took %v", took)
	}
}

func TestTasksThatNoNodeCanRunEndTheSessionAfterTheGrace(t *testing.T) {
	s := New(&messages.Open{Service: &messages.Signature{Name: "s"}}, &messages.Limits{Payload: 1})
	if err := s.Submit([]*messages.Span{{Count: 1, Packed: []byte{0}}}); err != nil {
		t.Fatal(err)
	}
	began := time.Unix(1, 0)
	now, decision := began, s.Decide(nil, began)
	for decision.Err == nil && !decision.Wake.IsZero() {
		now = decision.Wake
		decision = s.Decide(nil, now)
	}
	if !errors.Is(decision.Err, messages.ErrNotFound) || now.Sub(began) != messages.ClientGrace {
		t.Errorf("after %v: %v", now.Sub(began), decision.Err)
	}
}

func TestATaskBehindAnUpdateThatWaitsGoesToAnotherNode(t *testing.T) {
	w := newWorld(t, 1, 2, 2)
	s := w.open("s", false, false)
	s.submit(1, time.Hour)
	w.wait(time.Second)
	s.update(false)
	s.submit(1, time.Millisecond)
	if took := w.run(func() bool { return s.tasks[1].answered }); took > time.Second {
		t.Errorf("it waited %v", took)
	}
}
