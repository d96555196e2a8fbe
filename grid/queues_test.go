//go:build linux

package grid_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// slip is the how-manieth message of a sender.
type slip struct {
	Sender string
	Number int
}

type clerk struct{ Slips int }

var (
	file = actors.NewProcedure[slip]("file")

	// A clerk numbers a slip for each event, and posts it. If the event is false it then fails.
	errands = actors.NewStream[bool]("errands")
	clerks  = actors.NewPE("clerk", actors.On(errands, func(bool) string { return "only" }, func(c *clerk, ctx *actors.Context, succeeds bool) error {
		file.Post(ctx, actors.Address{Queue: "slips"}, slip{"clerk", c.Slips})
		c.Slips++
		if !succeeds {
			return errors.New("refused")
		}
		return nil
	}))
)

// tray is a listener that checks that each sender's slips come once and in order.
type tray struct {
	*client.Listener
	mu   sync.Mutex
	next map[string]int
}

func newTray(t *testing.T, c *client.Client, queue string, opts ...client.ListenOption) *tray {
	tr := &tray{next: map[string]int{}}
	tr.Listener = c.Listener(file.Handle(func(_ context.Context, _ actors.Message, s slip) error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if s.Number != tr.next[s.Sender] {
			t.Errorf("got %v, want number %d", s, tr.next[s.Sender])
		}
		tr.next[s.Sender] = s.Number + 1
		return nil
	}))
	outlast(func() (int, error) { return 0, tr.Listen(t.Context(), queue, opts...) })
	go func() { _ = tr.Serve(t.Context()) }()
	return tr
}

func (tr *tray) await(t *testing.T, sender string, count int) {
	t.Helper()
	eventually(t, fmt.Sprint(count, " slips have come from ", sender), func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return tr.next[sender] >= count
	})
}

func queueStatus(ctx context.Context, c *client.Client, name string) client.QueueStatus {
	all := outlast(func() ([]client.QueueStatus, error) { return c.Queues(ctx) })
	if at := slices.IndexFunc(all, func(q client.QueueStatus) bool { return q.Name == name }); at >= 0 {
		return all[at]
	}
	return client.QueueStatus{}
}

func TestMessagesOutliveTheKillOfTheirNodeUnderLoadAndARestartOfAll(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 0)
	h.env = append(h.env, "CLERKS=1")
	for range 3 {
		h.add("--listen", freeAddress())
	}
	c, slips := h.client(), actors.Address{Queue: "slips"}
	h.awaitTolerance(c)
	flush := func() { outlast(func() (int, error) { return 0, c.Flush(ctx) }) }
	must(0, newTray(t, c, slips.Queue, client.Group("later")).Close())
	listening := newTray(t, h.dial(h.nodes[1].address), slips.Queue)
	victim := int(queueStatus(ctx, c, slips.Queue).Node[len("node")] - '0')

	var killed atomic.Bool
	var load sync.WaitGroup
	sent := 0
	load.Go(func() {
		for after := 0; after < 2; flush() {
			if killed.Load() {
				after++
			}
			for range 50 {
				must(0, errors.Join(client.Send(ctx, c, slips, file, slip{"client", sent}), client.Emit(ctx, c, errands, true)))
				sent++
			}
			must(0, client.Emit(ctx, c, errands, false))
		}
	})
	listening.await(t, "clerk", 500)
	h.nodes[victim].kill()
	killed.Store(true)
	load.Wait()
	listening.await(t, "client", sent)
	listening.await(t, "clerk", sent)
	must(0, listening.Close())

	for _, p := range h.nodes {
		p.kill()
	}
	for i := range h.nodes {
		h.restart(i)
	}
	later := newTray(t, c, slips.Queue, client.Group("later"))
	later.await(t, "client", sent)
	later.await(t, "clerk", sent)
	must(0, later.Close())
	// A PE's posts have committed with its state: there is one for each count, and none of a failure.
	state := outlast(func() (client.Answer, error) { return c.QueryPE(ctx, "clerk", "only", "Slips") })
	if left := queueStatus(ctx, c, slips.Queue); fmt.Sprint(state.Values["Slips"]) != fmt.Sprint(sent) || later.next["clerk"] != sent || left.Bytes > 0 {
		t.Errorf("of %d, the clerk has counted %v and posted %d; the queue is %+v", sent, state.Values, later.next["clerk"], left)
	}
}

func TestQueuesOfOneNode(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 1, "--max-queue", "1MiB")
	h.env = append(h.env, "ACTORGRID_GRID="+h.nodes[0].address)
	c := h.client()
	commandOf := func(t *testing.T, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
		cmd.Env, cmd.SysProcAttr = h.env, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return cmd
	}

	t.Run("a killed listener's messages are delivered again", func(t *testing.T) {
		ctx, text := t.Context(), actors.NewProcedure[string]("text")
		must(0, client.Post(ctx, c, actors.Address{Queue: "killed"}, text, strings.Repeat("x", 300_000))) // more than a pipe holds
		must(0, client.Post(ctx, c, actors.Address{Queue: "killed"}, text, "second"))
		cmd := commandOf(t, "listen", "killed", "--exclusive")
		output := must(cmd.StdoutPipe())
		must(0, cmd.Start())
		begun := must(bufio.NewReader(output).ReadString(','))
		_, _ = cmd.Process.Kill(), cmd.Wait()

		var got []actors.Message
		l := c.Listener(actors.Fallback(func(_ context.Context, m actors.Message) error {
			got = append(got, m)
			return nil
		}))
		must(0, l.Listen(ctx, "killed", client.Exclusive()))
		if must(l.Wait(ctx, client.Filter{}, time.Minute)) != 2 || got[0].Attempts != 2 || !strings.Contains(begun, got[0].ID) {
			t.Errorf("it had begun %s, and the next gets %d messages", begun, len(got))
		}
	})

	t.Run("a listener that never reads slows no other, and at its limit posting fails", func(t *testing.T) {
		ctx, to, idle := t.Context(), actors.Address{Queue: "full"}, c.Listener()
		must(0, idle.Listen(ctx, to.Queue))
		reading, sender, sent := newTray(t, c, to.Queue), strings.Repeat("s", 50_000), 0
		var err error
		for err == nil && sent < 100 {
			if err = client.Post(ctx, c, to, file, slip{sender, sent}); err == nil {
				sent++
				reading.await(t, sender, sent)
			}
		}
		if !errors.Is(err, client.ErrLimit) || !strings.Contains(err.Error(), `"full"`) || !strings.Contains(err.Error(), "--max-queue") || sent < 15 {
			t.Fatalf("after %d: %v", sent, err)
		}
		for range 3 {
			must(0, client.Send(ctx, c, to, file, slip{sender, -1}))
		}
		if err := c.Flush(ctx); !errors.Is(err, client.ErrLimit) || !strings.Contains(err.Error(), "3 messages") {
			t.Errorf("Flush gave %v", err)
		}
		must(0, client.Post(ctx, c, actors.Address{Queue: "another"}, file, slip{}))
		must(0, idle.Close())
		must(0, client.Post(ctx, c, to, file, slip{sender, sent}))
		reading.await(t, sender, sent+1)
	})

	t.Run("the commands post, list, listen and purge", func(t *testing.T) {
		expect := func(input string, succeeds bool, args []string, wants ...string) {
			t.Helper()
			cmd := commandOf(t, args...)
			cmd.Stdin = strings.NewReader(input)
			output, err := cmd.CombinedOutput()
			rest := string(output)
			for _, want := range wants {
				var found bool
				if _, rest, found = strings.Cut(rest, want); !found {
					t.Errorf("%v: no %q in its place in:\n%s", args, want, output)
				}
			}
			if (err == nil) != succeeds {
				t.Errorf("%v: %v\n%s", args, err, output)
			}
		}
		const lines = "\ufeff{\"Number\": 1}\r\n\r\n{\"Number\":2}\n{oops\n"
		expect(lines, false, []string{"post", "orders", "file", "-"}, "line 4", "not one JSON value", "the 2 messages before it")
		expect("", false, []string{"post", "orders", "file", ""}, "the argument", "not one JSON value")
		expect("", true, []string{"post", "orders", "stop", "--priority", "--instance", "desk", "--from", "boss"})
		expect("", true, []string{"queues", "--json"}, `"orders"`, `"waiting"`, "3")
		expect("", true, []string{"listen", "orders", "--group", "g", "--count", "2"},
			`"procedure":"stop","from":{"queue":"boss"},"to":{"queue":"orders","instance":"desk"}`, `"argument":null}`, `"argument":{"Number":1}}`)
		expect("", true, []string{"queues"}, "orders", "0 in group g, 1 behind")
		expect("", true, []string{"queues", "purge", "orders"})
		if left := queueStatus(t.Context(), c, "orders"); left.Name != "" {
			t.Errorf("after the purge: %+v", left)
		}
	})
}

func TestAFolderWithQueuesOpensInEachFormat(t *testing.T) {
	forEachFormat(t, "queues", openQueuesFixture)
}

func openQueuesFixture(t *testing.T, fixture string, rewrite bool) {
	ctx, slips := t.Context(), actors.Address{Queue: "slips"}
	if rewrite {
		dir := t.TempDir()
		withNode(t, dir, clerks, func(c *client.Client) {
			member := c.Listener() // without a handler, so the first becomes a dead letter
			must(0, member.Listen(ctx, slips.Queue, client.Group("filing")))
			must(0, client.Post(ctx, c, slips, file, slip{"letter", 0}))
			must(member.Wait(ctx, client.Filter{}, 0))
			must(0, member.Close())
			must(0, client.Post(ctx, c, slips, file, slip{"client", 1}))
			must(0, client.Post(ctx, c, slips, file.Expiring(100*365*24*time.Hour), slip{"client", 2}))
			must(0, client.Post(ctx, c, slips, file, slip{"client", 0}, actors.Priority))
			must(0, errors.Join(client.Emit(ctx, c, errands, true), c.Settle(ctx)))
		})
		saveFixture(dir, fixture)
	}

	dir := unpackFixture(t, fixture)
	withNode(t, dir, clerks, func(c *client.Client) {
		if q := queueStatus(ctx, c, slips.Queue); q.Waiting != 4 || len(q.Copies) != 1 || q.Copies[0].Group != "filing" {
			t.Errorf("the queue is %+v", q)
		}
		letters, _, err := c.DeadLetters(ctx)
		if err != nil || len(letters) != 1 || string(letters[0].Event) != `{"Number":0,"Sender":"letter"}` {
			t.Fatalf("dead letters %+v, %v", letters, err)
		}
		must(0, c.Replay(ctx, letters...))
		member := newTray(t, c, slips.Queue, client.Group("filing"))
		member.await(t, "client", 3)
		member.await(t, "clerk", 1)
		member.await(t, "letter", 1)
	})
}
