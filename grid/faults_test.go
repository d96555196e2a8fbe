//go:build linux

package grid_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// checkThrough runs 40,000 tasks on three nodes, with a fault once every node has given results.
func checkThrough(t *testing.T, fault func(*hosts)) *hosts {
	const count = 40_000
	h := newHosts(t, 3)
	s := must(client.Open(t.Context(), h.client(), doubler, actors.None{}))
	results, workers := make([]int, count), map[string]bool{}
	faulted := make(chan struct{})
	inputs := sequence(count, func(i int) int {
		if i == count-1000 { // so that the fault comes in the middle, however fast the tasks are
			<-faulted
		}
		return i
	})
	seen := 0
	for r, err := range s.MapUnordered(t.Context(), inputs) {
		if err != nil || r.Value != 2*int(r.Index) {
			t.Fatalf("got %+v, %v", r, err)
		}
		results[r.Index]++
		workers[r.Node] = true
		seen++
		if fault != nil && (len(workers) == 3 || seen == count/2) && seen > count/10 {
			fault(h)
			fault = nil
			close(faulted)
		}
	}
	for i, got := range results {
		if got != 1 {
			t.Fatalf("task %d has %d results", i, got)
		}
	}
	return h
}

func TestEachTaskHasExactlyOneResultWhateverIsKilled(t *testing.T) {
	t.Parallel()
	for victim := range 3 { // node0 is the client's own
		t.Run(fmt.Sprint("node", victim), func(t *testing.T) {
			t.Parallel()
			var worker int
			checkThrough(t, func(h *hosts) {
				worker = h.nodes[victim].worker()
				h.nodes[victim].kill()
			})
			eventually(t, "its worker has died with it", func() bool { return residentMiB(worker) == 0 })
		})
	}
	t.Run("a worker", func(t *testing.T) {
		t.Parallel()
		checkThrough(t, func(h *hosts) { must(0, must(os.FindProcess(h.nodes[0].worker())).Kill()) })
	})
	t.Run("a node that is told to stop", func(t *testing.T) {
		t.Parallel()
		h := checkThrough(t, func(h *hosts) { must(0, h.nodes[1].Process.Signal(syscall.SIGTERM)) })
		<-h.nodes[1].exited
		c := h.client()
		eventually(t, "it is listed as left", func() bool { return h.states(c) == "node0 alive, node2 alive, node1 left" })
		if !h.nodes[1].ProcessState.Success() {
			t.Errorf("it ended with %v", h.nodes[1].ProcessState)
		}
	})
}

func TestAFrozenNodeIsLeftBehindAndRejoins(t *testing.T) {
	t.Parallel()
	h := checkThrough(t, func(h *hosts) { must(0, h.nodes[0].Process.Signal(syscall.SIGSTOP)) })
	c := h.dial(h.nodes[0].address + "," + h.nodes[1].address)
	eventually(t, "it is listed as dead", func() bool { return h.states(c) == "node1 alive, node2 alive, node0 dead" })
	must(0, h.nodes[0].Process.Signal(syscall.SIGCONT))
	eventually(t, "it is back", func() bool { return h.states(c) == "node0 alive, node1 alive, node2 alive" })
}

func TestARestartedFounderIsFoundAgainWithItsNewServices(t *testing.T) {
	t.Parallel()
	address := freeAddress()
	h := newHosts(t, 1, "--listen", address)
	h.add()
	h.add()
	h.nodes[0].kill()
	again := exec.Command(os.Args[0], "node", "--name", "node0", "--listen", address)
	again.Env = []string{"EXTRA=here"}
	h.start(again)

	for _, n := range h.nodes[1:] {
		var s *client.Session[actors.None, actors.None, string]
		c := h.dial(n.address)
		eventually(t, "the service is known", func() bool {
			s, _ = client.Open(t.Context(), c, extra, actors.None{})
			return s != nil
		})
		if got := must(s.Call(t.Context(), actors.None{})); got != "here" || h.states(c) != "node0 alive, node1 alive, node2 alive" {
			t.Errorf("got %q from %s", got, h.states(c))
		}
	}
}

func TestCodeThatKillsItsWorkerFailsAlone(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newHosts(t, 1, "--slots", "3").client()
	s := must(client.Open(ctx, c, doubler, actors.None{}))
	for r, err := range s.Map(ctx, sequence(5000, func(i int) int { return map[bool]int{true: -7, false: i}[i == 2500] })) {
		failure, _ := errors.AsType[*client.TaskError](err)
		if r.Index != 2500 && (err != nil || r.Value != 2*int(r.Index)) {
			t.Fatalf("a neighbour got %+v, %v", r, err)
		}
		const cause = "crashed the worker 3 times: exit status 2: fatal error: stack overflow"
		if r.Index == 2500 && (failure == nil || failure.Attempts < 3 || !strings.Contains(err.Error(), cause) || !strings.Contains(failure.Stack, "overflow.func")) {
			t.Errorf("the culprit got %#v", err)
		}
	}

	_, err := must(client.Open(ctx, c, summer, []byte("exit"))).Call(ctx, 0)
	if err == nil || !strings.Contains(err.Error(), `enter or Update of service "sums" crashed the worker 3 times: exit status 4`) {
		t.Errorf("an enter that exits gave %v", err)
	}
	sums := must(client.Open(ctx, c, summer, nil))
	for range 300 { // more than one Prepare holds
		must(sums.Update(ctx, nil))
	}
	must(sums.Update(ctx, []byte("exit")))
	if _, err := sums.Call(ctx, 0); err == nil || !strings.Contains(err.Error(), "exit status 5") {
		t.Errorf("an Update that exits gave %v", err)
	}
	must(sums.Replace(ctx, nil))
	must(sums.Call(ctx, 0))
	if got := must(s.Call(ctx, 4)); got != 8 {
		t.Errorf("afterwards a task gave %d", got)
	}
}

func TestANodeWhoseWorkerCannotStartCostsNoTask(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 1)
	h.env = append(h.env, "TMPDIR=/no/such/folder")
	broken := h.add()
	s := must(client.Open(t.Context(), h.dial(broken.address), doubler, actors.None{}))
	for r, err := range s.Map(t.Context(), sequence(500, func(i int) int { return i })) {
		if err != nil || r.Node != "node0" {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
}
