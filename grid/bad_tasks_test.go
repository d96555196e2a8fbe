//go:build linux

package grid_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

func TestATaskThatEndsItsWorkerFailsWithItsLastWordsAndSparesOtherSessions(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, c := newChoreHosts(t, []string{"--slots", "2", "--max-memory", fmt.Sprint(2*ballastMiB, "MiB")})
	bystanders := openChores(t, c, "")
	var futures []*client.Future[report]
	for range 100 {
		futures = append(futures, must(bystanders.Submit(ctx, chore{Sleep: 2 * time.Millisecond})))
	}
	vices := []string{"", "exit", "", "hoard", ""}
	words := map[string]string{"exit": "exit status 7: the licence has expired", "hoard": "the limit is 400 MiB (the node's --max-memory)"}
	for r, err := range openChores(t, c, "", client.Retries(5)).Map(ctx, sequence(len(vices), func(n int) chore { return chore{Vice: vices[n]} })) {
		switch want, text := words[vices[r.Index]], fmt.Sprint(err); {
		case want == "" && err != nil:
			t.Errorf("a neighbour got %v", err)
		case want != "" && (!strings.Contains(text, "crashed the worker 3 times") || !strings.Contains(text, want) || r.Attempts > 4):
			t.Errorf("after %d attempts, %s gave %v", r.Attempts, vices[r.Index], err)
		}
	}
	for _, f := range futures {
		if _, err := f.Wait(ctx); err != nil {
			t.Errorf("another session got %v", err)
		}
	}
}

func TestATaskIsStoppedOrTriedAgainAsItsSessionAsks(t *testing.T) {
	t.Parallel()
	_, c := newChoreHosts(t, nil)

	t.Run("Timeout replaces the worker of one that ignores its context", func(t *testing.T) {
		ctx, other := t.Context(), openChores(t, c, "")
		worker := must(other.Call(ctx, chore{})).Worker
		_, err := openChores(t, c, "", client.Timeout(50*time.Millisecond)).Call(ctx, chore{Gate: never, Stubborn: true})
		if _, ok := errors.AsType[*client.TaskError](err); !ok || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		eventually(t, "the worker is gone", func() bool { return residentMiB(worker) == 0 })
		if r := must(other.Call(ctx, chore{})); r.Worker == worker {
			t.Errorf("got %+v", r)
		}
	})

	t.Run("Retries follow a timeout", func(t *testing.T) {
		f, started := begin(t, openChores(t, c, "", client.Timeout(300*time.Millisecond), client.Retries(10)), chore{Once: true, Gate: never})
		if r, err := f.Wait(t.Context()); err != nil || r.Attempts < 2 {
			t.Errorf("got %+v, %v", r, err)
		}
		started.stopped().await(t)
	})

	t.Run("Retries back off and end with the task's error", func(t *testing.T) {
		began := time.Now()
		r, err := must(openChores(t, c, "", client.Retries(2)).Submit(t.Context(), chore{Vice: "fail"})).Wait(t.Context())
		if took := time.Since(began); !errors.Is(err, errChore) || r.Attempts != 3 || took < 300*time.Millisecond {
			t.Errorf("after %v: %+v, %v", took, r, err)
		}
	})

	t.Run("Cancel, a broken loop and Close reach a running one", func(t *testing.T) {
		ctx, s := t.Context(), openChores(t, c, "")
		f, started := begin(t, s, chore{Gate: never})
		f.Cancel()
		started.stopped().await(t)

		started = newMark(t)
		for r, err := range s.Map(ctx, slices.Values([]chore{{}, {Mark: started, Gate: never}})) {
			must(r, err)
			started.await(t)
			break
		}
		started.stopped().await(t)

		_, started = begin(t, s, chore{Gate: never})
		must(0, s.Close(ctx))
		started.stopped().await(t)
	})
}
