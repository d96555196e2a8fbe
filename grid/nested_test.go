//go:build linux

package grid_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

// chain has a leaf and a deeper chain as its children.
func chain(depth int, last chore) chore {
	if depth == 0 {
		return last
	}
	return chore{Children: []chore{chain(depth-1, last), {}}}
}

func (r report) all() []report {
	all := []report{r}
	for _, child := range r.Children {
		all = append(all, child.all()...)
	}
	return all
}

func TestAWaitingParentLendsTheOnlySlot(t *testing.T) {
	t.Parallel()
	h, c := newChoreHosts(t, nil)

	t.Run("to a tree ten deep on its own instance", func(t *testing.T) {
		all := must(openChores(t, c, "counted").Call(t.Context(), chain(10, chore{}))).all()
		if len(all) != 21 || slices.ContainsFunc(all, func(r report) bool { return r.Data != "counted" || r.Enters != 1 }) {
			t.Errorf("got %+v", all[0])
		}
	})

	t.Run("to a tree ten deep of a PerSlot service", func(t *testing.T) {
		s := must(client.Open(t.Context(), c, soloChores, "a"))
		defer s.Close(t.Context())
		must(s.Update(t.Context(), "b"))
		all := must(s.Call(t.Context(), chain(10, chore{}))).all()
		if len(all) != 21 || slices.ContainsFunc(all, func(r report) bool { return r.Data != "a+b" }) {
			t.Errorf("got %+v", all[0])
		}
	})

	t.Run("to the sessions that many parents open", func(t *testing.T) {
		parents := sequence(20, func(int) chore { return chore{Apart: true, Children: []chore{{}}} })
		for r, err := range openChores(t, c, "a").Map(t.Context(), parents) {
			if err != nil || len(r.Value.Children) != 1 || r.Value.Children[0].Data != "apart" {
				t.Fatalf("got %+v, %v", r, err)
			}
		}
	})

	t.Run("and its children see its data through an Update and a Replace", func(t *testing.T) {
		ctx, s, gate := t.Context(), openChores(t, c, "a"), newMark(t)
		must(s.Update(ctx, large("b")))
		must(s.Call(ctx, chore{})) // or Replace would wait for the update to be used
		child := chore{Mark: newMark(t), Gate: gate, Children: []chore{{}}}
		parent := must(s.Submit(ctx, chore{Children: []chore{child, {}}}))
		child.Mark.await(t)
		must(s.Update(ctx, "c"))
		must(s.Replace(ctx, "d"))
		later := must(s.Submit(ctx, chain(1, chore{})))
		gate.set()
		for f, want := range map[*client.Future[report]]string{parent: "a+bbbbbbbb", later: "a+d"} {
			if all := must(f.Wait(ctx)).Value.all(); len(all) < 3 || slices.ContainsFunc(all, func(r report) bool { return r.Data != want }) {
				t.Errorf("got %+v, want %s throughout", all[0], want)
			}
		}
	})

	t.Run("and its cancellation reaches its descendants", func(t *testing.T) {
		leaf := chore{Mark: newMark(t), Gate: never}
		parent := must(openChores(t, c, "").Submit(t.Context(), chain(3, leaf)))
		leaf.Mark.await(t)
		parent.Cancel()
		leaf.Mark.stopped().await(t)
	})

	t.Run("and their log lines come as its own, before its result", func(t *testing.T) {
		s := openChores(t, c, "a")
		must(s.Call(t.Context(), chore{}))
		must(s.Call(t.Context(), chore{Log: "parent", Children: []chore{chain(1, chore{Log: "grandchild"})}}))
		ended, end := context.WithCancel(t.Context())
		end()
		var lines []string
		for line := range s.Logs(ended) {
			lines = append(lines, fmt.Sprintln(line.Node, line.Task, line.Level, line.Message, line.Fields))
		}
		if got := strings.Join(lines, ""); got != "node0 1 info parent [data a]\nnode0 1 info grandchild [data a]\n" {
			t.Errorf("got %q", got)
		}
		if !strings.Contains(h.nodes[0].log(), "text=grandchild") {
			t.Error("the node's log lacks the line")
		}
	})

	t.Run("and its events have taken effect by its result", func(t *testing.T) {
		if r := must(openChores(t, c, "").Call(t.Context(), chore{Deposit: "ann"})); r.Number != 1 {
			t.Errorf("its Ask saw %d", r.Number)
		}
		if balance := must(client.Ask(t.Context(), c, adjust, "ann", 0)); balance != 2 {
			t.Errorf("the balance is %d", balance)
		}
	})
}

func TestBadChildrenFailWithoutTheirParent(t *testing.T) {
	t.Parallel()
	_, c := newChoreHosts(t, nil)

	t.Run("one that crashes the worker", func(t *testing.T) {
		r := must(openChores(t, c, "").Call(t.Context(), chore{Children: []chore{{}, {Vice: "overflow"}, {}}}))
		const cause = "crashed the worker 3 times: exit status 2: fatal error: stack overflow"
		if len(r.Children) != 2 || len(r.Failures) != 1 || !strings.Contains(r.Failures[0], cause) {
			t.Errorf("got %+v", r)
		}
	})

	t.Run("one that is stuck", func(t *testing.T) {
		parent := chore{Children: []chore{{Gate: never, Stubborn: true}}, ChildTimeout: 50 * time.Millisecond}
		r := must(must(openChores(t, c, "").Submit(t.Context(), parent)).Wait(t.Context()))
		if r.Attempts != 1 || len(r.Value.Failures) != 1 || !strings.Contains(r.Value.Failures[0], "timed out") {
			t.Errorf("got %+v", r)
		}
	})
}

func TestASessionThatEnterOpensServesItsTasksOnOneSlotThroughACrash(t *testing.T) {
	t.Parallel()
	_, c := newChoreHosts(t, nil)
	s := openChores(t, c, "with doubles")
	if r := must(s.Call(t.Context(), chore{Double: 21})); r.Number != 42 {
		t.Errorf("got %+v", r)
	}
	f, _ := begin(t, s, chore{Once: true, Vice: "exit"})
	if r, err := f.Wait(t.Context()); err != nil || r.Attempts != 2 {
		t.Errorf("got %+v, %v", r, err)
	}
}
