//go:build scale && linux

package session

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

func processCPU() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only for a bad argument
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// atTenTimes runs a simulation at a size and at ten times that. Its own heap of
// events and the CPU's caches get the allowance; a cost that grew with the square would be a hundredfold.
func atTenTimes(t *testing.T, size int, simulate func(size int)) {
	var costs []time.Duration
	for _, size := range []int{size, 10 * size} {
		began := processCPU()
		simulate(size)
		costs = append(costs, processCPU()-began)
		t.Logf("at %d: %v of CPU", size, costs[len(costs)-1].Round(time.Millisecond))
	}
	if costs[1] > 30*costs[0] {
		t.Errorf("ten times the size costs %.0f times as much", costs[1].Seconds()/costs[0].Seconds())
	}
}

// submitVaried spreads lengths from a half to one and a half of their mean, so that results do not come in waves.
func (s *modelSession) submitVaried(count int, mean time.Duration) {
	tasks := make([]modelTask, count)
	for i := range tasks {
		tasks[i].length = mean/2 + time.Duration(s.random.Int64N(int64(mean)))
	}
	s.submitAll(tasks...)
}

func TestScaleOneSessionKeepsAHundredThousandSlotsBusy(t *testing.T) {
	const slotsEach, tasksPerSlot, length = 100, 5, time.Second
	atTenTimes(t, 100, func(nodes int) {
		w := newWorld(t, 1, nodes, slotsEach)
		s := w.open("s", false, false)
		for range nodes {
			s.submitVaried(slotsEach*tasksPerSlot, length)
		}
		took := w.run(s.done)
		t.Logf("%d tasks took %v of simulated time, and %d events", len(s.tasks), took, w.scheduled)
		if len(s.byNode) != nodes || took > (tasksPerSlot+2)*length {
			t.Errorf("they ran on %d of %d nodes, and the ideal is %v", len(s.byNode), nodes, tasksPerSlot*length)
		}
	})
}

func TestScaleSessionsOnAThousandNodesSurviveTheLossOfATenth(t *testing.T) {
	const slotsEach, sessions, length = 100, 10, time.Second
	atTenTimes(t, 100, func(nodes int) {
		w := newWorld(t, 1, nodes, slotsEach)
		open := sessions
		for i := range sessions {
			s := w.openWith(fmt.Sprint(i), &messages.Policy{Weight: uint32(1 + i%3)})
			for range nodes {
				s.submitVaried(3*slotsEach/sessions, length)
			}
			s.whenDone = func() { open-- }
		}
		w.wait(length * 3 / 2)
		for _, n := range w.nodes[:nodes/10] {
			n.kill()
		}
		took := length*3/2 + w.run(func() bool { return open == 0 })
		if t.Logf("it took %v of simulated time, and %d events", took, w.scheduled); took > 7*length {
			t.Error("that is over twice the ideal")
		}
	})
}

func TestScaleAPoolsCostGrowsNoFasterThanItsSessions(t *testing.T) {
	atTenTimes(t, 2000, func(sessions int) {
		w, open := newWorld(t, 1, 1, 8), sessions
		for i := range sessions {
			s := w.openWith(fmt.Sprint(i), &messages.Policy{Priority: int64(i % 2), Weight: uint32(1 + i%3)})
			s.submit(5, 10*time.Microsecond)
			s.whenDone = func() {
				open--
				s.end(&messages.Close{})
			}
		}
		w.run(func() bool { return open == 0 })
	})
}
