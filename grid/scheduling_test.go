//go:build linux

package grid_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

// timesAtWeights3And1 is how long two sessions have had the slot when the first is done.
func timesAtWeights3And1(t *testing.T, c *client.Client) (took [2]time.Duration) {
	ctx, task := t.Context(), chore{Sleep: 5 * time.Millisecond}
	blocker, _ := begin(t, openChores(t, c, ""), chore{Gate: never})
	var futures [2][]*client.Future[report]
	for n, weight := range []int{3, 1} {
		s := openChores(t, c, "", client.Weight(weight))
		defer s.Close(ctx)
		for range 120 {
			futures[n] = append(futures[n], must(s.Submit(ctx, task)))
		}
	}
	blocker.Cancel()
	for _, f := range futures[0] {
		took[0] += must(f.Wait(ctx)).Value.Took
	}
	ended, end := context.WithCancel(ctx)
	end()
	for _, f := range futures[1] {
		r, _ := f.Wait(ended)
		took[1] += r.Value.Took
	}
	return took
}

func TestTheMoreDeservingSessionGetsTheSlot(t *testing.T) {
	t.Parallel()
	_, c := newChoreHosts(t, nil)

	t.Run("a higher priority passes 100,000 tasks of any weight", func(t *testing.T) {
		ctx := t.Context()
		bulk := must(client.Open(ctx, c, summer, nil, client.Weight(10_000)))
		defer bulk.Close(ctx)
		first := must(bulk.Submit(ctx, time.Millisecond))
		for range 100_000 {
			must(bulk.Submit(ctx, time.Millisecond))
		}
		must(first.Wait(ctx))
		before := bulk.Progress().Done
		for r, err := range openChores(t, c, "", client.Priority(1)).Map(ctx, sequence(10, func(int) chore { return chore{Sleep: 10 * time.Millisecond} })) {
			must(r, err)
		}
		if done := bulk.Progress().Done - before; done > 20_000 {
			t.Errorf("%d of them came first", done)
		}
	})

	// The simulation holds the ratio to 10%. Here one stall of the machine can outweigh all of a session's tasks.
	t.Run("weights divide its time", func(t *testing.T) {
		for attempt := 1; ; attempt++ {
			took := timesAtWeights3And1(t, c)
			if ratio := took[0].Seconds() / took[1].Seconds(); ratio >= 1.8 && ratio <= 6 {
				return
			}
			if attempt == 3 {
				t.Fatalf("they had %v", took)
			}
		}
	})

	for _, stubborn := range []bool{false, true} {
		t.Run(fmt.Sprint("Preempt requeues a task that is stubborn: ", stubborn), func(t *testing.T) {
			const grace = 100 * time.Millisecond
			gate := newMark(t)
			victim, started := begin(t, openChores(t, c, ""), chore{Gate: gate, Stubborn: stubborn})
			began := time.Now()
			must(openChores(t, c, "", client.Priority(1), client.Preempt(grace)).Call(t.Context(), chore{}))
			if waited := time.Since(began); waited < grace || started.stopped().isSet() == stubborn {
				t.Errorf("after %v, the victim has stopped: %v", waited, started.stopped().isSet())
			}
			gate.set()
			if r, err := victim.Wait(t.Context()); err != nil || r.Attempts != 1 {
				t.Errorf("the victim got %+v, %v", r, err)
			}
		})
	}
}

func TestTheLeastRecentlyUsedInstanceIsEvictedOverTheWarmMemory(t *testing.T) {
	t.Parallel()
	const budget = 3*ballastMiB - 1 // two fit, with the worker itself
	ctx := t.Context()
	_, c := newChoreHosts(t, []string{"--warm-memory", fmt.Sprint(budget, "MiB")})
	sessions := []*choreSession{openChores(t, c, "large0"), openChores(t, c, "large1"), openChores(t, c, "large2")}
	var worker int
	for _, n := range []int{0, 1, 0, 2} {
		worker = must(sessions[n].Call(ctx, chore{})).Worker
	}
	eventually(t, "the worker is within its budget", func() bool { return residentMiB(worker) <= budget })
	for _, n := range []int{2, 0, 1} {
		if got, want := must(sessions[n].Call(ctx, chore{})).Enters, int64(1+n%2); got != want {
			t.Errorf("session %d has been entered %d times, want %d", n, got, want)
		}
	}
}

func TestTasksGoToTheNodesThatSuitThem(t *testing.T) {
	t.Parallel()
	_, c := newChoreHosts(t, []string{"--label", "zone=eu"}, []string{"--label", "gpu,zone=eu"})
	expectOnNode1 := func(t *testing.T, s *choreSession) {
		for r, err := range s.Map(t.Context(), sequence(30, func(int) chore { return chore{Sleep: 5 * time.Millisecond} })) {
			if err != nil || r.Node != "node1" || r.Attempts != 1 {
				t.Fatalf("got %+v, %v", r, err)
			}
		}
	}

	t.Run("with the labels that they require", func(t *testing.T) {
		expectOnNode1(t, openChores(t, c, "", client.Require("zone=eu", "gpu")))
		if _, err := client.Open(t.Context(), c, chores, "", client.Require("fpga")); !errors.Is(err, client.ErrNotFound) || !strings.Contains(err.Error(), "fpga") {
			t.Errorf("a label that no node has gave %v", err)
		}
	})

	t.Run("where enter works", func(t *testing.T) { expectOnNode1(t, openChores(t, c, "not on node0")) })

	t.Run("and if it works nowhere the session fails with the cause", func(t *testing.T) {
		s := openChores(t, c, "not on node0 node1")
		for range 2 {
			if _, err := s.Call(t.Context(), chore{}); !errors.Is(err, errChore) || !strings.Contains(err.Error(), "cannot be entered on any node") {
				t.Errorf("got %v", err)
			}
		}
	})

	t.Run("a straggler runs on a second, and the first result wins", func(t *testing.T) {
		s := openChores(t, c, "", client.RerunStragglers())
		must(s.Call(t.Context(), chore{}))
		straggler, started := begin(t, s, chore{Once: true, Gate: never})
		if r, err := straggler.Wait(t.Context()); err != nil {
			t.Errorf("got %+v, %v", r, err)
		}
		started.stopped().await(t)
	})

	t.Run("a fork takes its common data to a second", func(t *testing.T) {
		ctx, s, gate := t.Context(), openChores(t, c, "a"), newMark(t)
		must(s.Update(ctx, large("b")))
		must(s.Call(ctx, chore{})) // or Replace would wait for the update to be used
		meeting := newMark(t)      // the first child ends only when the second runs
		parent, _ := begin(t, s, chore{Gate: gate, Children: []chore{{Gate: meeting}, {Mark: meeting}}})
		must(s.Replace(ctx, large("c")))
		gate.set()
		r := must(parent.Wait(ctx)).Value
		if len(r.Children) != 2 || r.Children[0].Data != r.Data || r.Children[1].Data != r.Data || r.Children[0].Worker == r.Children[1].Worker {
			t.Errorf("got %+v", r)
		}
	})
}

// large is an update that travels as a blob.
func large(letter string) string { return strings.Repeat(letter, 1<<20) }
