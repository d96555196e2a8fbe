package session

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/messages"
)

func TestWeightsOfThreeToOneGiveSuchSharesWithinTenPercent(t *testing.T) {
	const short, medium, long = 2 * time.Millisecond, 30 * time.Millisecond, time.Second
	for _, slots := range []int{1, 2, 3, 5} {
		for _, lengths := range [][2]time.Duration{{short, short}, {short, medium}, {medium, short}, {medium, medium}, {long, long / 5}, {long / 5, long}} {
			w := newWorld(t, uint64(slots), 1, slots)
			heavy, light := w.openWith("heavy", &messages.Policy{Weight: 3}), w.openWith("light", &messages.Policy{})
			span := max(100*max(lengths[0], lengths[1]), time.Second)
			heavy.submit(2*slots*int(span/lengths[0]), lengths[0])
			light.submit(2*slots*int(span/lengths[1]), lengths[1])
			w.wait(span)
			if ratio := heavy.slotTime.Seconds() / light.slotTime.Seconds(); ratio < 2.7 || ratio > 3.3 {
				t.Errorf("%d slots, tasks of %v: the ratio is %.2f", slots, lengths, ratio)
			}
		}
	}
}

func TestASessionSavesUpNoTimeWhileItsTaskWaits(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	w.nest = func(p *messages.Policy) { p.Family, p.Retries = "", 100 } // with a share of its own, as a durable session has
	waiter, steady := w.open("waiter", false, false), w.open("steady", false, false)
	waiter.submitOne(modelTask{children: []modelTask{{failingRuns: 100}}})
	steady.submit(2000, 50*time.Millisecond)
	w.wait(30 * time.Second)
	steady.slotTime = 0
	waiter.submit(1000, 50*time.Millisecond)
	if w.wait(10 * time.Second); steady.slotTime < 4500*time.Millisecond {
		t.Errorf("the other session had %v of ten seconds", steady.slotTime)
	}
}

func TestAnUrgentSessionStartsAtTheNextTaskBoundary(t *testing.T) {
	for _, length := range []time.Duration{time.Microsecond, time.Millisecond, time.Second} {
		w := newWorld(t, 1, 2, 2)
		bulk, urgent := w.openWith("bulk", &messages.Policy{Weight: 100}), w.openWith("urgent", &messages.Policy{Priority: 1})
		bulk.submit(100_000, length)
		w.run(func() bool { return bulk.tasks[20].answered })
		urgent.submit(1, 0)
		if took := w.run(urgent.done); took > length+w.enterTime+worker.RunTime/2 || bulk.unanswered.Count() < 90_000 {
			t.Errorf("behind tasks of %v it took %v, and %d are left", length, took, bulk.unanswered.Count())
		}
	}
}

func TestALowerPriorityGetsOnlyTheSlotsThatAHigherOneCannotUse(t *testing.T) {
	w := newWorld(t, 1, 1, 3)
	low, high := w.openWith("low", &messages.Policy{Priority: -1}), w.open("high", false, false)
	high.submit(302, 10*time.Millisecond)
	w.wait(100 * time.Millisecond)
	low.submit(100, 10*time.Millisecond)
	w.run(func() bool { return len(low.tasks[0].starts) > 0 })
	if left := high.unanswered.Count(); left == 0 || left > 5 {
		t.Errorf("it started when the higher had %d tasks left", left)
	}
}

func TestPreemptionWaitsForItsGraceTakesWhatItNeedsAndCostsNoAttempt(t *testing.T) {
	const grace = 3 * time.Second
	for _, stubborn := range []bool{false, true} {
		w := newWorld(t, 1, 1, 3)
		lowest, low := w.openWith("lowest", &messages.Policy{Priority: -1}), w.open("low", false, false)
		victim := lowest.submitOne(modelTask{length: time.Minute, stubborn: stubborn})
		low.submit(2, time.Minute)
		w.wait(time.Second)
		urgent := w.openWith("urgent", &messages.Policy{Priority: 1, Preempts: true, GraceNanos: int64(grace)})
		urgent.submit(1, time.Millisecond)
		if took := w.run(urgent.done); took < grace || took > grace+1100*time.Millisecond {
			t.Errorf("stubborn %v: it took %v", stubborn, took)
		}
		w.run(func() bool { return lowest.done() && low.done() })
		if len(victim.starts) < 2 || victim.result.Attempts != 1 || len(low.tasks[0].starts)+len(low.tasks[1].starts) != 2 {
			t.Errorf("stubborn %v: the victim is %+v, and the others %+v and %+v", stubborn, victim, low.tasks[0], low.tasks[1])
		}
	}
}

func TestATimeoutHoldsForATaskThatIgnoresItsContextAndCostsItsNeighboursNothing(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	timed, other := w.openWith("timed", &messages.Policy{TimeoutNanos: int64(time.Second)}), w.open("other", false, false)
	neighbour := other.submitOne(modelTask{length: 10 * time.Second})
	timed.submit(500, time.Millisecond)
	stuck := timed.submitOne(modelTask{length: 24 * time.Hour, stubborn: true, doomed: true})
	timed.submit(500, time.Millisecond)
	w.run(func() bool { return stuck.answered })
	if late := w.now.Sub(stuck.starts[0]); late < time.Second || late > 1200*time.Millisecond {
		t.Errorf("it failed after %v", late)
	}
	w.run(func() bool { return timed.done() && other.done() && w.nodes[0].kills > 0 })
	if len(neighbour.starts) != 1 || len(stuck.starts) != 1 {
		t.Errorf("the neighbour started %d times, and the stuck task %d", len(neighbour.starts), len(stuck.starts))
	}
}

func TestALongTaskEndsAlthoughOthersKeepGettingStuck(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	long, timed := w.open("long", false, false), w.openWith("timed", &messages.Policy{TimeoutNanos: int64(time.Second)})
	task := long.submitOne(modelTask{length: time.Minute})
	for range 1000 {
		timed.submitOne(modelTask{length: 24 * time.Hour, stubborn: true, doomed: true})
	}
	if took := w.run(long.done); took > 10*time.Minute || task.result.Attempts != 1 {
		t.Errorf("it took %v and %d attempts", took, task.result.Attempts)
	}
}

func TestRetriesBackOffAndEnd(t *testing.T) {
	w := newWorld(t, 1, 2, 1)
	s := w.openWith("s", &messages.Policy{Retries: 3})
	lucky, hopeless := s.submitOne(modelTask{failingRuns: 3}), s.submitOne(modelTask{failingRuns: 4, doomed: true})
	w.run(s.done)
	for _, task := range []*modelTask{lucky, hopeless} {
		if task.result.Attempts != 4 || len(task.starts) != 4 {
			t.Fatalf("%d attempts in %d runs", task.result.Attempts, len(task.starts))
		}
		for retry := range 3 {
			if pause, want := task.starts[retry+1].Sub(task.starts[retry]), firstRetryPause<<retry; pause < want || pause > want+want/10 {
				t.Errorf("pause %d was %v", retry, pause)
			}
		}
	}
}

func TestOnlyAStragglerRunsTwiceAndItsLoserIsCancelled(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed, 2+int(seed%2), 1+int(seed%3))
		s := w.openWith("s", &messages.Policy{RerunStragglers: true})
		s.submit(1+int(seed*5), 50*time.Millisecond)
		straggler := s.submitOne(modelTask{length: 50 * time.Millisecond, slowRuns: 1})
		s.submit(1+int(seed), 50*time.Millisecond)
		took := w.run(s.done)
		w.wait(time.Second)
		for _, task := range s.tasks {
			if took > 10*time.Second || (len(task.starts) == 2) != (task == straggler) {
				t.Fatalf("seed %d: after %v a task has started %d times", seed, took, len(task.starts))
			}
		}
		w.expectIdle()
	}
}

func (w *world) expectIdle() {
	w.Helper()
	for _, n := range w.nodes {
		if len(n.runs) > 0 {
			w.Errorf("%s still has %d runs", n.Name, len(n.runs))
		}
	}
}

func TestSharesAndPrioritiesHoldInACrowdOfSessions(t *testing.T) {
	t.Parallel()
	const length = 100 * time.Millisecond
	w := newWorld(t, 1, 1, 4)
	var light, heavy []*modelSession
	for i := range 20 {
		light = append(light, w.openWith(fmt.Sprint("light", i), &messages.Policy{}))
		heavy = append(heavy, w.openWith(fmt.Sprint("heavy", i), &messages.Policy{Weight: 3}))
	}
	giant, low := w.openWith("giant", &messages.Policy{Weight: 80}), w.openWith("low", &messages.Policy{Priority: -1})
	all := slices.Concat(light, heavy, []*modelSession{giant})
	for _, s := range all {
		s.submit(2000, length)
	}
	w.wait(length)
	low.submit(1, length)
	w.wait(80 * time.Second) // of four slots, for weights of 160 in all
	for _, s := range all {
		if want := 2 * time.Second * time.Duration(max(s.policy.Weight, 1)); s.slotTime < want*9/10 || s.slotTime > want*11/10 {
			t.Errorf("%s has had %v, and its share is %v", s.name, s.slotTime, want)
		}
	}
	urgent := w.openWith("urgent", &messages.Policy{Priority: 1})
	urgent.submit(1, 0)
	if took := w.run(urgent.done); took > length+2*w.enterTime || low.done() {
		t.Errorf("the urgent task took %v, and the low one is done: %v", took, low.done())
	}

	w.nodes[0].crashWorker()
	for _, s := range all {
		s.cancel(40, 2000)
	}
	w.run(func() bool {
		return low.done() && !slices.ContainsFunc(all, func(s *modelSession) bool { return !s.done() })
	})
}
