//go:build scale && linux

package scale

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// cpuOfEach is what a node's own process spends on each of some steps, beyond what it would have spent idle.
func (h *hosts) cpuOfEach(n *node, steps int, step func()) time.Duration {
	used := func() time.Duration { return h.measure()[n.name+".node"].CPU }
	first, began := used(), time.Now()
	for range steps {
		step()
	}
	took, second := time.Since(began), used()
	time.Sleep(took)
	return (2*second - first - used()) / time.Duration(steps)
}

func TestScaleASessionsNodePaysForSpansAndNotForTasks(t *testing.T) {
	const tasks = 100_000
	h := newHosts(t, 1, 2)
	s := must(client.Open(t.Context(), h.client(h.nodes[0]), doubler, actors.None{}))
	span := h.cpuOfEach(h.nodes[0], 3000, func() { must(s.Call(t.Context(), 1)) })
	task := h.cpuOfEach(h.nodes[0], 30, func() { must(0, expect(s.Map(t.Context(), upTo(tasks)), tasks, double)) }) / tasks
	if t.Logf("%v for a task that travels alone, and %v for one of many", span, task); span < 100*task {
		t.Error("batches save less than they should")
	}
}

func TestScaleTheLeaderPaysForEachReplicaOnce(t *testing.T) {
	entries, mebibytes := map[int]time.Duration{}, map[int]time.Duration{}
	for _, nodes := range []int{3, 9} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			h, ctx := newHosts(t, nodes, 1), t.Context()
			named := func(name string) *node {
				return h.nodes[slices.IndexFunc(h.nodes, func(n *node) bool { return n.name == name })]
			}
			// The PE and its client are on another node, so that the leader does nothing but lead.
			c := h.client(h.nodes[0])
			leader := named(must(c.Status(ctx)).Leader)
			key, owner := "", leader
			for owner == leader {
				key += "k"
				must(0, cmp.Or(client.Emit(ctx, c, hits, hit{Key: key}), c.Flush(ctx)))
				owner = named(must(c.QueryPE(ctx, counters.Name(), key, "N")).Node)
			}
			c = h.client(owner)
			write := func(size int) func() { // new bytes each time, or only a small patch would be stored
				return func() { must(0, cmp.Or(client.Emit(ctx, c, hits, hit{Key: key, Text: noise(size)}), c.Flush(ctx))) }
			}
			entries[nodes] = h.cpuOfEach(leader, 300, write(0))
			mebibytes[nodes] = 4 * h.cpuOfEach(leader, 80, write(256<<10))
			if now := must(c.Status(ctx)).Leader; now != leader.name {
				t.Fatalf("the lead has passed from %s to %q meanwhile", leader.name, now)
			}
			t.Logf("%v for an entry, and %v for a MiB", entries[nodes], mebibytes[nodes])
		})
	}
	if entries[3] > 0 && (entries[9] > 5*entries[3] || mebibytes[9] > 5*mebibytes[3]) {
		t.Error("four times the followers cost over five times as much")
	}
}
