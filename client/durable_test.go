package client_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

// collected lists a session's results by their indexes.
func collected[U, In, Out any](t *testing.T, s *client.Session[U, In, Out]) string {
	t.Helper()
	var results []string
	for r, err := range s.Results(t.Context()) {
		if err != nil {
			t.Fatalf("after %q: %v", results, err)
		}
		results = append(results, fmt.Sprint(r.Index, ":", r.Value))
	}
	slices.Sort(results)
	return strings.Join(results, " ")
}

func expectError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || (kind != nil && !errors.Is(err, kind)) {
		t.Errorf("got %v; want %v with %q in it", err, kind, text)
	}
}

func ownerOf(t *testing.T, c *client.Client, name string) int {
	return must(strconv.Atoi(strings.TrimPrefix(must(c.FindSession(t.Context(), name)).Node, "node")))
}

var echoer = actors.NewFunc("echo", func(_ context.Context, text string) (string, error) { return text, nil })

func TestCloseKeepsADurableSessionUntilItsResultsAreCollected(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, echoer).Client()
	s := must(client.Open(ctx, c, echoer, actors.None{}, client.Durable("job")))
	must(s.Call(ctx, "called"))
	for _, text := range []string{"a", "b", "c"} {
		must(s.Submit(ctx, text))
	}
	must(0, s.Close(ctx))
	_, err := s.Submit(ctx, "late")
	expectError(t, err, client.ErrClosed, "closed")
	_, err = client.Open(ctx, c, echoer, actors.None{}, client.Durable("job"))
	expectError(t, err, fs.ErrExist, "Attach to it")
	_, err = client.Attach(ctx, c, actors.Declare[actors.None, actors.None, string, string]("other"), "job")
	expectError(t, err, nil, `is of service "echo", not "other"`)
	_, err = client.Attach(ctx, c, actors.Declare[actors.None, actors.None, string, int]("echo"), "job")
	expectError(t, err, nil, "type mismatch")

	var peeked []string
	for r, err := range c.ResultsJSON(ctx, "job") {
		peeked = append(peeked, fmt.Sprint(r.Index, string(must(r.Value, err))))
	}
	if got := strings.Join(peeked, " "); got != `1"a" 2"b" 3"c"` {
		t.Errorf("as JSON: %s", got)
	}

	s = must(client.Attach(ctx, c, echoer, "job"))
	for r, err := range s.Results(ctx) {
		must(r, err)
		break
	}
	must(0, s.Close(ctx))
	s = must(client.Attach(ctx, c, echoer, "job"))
	must(s.Submit(ctx, "d"))
	if got := collected(t, s); got != "2:b 3:c 4:d" {
		t.Errorf("got %s", got)
	}
	must(0, s.Close(ctx))
	_, err = client.Attach(ctx, c, echoer, "job")
	expectError(t, err, client.ErrNotFound, `"job"`)
}

func TestASecondClientTakesADurableSessionOver(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	service := r.service()
	g := gridtest.New(t, gridtest.Config{Nodes: 1}, service)
	first := must(client.Open(ctx, g.Client(), service, "data", client.Durable("job")))
	running := must(first.Submit(ctx, true))
	<-r.arrived

	second := must(client.Attach(ctx, g.Client(), service, "job"))
	_, err := running.Wait(ctx)
	expectError(t, err, client.ErrClosed, "another client has attached")
	expectError(t, first.Abort(ctx), client.ErrClosed, "another client has attached")
	close(r.gate)
	if got := collected(t, second); got != "0:data" || len(r.arrived) > 0 {
		t.Errorf("got %s, after %d more runs", got, len(r.arrived))
	}
}

func TestCancelAndAbortReachADurableSessionsRunningTasks(t *testing.T) {
	t.Parallel()
	started, ended := make(chan bool), make(chan bool)
	service := actors.NewFunc("wait", func(ctx context.Context, wait bool) (bool, error) {
		if wait {
			started <- true
			<-ctx.Done()
			ended <- true
		}
		return wait, nil
	})
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, service).Client()
	for _, discard := range []func(*client.Session[actors.None, bool, bool]) error{
		func(s *client.Session[actors.None, bool, bool]) error { return s.Abort(ctx) },
		func(*client.Session[actors.None, bool, bool]) error { return c.CancelSession(ctx, "job") },
	} {
		s := must(client.Open(ctx, c, service, actors.None{}, client.Durable("job")))
		cancelled := must(s.Submit(ctx, true))
		must(s.Submit(ctx, false))
		<-started
		cancelled.Cancel()
		<-ended
		if got, p := collected(t, s), s.Progress(); got != "1:false" || p != (client.Progress{Submitted: 2, Done: 1, Failed: 1}) {
			t.Errorf("got %s, and %+v", got, p)
		}

		open := must(s.Submit(ctx, true))
		<-started
		must(0, discard(s))
		<-ended
		_, err := open.Wait(ctx)
		expectError(t, err, client.ErrClosed, "")
	}
}

func TestAStoredTaskSeesTheRightUpdatesAfterARestart(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRecorder()
	service := r.service()
	g := gridtest.New(t, gridtest.Config{Nodes: 1, Slots: 2}, service)
	c := g.Client()
	for name, options := range map[string][]client.SessionOption{"pinned": {client.Pinned()}, "live": nil} {
		s := must(client.Open(ctx, c, service, "0", append(options, client.Durable(name))...))
		must(s.Submit(ctx, true))
		<-r.arrived
		must(s.Update(ctx, "1"))
		must(s.Submit(ctx, false))
		must(s.Replace(ctx, "2"))
		must(s.Update(ctx, "3"))
		must(s.Submit(ctx, false))
		must(0, s.Detach(ctx))
	}
	g.Kill(0)
	close(r.gate)
	g.Restart(0)
	for name, want := range map[string]string{"pinned": "0:0 1:0+1 2:0+2+3", "live": "0:0+2+3 1:0+2+3 2:0+2+3"} {
		s := must(client.Attach(ctx, c, service, name))
		if got := collected(t, s); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		must(s.Update(ctx, "4"))
		expect(t, must(s.Submit(ctx, false)), "0+2+3+4", 4)
	}
}

func TestStoredTasksWaitForAServiceThatCannotBeEntered(t *testing.T) {
	t.Parallel()
	var cured atomic.Bool
	service := actors.NewService("ailing", func(ctx context.Context, data string) (*record, error) {
		if !cured.Load() {
			return nil, errors.New("no licence")
		}
		return newRecorder().enter(ctx, data)
	})
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, service).Client()
	kept := must(client.Open(ctx, c, service, "data", client.Durable("kept")))
	aborted := must(client.Open(ctx, c, service, "data", client.Durable("aborted")))
	for _, f := range []*client.Future[string]{must(kept.Submit(ctx, false)), must(aborted.Submit(ctx, false))} {
		_, err := f.Wait(ctx)
		expectError(t, err, nil, "no licence")
	}
	must(0, aborted.Abort(ctx))
	if left := must(c.Sessions(ctx)); len(left) != 1 || left[0].Name != "kept" || !strings.Contains(left[0].Trouble, "no licence") {
		t.Errorf("left: %+v", left)
	}
	cured.Store(true)
	if got := collected(t, must(client.Attach(ctx, c, service, "kept"))); got != "0:data" {
		t.Errorf("got %s", got)
	}
}

func TestJoiningNodesTakeIdleSessionsAndLeaveBusyOnesAlone(t *testing.T) {
	t.Parallel()
	const each = 8
	ctx, r := t.Context(), newRecorder()
	service, blob := r.service(), strings.Repeat("b", 100_000)
	g := gridtest.New(t, gridtest.Config{Nodes: 1, Slots: each}, service)
	c := g.Client()
	var running []*client.Future[string]
	for i := range each {
		must(0, must(client.Open(ctx, c, service, blob, client.Durable(fmt.Sprint("idle", i)))).Detach(ctx))
		running = append(running, must(must(client.Open(ctx, c, service, "data", client.Durable(fmt.Sprint("busy", i)))).Submit(ctx, true)))
		<-r.arrived
	}
	g.Add()
	var moved string
	eventually(t, "a session has moved", func() bool {
		sessions, _ := c.Sessions(ctx)
		at := slices.IndexFunc(sessions, func(s client.SessionStatus) bool { return s.Node == "node1" })
		if at >= 0 {
			moved = sessions[at].Name
		}
		return at >= 0
	})
	close(r.gate)
	for _, f := range running {
		expect(t, f, "data", 0)
	}
	if len(r.arrived) > 0 {
		t.Errorf("%d tasks ran again", len(r.arrived))
	}
	s := must(client.Attach(ctx, c, service, moved))
	must(s.Update(ctx, blob+"!")) // by way of the client's node
	expect(t, must(s.Submit(ctx, false)), blob+"+"+blob+"!", 1)
}

func TestAnOwnerThatIsCutOffAnswersNothing(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), gridtest.New(t, gridtest.Config{}, echoer)
	c := g.Client()
	eventually(t, "the grid tolerates a death", func() bool { return must(c.Status(ctx)).Tolerates == 1 })
	dial := func(node int) *client.Client {
		c := must(client.Dial(ctx, g.Address(node%3), client.Keys(g.Keys())))
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	must(client.Open(ctx, c, echoer, actors.None{}, client.Durable("job")))
	owner := ownerOf(t, c, "job")
	near := dial(owner)
	stale := must(client.Attach(ctx, near, echoer, "job"))
	g.Partition(owner)
	// What the old owner could say is that the session is empty, and that it is still this client's.
	for r, err := range stale.Results(ctx) {
		t.Fatalf("got %+v, %v", r, err)
	}
	if now := ownerOf(t, dial(owner+1), "job"); now == owner {
		t.Errorf("node %d has answered without a quorum", owner)
	}
}

func TestWithoutAQuorumDurableCallsSaySoAndLoseNothing(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), gridtest.New(t, gridtest.Config{}, echoer)
	c := g.Client()
	eventually(t, "the grid tolerates a death", func() bool { return must(c.Status(ctx)).Tolerates == 1 })
	s := must(client.Open(ctx, c, echoer, actors.None{}, client.Durable("job")))
	g.Kill(1)
	g.Kill(2)
	waiting := must(s.Submit(ctx, "kept"))
	eventually(t, "an Open blames the quorum", func() bool {
		brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		_, err := client.Open(brief, c, echoer, actors.None{}, client.Durable("refused"))
		if err == nil {
			t.Fatal("a session was opened")
		}
		return errors.Is(err, client.ErrNoQuorum)
	})
	g.Restart(1)
	expect(t, waiting, "kept", 0)
}
