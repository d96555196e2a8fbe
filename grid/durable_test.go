//go:build linux

package grid_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// course is the common data of a service whose tasks, from a number on, wait until a file exists.
type course struct {
	Gate    string
	From    uint32
	Ballast []byte
}

type runner struct {
	course
	sum uint32 // of the ballast and the updates
}

// lap is a task's result. Its input starts with its number.
type lap struct{ Number, Input, Data uint32 }

var gated = actors.NewService("gated", func(_ context.Context, c course) (*runner, error) {
	return &runner{c, crc32.ChecksumIEEE(c.Ballast)}, nil
})

func (r *runner) Update(_ context.Context, update []byte) error {
	r.sum = crc32.Update(r.sum, crc32.IEEETable, update)
	return nil
}

func (r *runner) Invoke(ctx context.Context, input []byte) (lap, error) {
	number := binary.BigEndian.Uint32(input)
	for number >= r.From && ctx.Err() == nil {
		if _, err := os.Stat(r.Gate); err == nil {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	return lap{number, crc32.ChecksumIEEE(input), r.sum}, ctx.Err()
}

// durableDefinitions are on only the nodes of newDurableHosts.
var durableDefinitions = map[string][]actors.Definition{"1": {gated, quoter}}[os.Getenv("DURABLE")]

func newDurableHosts(t *testing.T, count int) *hosts {
	h := newHosts(t, 0)
	h.env = append(h.env, "DURABLE=1")
	for range count {
		h.add("--listen", freeAddress(), "--data", t.TempDir())
	}
	if count > 0 {
		h.env = append(h.env, "ACTORGRID_GRID="+h.nodes[0].address)
	}
	return h
}

func lapInput(number, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32(nil, uint32(number)), size/4)
}

// A long job has a blob as its common data and as its update, and one input of several cells.
const longJobTasks = 2000

var longJobBallast, longJobUpdate = lapInput(1, 600_000), lapInput(2, 300_000)

func longJobInput(number int) []byte {
	if number == longJobTasks-1 {
		return lapInput(number, 1_200_000)
	}
	return lapInput(number, 16)
}

// submitLongJob returns once all is stored and the first half is done. The second follows the update, and waits at the gate.
func submitLongJob(ctx context.Context, c *client.Client, gate string) *client.Session[[]byte, []byte, lap] {
	s := must(client.Open(ctx, c, gated, course{gate, longJobTasks / 2, longJobBallast}, client.Durable("long"), client.Pinned()))
	for number := range longJobTasks {
		if number == longJobTasks/2 {
			must(s.Update(ctx, longJobUpdate))
		}
		must(s.Submit(ctx, longJobInput(number)))
	}
	must(s.Replace(ctx, []byte("after the last task"))) // it returns when all before it is stored too
	for s.Progress().Done < longJobTasks/2 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return s
}

func collectLongJob(ctx context.Context, c *client.Client) error {
	s := outlast(func() (*client.Session[[]byte, []byte, lap], error) { return client.Attach(ctx, c, gated, "long") })
	sums := []uint32{crc32.ChecksumIEEE(longJobBallast), crc32.ChecksumIEEE(slices.Concat(longJobBallast, longJobUpdate))}
	seen := map[int64]bool{}
	for r, err := range s.Results(ctx) {
		half := r.Index / (longJobTasks / 2)
		want := lap{uint32(r.Index), crc32.ChecksumIEEE(longJobInput(int(r.Index))), sums[half]}
		if err != nil || seen[r.Index] || r.Value != want || r.Version != uint64(half) {
			return errors.Join(fmt.Errorf("got %+v (again: %v), want %+v", r, seen[r.Index], want), err)
		}
		seen[r.Index] = true
	}
	if p := s.Progress(); len(seen) != longJobTasks || p != (client.Progress{Submitted: longJobTasks, Done: longJobTasks}) {
		return fmt.Errorf("%d results, and %+v", len(seen), p)
	}
	return s.Close(ctx)
}

// longJobClient is a client program. With a gate it submits and waits to be killed, and without it collects.
func longJobClient(gate ...string) {
	ctx := context.Background()
	c := must(client.Dial(ctx, os.Getenv("ACTORGRID_GRID")))
	if len(gate) == 0 {
		must(0, errors.Join(collectLongJob(ctx, c), c.Close()))
		os.Exit(0)
	}
	submitLongJob(ctx, c, gate[0])
	fmt.Println("stored")
	select {}
}

func TestEveryResultOutlivesTheClientAndEveryNode(t *testing.T) {
	t.Parallel()
	h := newDurableHosts(t, 3)
	c, gate := h.client(), filepath.Join(h.home, "gate")
	h.awaitTolerance(c)
	submitter := exec.CommandContext(t.Context(), os.Args[0], "long-job", gate)
	submitter.Env, submitter.Stderr, submitter.SysProcAttr = h.env, t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output := must(submitter.StdoutPipe())
	must(0, submitter.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	must(0, submitter.Process.Kill())
	_ = submitter.Wait()

	for _, n := range h.nodes {
		n.kill()
	}
	for i := range h.nodes {
		h.restart(i)
	}
	must(0, os.WriteFile(gate, nil, 0o600))
	if output, err := h.command("long-job"); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if _, err := client.Attach(t.Context(), c, gated, "long"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("once it is collected and closed: %v", err)
	}
}

func TestADurableMapGoesOnWhenItsOwnerOrItsClientsNodeIsKilled(t *testing.T) {
	t.Parallel()
	const tasks = 9000
	ctx, h := t.Context(), newDurableHosts(t, 3)
	observer := h.client()
	h.awaitTolerance(observer)
	s := must(client.Open(ctx, observer, doubler, actors.None{}, client.Durable("map")))
	owner := func() int {
		found := outlast(func() (client.SessionStatus, error) { return observer.FindSession(ctx, "map") })
		return must(strconv.Atoi(strings.TrimPrefix(found.Node, "node")))
	}
	must(0, s.Detach(ctx))
	near := (owner() + 1) % 3
	s = must(client.Attach(ctx, h.dial(h.nodes[near].address), doubler, "map"))

	// The inputs do the killing, so that it meets tasks that are under way and is followed by more.
	next := 0
	for r, err := range s.Map(ctx, sequence(tasks, func(i int) int {
		if i == tasks/3 {
			h.nodes[near].kill()
		}
		return i
	})) {
		if err != nil || r.Value != 2*next {
			t.Fatalf("result %d is %+v, %v", next, r, err)
		}
		next++
	}
	h.restart(near)
	h.awaitTolerance(observer)
	victim := h.nodes[owner()]
	for r, err := range s.Map(ctx, sequence(tasks, func(i int) int {
		if i == tasks/3 {
			victim.kill()
		}
		return tasks + i
	})) {
		if err != nil || r.Value != 2*next {
			t.Fatalf("result %d is %+v, %v", next, r, err)
		}
		next++
	}
	for r, err := range s.Results(ctx) {
		t.Fatalf("left over: %+v, %v", r, err)
	}
	if p := s.Progress(); next != 2*tasks || p != (client.Progress{Submitted: 2 * tasks, Done: 2 * tasks}) {
		t.Errorf("%d results, and %+v", next, p)
	}
}

func TestAFolderWithADurableSessionOpensInEachFormat(t *testing.T) {
	forEachFormat(t, "durable", openDurableFixture)
}

// The fixture has a long job in a snapshot, and the abort of another session in the log.
func openDurableFixture(t *testing.T, fixture string, rewrite bool) {
	if rewrite {
		dir := t.TempDir()
		_ = os.Remove(fixture)
		withNode(t, dir, gated, func(c *client.Client) {
			ctx := t.Context()
			s := submitLongJob(ctx, c, fixture)
			filler := must(client.Open(ctx, c, gated, course{}, client.Durable("filler")))
			for !hasSnapshot(dir) {
				must(filler.Replace(ctx, make([]byte, megabyte)))
			}
			must(0, errors.Join(filler.Abort(ctx), s.Detach(ctx)))
		})
		saveFixture(dir, fixture)
	}

	// The fixture's own file is the gate, so its tasks were open when it was made and can run now.
	dir := unpackFixture(t, fixture)
	withNode(t, dir, gated, func(c *client.Client) {
		must(0, collectLongJob(t.Context(), c))
		if left := must(c.Sessions(t.Context())); len(left) > 0 {
			t.Errorf("left: %+v", left)
		}
	})
}
