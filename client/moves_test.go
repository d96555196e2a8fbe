package client_test

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func owners(t *testing.T, c *client.Client, pe string, keys int) map[string]string {
	nodes := map[string]string{}
	for key := range keys {
		nodes[strconv.Itoa(key)] = must(c.QueryPE(t.Context(), pe, strconv.Itoa(key))).Node
	}
	return nodes
}

func TestAMoveKeepsAllStateAndACrashLosesOnlyTheVolatile(t *testing.T) {
	t.Parallel()
	const keys = 90
	durable, volatile := newTallies("durable"), newTallies("volatile")
	g := gridtest.New(t, gridtest.Config{Nodes: 1}, durable.PE, volatile.Volatile())
	ctx, c := t.Context(), g.Client()
	durable.fill(t, c, keys)
	volatile.fill(t, c, keys)

	joined, counted := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(counted)
		for { // fan-outs all through the moves
			durable.expect(t, c, keys, keys)
			volatile.expect(t, c, keys, keys)
			select {
			case <-joined:
				return
			default:
			}
		}
	}()
	g.Add()
	g.Add()
	close(joined)
	<-counted
	eventually(t, "three voters tolerate a death", func() bool {
		status := must(c.Status(ctx))
		return status.Voters == 3 && status.Tolerates == 1
	})
	if status := must(c.Status(ctx)); status.Elements[0].Lost+status.Elements[1].Lost > 0 {
		t.Errorf("status %+v", status)
	}

	before, survivors := owners(t, c, "durable", keys), owners(t, c, "volatile", keys)
	g.Kill(0)
	durable.expect(t, c, keys, keys)
	for key, node := range owners(t, c, "durable", keys) {
		if node == "node0" || (before[key] != "node0" && node != before[key]) {
			t.Errorf("PE %s went from %s to %s", key, before[key], node)
		}
	}
	maps.DeleteFunc(survivors, func(_, node string) bool { return node == "node0" })
	volatile.expect(t, c, int64(len(survivors)), int64(len(survivors)))
	for _, e := range must(c.Status(ctx)).Elements {
		if e.Volatile != (e.Lost > 0) {
			t.Errorf("status says %+v", e)
		}
	}
	volatile.fill(t, c, keys)
	volatile.expect(t, c, keys, keys+int64(len(survivors)))
}

func TestTimersAndTTLsGoOnAfterACrash(t *testing.T) {
	t.Parallel()
	ticking, fading := newTallies("ticking"), newTallies("fading")
	ticking.Every(50*time.Millisecond, func(t *tally, ctx *actors.Context) error { return count(t, ctx, 0) })
	g := gridtest.New(t, gridtest.Config{}, ticking.PE, fading.TTL(2*time.Second))
	c := g.Client()
	ticking.fill(t, c, 30)
	fading.fill(t, c, 30)
	g.Kill(1)
	for key := range 30 {
		ticks := func() int64 { return must(client.Ask(t.Context(), c, ticking.add, strconv.Itoa(key), 0)) }
		first := ticks()
		eventually(t, "it ticks again", func() bool { return ticks() > first })
	}
	eventually(t, "all have expired", func() bool { return fading.total(t, c)[0] == 0 })
}

func TestWithoutAQuorumCallsWaitAndThenSaySo(t *testing.T) {
	t.Parallel()
	k := newTallies("tally")
	g := gridtest.New(t, gridtest.Config{}, k.PE)
	ctx, c := t.Context(), g.Client()
	k.fill(t, c, 100)

	// The client's own node is cut off, so the client moves to the majority.
	g.Partition(0)
	k.fill(t, c, 100)
	g.Partition(1)
	must(0, client.Emit(ctx, c, k.stream, "0"))
	failures := make(chan error)
	go func() { failures <- c.Flush(ctx) }()
	go func() { _, err := client.Ask(ctx, c, k.add, "1", 1); failures <- err }()
	go func() { _, err := c.QueryPE(ctx, "tally", "2", "N"); failures <- err }()
	for range 3 {
		if err := <-failures; !errors.Is(err, client.ErrNoQuorum) || !strings.Contains(err.Error(), "needs 2 of its 3 voters") {
			t.Errorf("got %v", err)
		}
	}
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if err := c.Flush(brief); !errors.Is(err, client.ErrNoQuorum) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a deadline: %v", err)
	}
	ping := actors.Declare[actors.None, actors.None, []byte, []byte]("ping")
	must(must(client.Open(ctx, c, ping, actors.None{})).Call(ctx, nil)) // sessions need no quorum

	g.Heal()
	must(0, c.Flush(ctx))
	k.expect(t, c, 100, 202)
}
