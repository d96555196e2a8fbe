package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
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

func TestAServiceIsEnteredOncePerSessionAndNodeAndClosedOnLeaving(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	g := gridtest.New(t, gridtest.Config{Nodes: 2, Slots: 3}, r.service())
	s := must(client.Open(ctx, g.Client(), r.service(), "a"))
	for range 6 {
		must(s.Submit(ctx, true))
	}
	for range 6 { // so every slot of both nodes is at work
		<-r.arrived
	}
	eventually(t, "Progress shows them", func() bool { return s.Progress() == client.Progress{Submitted: 6, Running: 6} })
	close(r.gate)
	for _, err := range s.Map(ctx, slices.Values(make([]bool, 5000))) {
		must(0, err)
	}
	if r.enters.Load() != 2 || r.closes.Load() != 0 {
		t.Errorf("%d enters and %d closes", r.enters.Load(), r.closes.Load())
	}
	must(0, s.Close(ctx))
	eventually(t, "both instances are closed", func() bool { return r.closes.Load() == 2 })
}

func TestOneCallAtATimeStaysOnOneWarmInstance(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	s := must(client.Open(ctx, gridtest.New(t, gridtest.Config{}, r.service()).Client(), r.service(), "a"))
	for i := range 500 {
		if i%50 == 0 {
			must(s.Update(ctx, "u"))
		}
		must(s.Call(ctx, false))
	}
	slow := must(s.Submit(ctx, true))
	time.AfterFunc(300*time.Millisecond, func() { close(r.gate) })
	must(slow.Wait(ctx))
	if r.enters.Load() != 1 {
		t.Errorf("%d enters", r.enters.Load())
	}
}

func TestPendingTasksSeeAnUpdateAndRunningOnesDoNot(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	c := gridtest.New(t, gridtest.Config{Nodes: 1}, r.service()).Client()
	s := must(client.Open(ctx, c, r.service(), "a"))
	running, pending := must(s.Submit(ctx, true)), must(s.Submit(ctx, false))
	<-r.arrived
	if version := must(s.Update(ctx, "b")); version != 1 || r.updates.Load() != 0 {
		t.Errorf("version %d, applied %d times beside a running task", version, r.updates.Load())
	}
	close(r.gate)
	expect(t, running, "a", 0)
	expect(t, pending, "a+b", 1)

	must(s.Update(ctx, "c"))
	eventually(t, "the idle instance applies it with no task to prompt it", func() bool { return r.updates.Load() == 2 })
}

func TestPinnedTasksSeeExactlyTheEarlierUpdatesThroughARebuild(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	g := gridtest.New(t, gridtest.Config{Nodes: 2, Slots: 2}, r.service())
	s := must(client.Open(ctx, g.Client(), r.service(), "a", client.Pinned()))
	large := strings.Repeat("L", 300_000) // travels as a blob
	futures := []*client.Future[string]{must(s.Submit(ctx, true))}
	for _, change := range []func() (uint64, error){
		func() (uint64, error) { return s.Update(ctx, large) },
		func() (uint64, error) { return s.Replace(ctx, "c") },
		func() (uint64, error) { return s.Update(ctx, "d") },
	} {
		must(change()) // while the first task still waits
		futures = append(futures, must(s.Submit(ctx, false)))
	}
	<-r.arrived
	g.Kill(0)
	close(r.gate)
	for version, want := range []string{"a", "a+" + large, "a+c", "a+c+d"} {
		expect(t, futures[version], want, uint64(version))
	}
}

func TestReplaceEntersAgainOrResets(t *testing.T) {
	t.Parallel()
	for _, resettable := range []bool{false, true} {
		ctx, r := t.Context(), newRecorder()
		service, wantEnters, wantResets := r.service(), int32(2), int32(0)
		if resettable {
			wantEnters, wantResets = 1, 1
			service = actors.NewService("recorder", func(ctx context.Context, initial string) (resettableRecord, error) {
				return resettableRecord{must(r.enter(ctx, initial))}, nil
			})
		}
		s := must(client.Open(ctx, gridtest.New(t, gridtest.Config{Nodes: 1}, service).Client(), service, "a"))
		must(s.Update(ctx, "b"))
		expect(t, must(s.Submit(ctx, false)), "a+b", 1)
		must(s.Replace(ctx, "c"))
		must(s.Update(ctx, "d"))
		expect(t, must(s.Submit(ctx, false)), "a+c+d", 3)
		if r.enters.Load() != wantEnters || r.resets.Load() != wantResets || r.closes.Load() != wantEnters-1 {
			t.Errorf("resettable %v: %d enters, %d resets, %d closes", resettable, r.enters.Load(), r.resets.Load(), r.closes.Load())
		}
	}
}

// scribbler changes its common data in place, and counts its tasks without a lock.
type scribbler struct {
	data  []byte
	tasks int
}

func (s *scribbler) Update(_ context.Context, add []byte) error {
	s.data[0] += add[0]
	return nil
}

func (s *scribbler) Invoke(_ context.Context, in []byte) (int, error) {
	s.tasks++
	time.Sleep(time.Millisecond)
	return int(s.data[0] + in[0]), nil
}

func TestValuesMayChangeOnceTheyArePassedAndPerSlotInstancesAreApart(t *testing.T) {
	t.Parallel()
	enters := map[int]*atomic.Int32{1: {}, 100_000: {}, 5 << 20: {}} // by the size of the common data
	service := actors.NewService("scribbler", func(_ context.Context, data []byte) (*scribbler, error) {
		enters[len(data)].Add(1)
		return &scribbler{data: data}, nil
	}).PerSlot()
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1, Slots: 3}, service).Client()
	for size, entered := range enters {
		buffer := bytes.Repeat([]byte{1}, size)
		s := must(client.Open(ctx, c, service, buffer))
		check := func(want int) {
			var futures []*client.Future[int]
			for range 100 {
				buffer[0] = 100
				futures = append(futures, must(s.Submit(ctx, buffer[:1])))
				buffer[0] = 0
			}
			for _, f := range futures {
				if got := must(f.Wait(ctx)).Value; got != want {
					t.Fatalf("size %d: got %d, want %d", size, got, want)
				}
			}
		}
		buffer[0] = 10
		must(s.Update(ctx, buffer))
		eventually(t, "each slot has an instance", func() bool {
			check(111)
			return entered.Load() >= 3
		})
		if entered.Load() != 3 {
			t.Errorf("size %d: %d instances for 3 slots", size, entered.Load())
		}
		buffer[0] = 20
		must(s.Replace(ctx, buffer))
		check(121)
		must(0, s.Close(ctx))
	}
}

func TestTasksNeverSeeHalfAnUpdate(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	s := must(client.Open(ctx, gridtest.New(t, gridtest.Config{Nodes: 2, Slots: 2}, r.service()).Client(), r.service(), "0"))
	var made atomic.Uint64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for before := uint64(0); before < 200; {
				before = made.Load()
				result := must(must(s.Submit(ctx, false)).Wait(ctx))
				parts := strings.Split(result.Value, "+")
				if result.Version < before || uint64(len(parts)) != result.Version+1 || parts[result.Version] != fmt.Sprint(result.Version) {
					t.Errorf("after update %d a task saw %s as version %d", before, result.Value, result.Version)
				}
			}
		})
	}
	for i := 1; i <= 200; i++ {
		made.Store(must(s.Update(ctx, fmt.Sprint(i))))
	}
	callers.Wait()
}

func TestAFailingEnterOrUpdateFailsTheTasksThatNeedIt(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	c := gridtest.New(t, gridtest.Config{Nodes: 1}, r.service()).Client()
	const cause = `enter of service "recorder": no such market`
	broken := must(client.Open(ctx, c, r.service(), "bad"))
	_, err := broken.Call(ctx, false)
	if _, ok := errors.AsType[*client.TaskError](err); !ok || !strings.Contains(err.Error(), cause) {
		t.Errorf("a task gave %v", err)
	}
	if _, err := broken.Call(ctx, false); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("the session has not failed with the cause: %v", err)
	}

	s := must(client.Open(ctx, c, r.service(), "a", client.Pinned()))
	before := must(s.Submit(ctx, false))
	must(s.Update(ctx, "bad"))
	must(s.Update(ctx, "b"))
	if _, err := s.Call(ctx, false); !errors.Is(err, errBadUpdate) {
		t.Errorf("after the bad update: %v", err)
	}
	expect(t, before, "a", 0)
	must(s.Replace(ctx, "c"))
	expect(t, must(s.Submit(ctx, false)), "a+c", 3)
}

func TestAStreamOfLargeReplacementsDoesNotStarveTasks(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	s := must(client.Open(ctx, gridtest.New(t, gridtest.Config{Nodes: 1}, r.service()).Client(), r.service(), "a"))
	var replacing sync.WaitGroup
	var done atomic.Bool
	replacing.Go(func() {
		for i := 0; !done.Load(); i++ {
			must(s.Replace(ctx, fmt.Sprint(i, strings.Repeat("x", 200_000))))
		}
	})
	defer replacing.Wait()
	defer done.Store(true)
	patient, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for range 20 {
		must(s.Call(patient, false))
	}
}
