package client_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

func TestMapsAndCallsShareASession(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, _ := openFunc(t, gridtest.Config{Nodes: 2, Slots: 2}, double)
	const count = 30_000
	var users sync.WaitGroup
	users.Go(func() {
		next := 0
		for r, err := range s.Map(ctx, upTo(count)) {
			if err != nil || r.Index != int64(next) || r.Value != 2*next || r.Attempts != 1 || !strings.HasPrefix(r.Node, "node") {
				t.Errorf("result %d is %+v, %v", next, r, err)
				return
			}
			next++
			if next%1000 == 0 && must(s.Call(ctx, next)) != 2*next {
				t.Error("a call from inside the loop went wrong")
			}
		}
	})
	users.Go(func() {
		seen := make([]bool, count)
		for r, err := range s.MapUnordered(ctx, upTo(count)) {
			if err != nil || seen[r.Index] || r.Value != 2*int(r.Index) {
				t.Errorf("got %+v, %v", r, err)
				return
			}
			seen[r.Index] = true
		}
		if slices.Contains(seen, false) {
			t.Error("a result is missing")
		}
	})
	users.Wait()
	for r, err := range s.Map(ctx, upTo(0)) {
		t.Errorf("no input gave %+v, %v", r, err)
	}
	if got, want := s.Progress(), (client.Progress{Submitted: 2*count + 30, Done: 2*count + 30}); got != want {
		t.Errorf("progress %+v", got)
	}
}

func TestAFailedTaskFailsAlone(t *testing.T) {
	t.Parallel()
	errOdd := actors.NewError("odd")
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, func(_ context.Context, n int) (any, error) {
		switch n % 1000 {
		case 501:
			return nil, fmt.Errorf("number %d: %w", n, errOdd)
		case 502:
			panic("boom")
		case 503:
			runtime.Goexit()
		case 504:
			return make(chan int), nil
		}
		return n, nil
	})
	causes := map[int64]string{501: "odd", 502: "panic: boom", 503: "Goexit", 504: "chan int"}
	for r, err := range s.Map(t.Context(), upTo(3000)) {
		cause := causes[r.Index%1000]
		failure, isTask := errors.AsType[*client.TaskError](err)
		switch {
		case cause == "" && (err != nil || r.Value != int(r.Index)):
			t.Fatalf("a neighbour got %+v, %v", r, err)
		case cause == "":
		case !isTask || failure.Index != r.Index || failure.Node != "node0" || failure.Attempts != 1 || !strings.Contains(err.Error(), cause):
			t.Errorf("task %d: %#v", r.Index, err)
		case errors.Is(err, errOdd) != (cause == "odd") || strings.Contains(failure.Stack, "tasks_test.go") != (cause == "panic: boom"):
			t.Errorf("task %d: %v with stack %q", r.Index, err, failure.Stack)
		}
	}
	if p := s.Progress(); p.Done != 2988 || p.Failed != 12 {
		t.Errorf("progress %+v", p)
	}
}

func TestMapStreamsWhileItsInputWaits(t *testing.T) {
	t.Parallel()
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, double)
	next := make(chan int, 1)
	defer close(next)
	next <- 1
	for r, err := range s.Map(t.Context(), func(yield func(int) bool) {
		for n := range next {
			if !yield(n) {
				return
			}
		}
	}) {
		if must(r, err).Value == 1024 {
			return // with the input still blocked
		}
		next <- r.Value
	}
	t.Error("the loop ended by itself")
}

func TestMapReadsABoundedWayAheadAndPassesOnAPanicOfItsInput(t *testing.T) {
	t.Parallel()
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, double)
	var read atomic.Int64
	for r, err := range s.Map(t.Context(), func(yield func(int) bool) {
		for ; yield(1); read.Add(1) {
		}
	}) {
		if must(r, err).Index == 40_000 {
			eventually(t, "all that was read is done", func() bool { return s.Progress().Running == 0 })
			break
		}
	}
	if read.Load() > 40_000+s.MaxWindow()+2 { // one is yielded, and one is in hand
		t.Errorf("%d inputs were read", read.Load())
	}

	defer func() {
		if reason := recover(); reason != "bad input" {
			t.Errorf("recovered %v", reason)
		}
	}()
	for _, err := range s.Map(t.Context(), func(func(int) bool) { panic("bad input") }) {
		t.Errorf("yielded %v", err)
	}
}

func TestCancellationReachesRunningTasksAndDropsTheRest(t *testing.T) {
	t.Parallel()
	var started atomic.Int32
	running, interrupted := make(chan struct{}, 10), make(chan struct{}, 10)
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, func(ctx context.Context, n int) (int, error) {
		if n > 0 {
			started.Add(1)
			running <- struct{}{}
			<-ctx.Done()
			interrupted <- struct{}{}
		}
		return n, nil
	})
	ctx := t.Context()
	ended, end := context.WithCancel(ctx)
	for _, way := range []struct {
		name string
		run  func() error
		want error
	}{
		{"Cancel", func() error {
			f := must(s.Submit(ctx, 1))
			<-running
			f.Cancel()
			_, err := f.Wait(ctx)
			return err
		}, context.Canceled},
		{"a call's context", func() error {
			go func() { <-running; end() }()
			_, err := s.Call(ended, 1)
			return err
		}, context.Canceled},
		{"break", func() error {
			for _, err := range s.Map(ctx, upTo(math.MaxInt)) {
				<-running
				return err
			}
			return errors.New("no result")
		}, nil},
		{"Close with a context that has ended", func() error {
			f := must(s.Submit(ctx, 1))
			must(s.Submit(ctx, 2))
			<-running
			must(0, s.Close(ended))
			_, err := f.Wait(ctx)
			return err
		}, client.ErrClosed},
	} {
		if err := way.run(); !errors.Is(err, way.want) {
			t.Errorf("%s: %v", way.name, err)
		}
		<-interrupted
	}
	if _, err := s.Submit(ctx, 0); !errors.Is(err, client.ErrClosed) || started.Load() != 4 {
		t.Errorf("after Close: %v, and %d tasks have started", err, started.Load())
	}
	for _, err := range s.Map(ctx, upTo(5)) {
		if _, isTask := errors.AsType[*client.TaskError](err); isTask || !errors.Is(err, client.ErrClosed) {
			t.Errorf("Map after Close: %v", err)
		}
	}
}

func TestSubmitWaitsWhileTheClientHoldsTooMuch(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, func(_ context.Context, in []byte) (int, error) {
		<-gate
		return len(in), nil
	}, client.MaxUnanswered(1<<20))
	input := make([]byte, 300_000)
	for range 4 {
		must(s.Submit(t.Context(), input))
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Submit(brief, input); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the fifth gave %v", err)
	}
	close(gate)
	if got := must(s.Call(t.Context(), make([]byte, 3<<20))); got != 3<<20 {
		t.Errorf("an input larger than the whole allowance gave %d", got)
	}
}

func TestLargeResultsFlowThroughTheirCredit(t *testing.T) {
	t.Parallel()
	s, _ := openFunc(t, gridtest.Config{Nodes: 2}, func(_ context.Context, n int) ([]byte, error) { return make([]byte, 1<<20+n), nil })
	for r, err := range s.Map(t.Context(), upTo(48)) {
		if err != nil || len(r.Value) != 1<<20+int(r.Index) {
			t.Fatalf("result %d has %d bytes, %v", r.Index, len(r.Value), err)
		}
	}
}

func TestASessionOutlivesPartitionsAndARestartOfEveryNode(t *testing.T) {
	t.Parallel()
	s, g := openFunc(t, gridtest.Config{}, func(_ context.Context, n int) (int, error) {
		time.Sleep(200 * time.Microsecond)
		return 2 * n, nil
	})
	faults := []func(){
		func() { g.Partition(0) },
		g.Heal,
		func() { g.Partition(2) },
		func() { g.Kill(0) },
		func() {
			g.Kill(1)
			g.Kill(2)
			g.Heal()
			g.Restart(1)
		},
		func() {},
	}
	next := 0
	for r, err := range s.Map(t.Context(), upTo(math.MaxInt)) {
		if err != nil || r.Value != 2*next {
			t.Fatalf("result %d is %+v, %v", next, r, err)
		}
		next++
		if next%500 == 0 {
			faults[0]()
			faults = faults[1:]
			if len(faults) == 0 {
				break
			}
		}
	}
	if r := must(must(s.Submit(t.Context(), 1)).Wait(t.Context())); r.Node != "node1" {
		t.Errorf("the last result came from %s", r.Node)
	}
}

func TestASlowLoopHoldsBackLargeResults(t *testing.T) {
	t.Parallel()
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, func(context.Context, int) ([]byte, error) { return make([]byte, 2<<20), nil })
	for r, err := range s.Map(t.Context(), upTo(48)) {
		if must(r, err).Index > 0 {
			continue
		}
		eventually(t, "results pile up", func() bool { return s.Progress().Done > 16 })
		time.Sleep(500 * time.Millisecond) // for any more that would come
		if done := s.Progress().Done; done > 32 {
			t.Errorf("%d results of 2 MiB have come", done)
		}
		must(s.Call(t.Context(), 0)) // which must not wait for the loop
	}
}
