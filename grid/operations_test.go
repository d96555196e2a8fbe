//go:build linux

package grid_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

type tick struct{ N int64 }

var (
	ticks   = actors.NewStream[string]("ticks")
	tickers = actors.NewPE("ticker", actors.On(ticks, func(key string) string { return key }, func(t *tick, _ *actors.Context, _ string) error {
		t.N++
		return nil
	})).Volatile()
	allTicks = actors.NewQuery(tickers, "all", func(_ actors.None, all iter.Seq2[string, *tick]) (sum int64) {
		for _, t := range all {
			sum += t.N
		}
		return sum
	}, func(_ actors.None, a, b int64) int64 { return a + b })

	// marker adds a byte to a file each time that it starts, and ends when that file has a twin.
	marker = actors.NewFunc("marker", func(ctx context.Context, path string) (actors.None, error) {
		file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		must(file.WriteString("x"))
		for _, err := os.Stat(path + ".end"); err != nil && ctx.Err() == nil; _, err = os.Stat(path + ".end") {
			time.Sleep(5 * time.Millisecond)
		}
		return actors.None{}, file.Close()
	})
	serial = actors.NewProcedure[int]("serial")
)

func operationDefinitions() []actors.Definition {
	if os.Getenv("OPERATIONS") == "" {
		return nil
	}
	return []actors.Definition{tickers, marker, accounts}
}

func newOperatedHosts(t *testing.T, count int) *hosts {
	h := newHosts(t, 0)
	h.env = append(h.env, "OPERATIONS=1")
	for i := range count {
		h.add("--listen", freeAddress(), "--data", filepath.Join(h.home, fmt.Sprint("data", i)))
	}
	return h
}

// steadily calls each step in a loop of its own. Await returns once each has been through again, and stop how often each was.
func steadily(t *testing.T, steps ...func(n int) error) (await func(), stop func() []int64) {
	var done atomic.Bool
	var running sync.WaitGroup
	counts := make([]atomic.Int64, len(steps))
	for i, step := range steps {
		running.Go(func() {
			for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
				if err := step(int(counts[i].Load())); err != nil {
					t.Errorf("load %d: %v", i, err)
					done.Store(true)
				}
				counts[i].Add(1)
			}
		})
	}
	await = func() {
		for i := range counts {
			before := counts[i].Load()
			eventually(t, "the load goes on", func() bool { return counts[i].Load() > before+1 || done.Load() })
		}
	}
	stop = sync.OnceValue(func() (totals []int64) {
		done.Store(true)
		running.Wait()
		for i := range counts {
			totals = append(totals, counts[i].Load())
		}
		return totals
	})
	t.Cleanup(func() { stop() })
	return await, stop
}

func doubling(ctx context.Context, s *client.Session[actors.None, int, int]) func(int) error {
	return func(n int) error {
		got, err := s.Call(ctx, n)
		if err == nil && got != 2*n {
			err = fmt.Errorf("twice %d is not %d", n, got)
		}
		return err
	}
}

func TestRestartingEveryNodeInTurnCostsNoErrorNoStateAndNoRunningTask(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newOperatedHosts(t, 3)
	c := h.client()
	h.awaitTolerance(c)
	var heard atomic.Int64
	l := c.Listener(serial.Handle(func(_ context.Context, _ actors.Message, n int) error {
		if want := heard.Add(1) - 1; int64(n) != want {
			t.Errorf("message %d came in the place of %d", n, want)
		}
		return nil
	}))
	must(0, l.Listen(ctx, "serials"))
	go func() { _ = l.Serve(ctx) }()
	await, stop := steadily(t,
		func(n int) error { return errors.Join(client.Emit(ctx, c, ticks, strconv.Itoa(n%50)), c.Flush(ctx)) },
		func(n int) error { return client.Post(ctx, c, actors.Address{Queue: "serials"}, serial, n) },
		doubling(ctx, must(client.Open(ctx, c, doubler, actors.None{}))),
		doubling(ctx, must(client.Open(ctx, c, doubler, actors.None{}, client.Durable("steady")))))

	for i, n := range h.nodes {
		// A task that runs on the node, in a session of that node, when it is told to stop.
		mark := filepath.Join(h.home, fmt.Sprint("mark", i))
		long := must(must(client.Open(ctx, h.dial(n.address), marker, actors.None{})).Submit(ctx, mark))
		eventually(t, "the long task runs", func() bool { return must(filepath.Glob(mark)) != nil })
		told := make(chan error, 1)
		if i == 1 {
			go func() {
				_, err := h.command("drain", "--grid", h.nodes[0].address, "node1")
				told <- err
			}()
		} else {
			told <- n.Process.Signal(syscall.SIGTERM)
		}
		eventually(t, "it is listed as draining", func() bool { return strings.Contains(h.states(c), fmt.Sprint("node", i, " draining")) })
		await()
		must(0, os.WriteFile(mark+".end", nil, 0o600))
		must(long.Wait(ctx))
		<-n.exited
		if <-told != nil || !n.ProcessState.Success() || strings.Contains(n.log(), "before it has drained") {
			t.Fatalf("node%d ended with %v", i, n.ProcessState)
		}
		if starts := len(must(os.ReadFile(mark))); starts != 1 {
			t.Errorf("the long task on node%d started %d times", i, starts)
		}
		await()
		h.restart(i)
		h.awaitTolerance(c)
	}

	counts := stop()
	if got := must(client.Gather(ctx, c, allTicks, actors.None{})); got != counts[0] {
		t.Errorf("the volatile PEs have %d of %d events", got, counts[0])
	}
	eventually(t, "every message has come", func() bool { return heard.Load() >= counts[1] })
}

func TestTheOnlyVoterHandsOverItsVoteAndIsThenRemovedForGood(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newOperatedHosts(t, 2)
	c, survivor := h.client(), h.nodes[1].address
	must(client.Ask(ctx, c, adjust, "a", 5))
	if output, err := h.command("remove", "--grid", survivor, "node0"); err == nil || !strings.Contains(output, "drain it first") {
		t.Errorf("removing a living node gave %v: %s", err, output)
	}
	eventually(t, "both have shards", func() bool { return len(must(c.QueryPrototypes(ctx, "account"))) == 2 })
	h.succeed("drain", "--grid", h.nodes[0].address)
	h.succeed("remove", "--grid", survivor, "node0")
	<-h.nodes[0].exited
	if got := must(client.Ask(ctx, c, adjust, "a", 1)); got != 6 {
		t.Errorf("the balance is %d", got)
	}

	eventually(t, "it is forgotten", func() bool { return h.states(c) == "node1 alive" })
	h.restart(0)
	eventually(t, "it has tried to join", func() bool { return strings.Contains(h.nodes[0].log(), "node joined") })
	if states := h.states(h.dial(survivor)); states != "node1 alive" {
		t.Errorf("the grid has %s", states)
	}
}

// expectConsistentAccounts holds for any one moment of a bank, once that has settled: no money is lost and nothing is out of order.
func expectConsistentAccounts(t *testing.T, c *client.Client, wantAtLeast int64) {
	t.Helper()
	eventually(t, "every debit has its credit", func() bool {
		var paid, got int64
		for _, line := range outlast(func() ([]string, error) { return client.Gather(t.Context(), c, statement, actors.None{}) }) {
			var key string
			var balance, disorder int64
			must(fmt.Sscanf(line, "%s has %d and %d out of order", &key, &balance, &disorder))
			paid, got = paid+max(-balance, 0), got+max(balance, 0)
			if disorder != 0 {
				t.Fatal(line)
			}
		}
		return paid == got && paid >= wantAtLeast
	})
}

func TestABackupUnderLoadIsRestoredToAnotherGridAndSurvivesTheLossOfItsQuorum(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newOperatedHosts(t, 2)
	c, file := h.client(), filepath.Join(h.home, "grid.backup")
	common := []byte(strings.Repeat("a blob ", 100_000))
	stored := must(client.Open(ctx, c, summer, common, client.Durable("stored")))
	want := must(stored.Call(ctx, 0))
	must(0, stored.Detach(ctx))
	must(0, client.Post(ctx, c, actors.Address{Queue: "kept"}, serial, 7))
	await, stop := steadily(t, func(n int) error {
		payer := fmt.Sprint("payer", n%10)
		return errors.Join(client.Emit(ctx, c, debits, transfer{payer, fmt.Sprint("payee", n%7), 1, "bank", n/10 + 1}), c.Flush(ctx))
	})
	revoked, _ := h.issueKey("alice")
	h.succeed("keygen", "revoke", "--grid", h.nodes[0].address, "alice")
	await()
	h.succeed("backup", "--grid", h.nodes[1].address, file)
	stop()

	damaged := must(os.ReadFile(file))
	damaged[len(damaged)/2] ^= 1
	for cause, bytes := range map[string][]byte{"damaged": damaged, "cut short": damaged[:100], "not a backup": []byte("{}\n")} {
		must(0, os.WriteFile(file+".bad", bytes, 0o600))
		if output, err := h.command("restore", "--data", filepath.Join(h.home, "new0"), file+".bad"); err == nil || !strings.Contains(output, cause) {
			t.Errorf("a backup that is %s gave %v: %s", cause, err, output)
		}
	}
	for _, n := range h.nodes {
		n.kill()
	}
	if output, err := h.command("restore", "--data", filepath.Join(h.home, "data0"), file); err == nil || !strings.Contains(output, "empty folder") {
		t.Errorf("restoring over a journal gave %v: %s", err, output)
	}
	h.succeed("restore", "--data", filepath.Join(h.home, "new0"), file)
	h.nodes = nil
	bare := exec.Command(os.Args[0], "node", "--listen", freeAddress(), "--data", filepath.Join(h.home, "new0"))
	bare.Env = []string{"OPERATIONS="} // it hosts no accounts, and must still know that they read debits
	h.nodes = append(h.nodes, h.start(bare))
	early := h.client()
	must(0, client.Post(ctx, early, actors.Address{Queue: "proof of a new table"}, serial, 1))
	must(0, early.Flush(ctx))
	must(0, client.Emit(ctx, early, debits, transfer{"earlyPayer", "earlyPayee", 1, "bank", 1}))
	for i := 1; i < 3; i++ {
		h.add("--listen", freeAddress(), "--data", filepath.Join(h.home, fmt.Sprint("new", i)))
	}
	must(0, early.Flush(ctx))
	c = h.client()
	h.awaitTolerance(c)
	expectConsistentAccounts(t, c, 2)
	expectKeyRefused(t, h.nodes[0].address, revoked, "has been revoked")
	if must(c.QueryPE(ctx, "account", "earlyPayer")).Missing {
		t.Error("the event from before its type had a host is lost")
	}
	must(client.Ask(ctx, c, adjust, "late", 0))
	h.succeed("backup", "--grid", h.nodes[2].address, file) // which shows that this node has it all

	for _, n := range h.nodes {
		n.kill()
	}
	h.succeed("recover", "--data", filepath.Join(h.home, "new2"))
	survivor := h.start(exec.Command(os.Args[0], "node", "--listen", freeAddress(), "--data", filepath.Join(h.home, "new2")))
	c = h.dial(survivor.address)
	expectConsistentAccounts(t, c, 2)
	if must(c.QueryPE(ctx, "account", "late")).Missing {
		t.Error("the last write is lost")
	}
	if got := must(must(client.Attach(ctx, c, summer, "stored")).Call(ctx, 0)); !slices.Equal(got, want) {
		t.Errorf("the session's common data sums to %v, want %v", got, want)
	}
	if output := h.succeed("listen", "--grid", survivor.address, "kept", "--count", "1"); !strings.Contains(output, `"argument":7`) {
		t.Errorf("the queue has %s", output)
	}
}

func TestASessionNeverMixesTwoVersionsOfAService(t *testing.T) {
	t.Parallel()
	ctx, keys := t.Context(), t.TempDir()
	declared := actors.Declare[actors.None, actors.None, actors.None, string]("release")
	var join []string
	for _, version := range []string{"old", "new", "new"} {
		service := actors.NewFunc("release", func(context.Context, actors.None) (string, error) {
			time.Sleep(5 * time.Millisecond)
			return version, nil
		}).Version(version)
		n := must(grid.Start(ctx, grid.Config{Listen: "127.0.0.1:0", Keys: keys, Join: join, Slots: 1}, service))
		t.Cleanup(func() { _ = n.Close() })
		join = append(join, n.Address())
	}
	c := must(client.Dial(ctx, join[0], client.Keys(keys)))
	defer c.Close()
	eventually(t, "all have joined", func() bool { return len(must(c.Status(ctx)).Nodes) == 3 })

	for want, service := range map[string]*actors.Service[actors.None, actors.None, actors.None, string]{"new": declared, "old": declared.Version("old")} {
		for r, err := range must(client.Open(ctx, c, service, actors.None{})).Map(ctx, slices.Values(make([]actors.None, 100))) {
			if err != nil || r.Value != want {
				t.Fatalf("got %+v, %v; want %s", r, err, want)
			}
		}
	}
	_, err := client.Open(ctx, c, declared.Version("next"), actors.None{})
	if !errors.Is(err, client.ErrNotFound) || !strings.Contains(err.Error(), `version "next"`) {
		t.Errorf("a version that no node has gave %v", err)
	}
}

func (h *hosts) succeed(args ...string) string {
	h.Helper()
	output, err := h.command(args...)
	if err != nil {
		h.Fatalf("%v: %v: %s", args, err, output)
	}
	return output
}
