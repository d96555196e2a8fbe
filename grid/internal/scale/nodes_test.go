//go:build scale && linux

package scale

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// idleCost is what a node and its workers use in a grid that has worked and now rests. CPU and Written are per second.
type idleCost struct{ leader, other usage }

func TestScaleThirtyNodesWorkAndSurviveADeath(t *testing.T) {
	costs := map[int]idleCost{}
	for _, nodes := range []int{3, 10, 30} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			began := time.Now()
			h := newHosts(t, nodes, 1)
			t.Logf("formed in %v, for %v of CPU", time.Since(began).Round(time.Millisecond), sum(h.measure(), "").CPU.Round(time.Millisecond))
			c := h.client(h.nodes[1])
			h.work(c, nodes, 1)
			costs[nodes] = h.idleCost(c)
			kill(h.nodes[0].cmd) // the founder, which has a vote and usually leads
			h.work(c, nodes-1, 2)
		})
	}
	few, many := costs[10], costs[30]
	if few.other.CPU == 0 || many.other.CPU == 0 {
		return // one of them was not asked for
	}
	// A cost for each pair of nodes would be three times as high for each node, and nine times for the leader.
	if many.other.CPU > 2*few.other.CPU || many.other.Written > 2*few.other.Written || many.other.Resident > 2*few.other.Resident {
		t.Errorf("a node's idle cost grows with the grid: %+v among 10, %+v among 30", few.other, many.other)
	}
	if many.leader.CPU > 5*few.leader.CPU || many.leader.Written > 5*few.leader.Written {
		t.Errorf("the leader's idle cost grows faster than the grid: %+v among 10, %+v among 30", few.leader, many.leader)
	}
}

// work runs tasks on every node, and events and messages on every shard.
func (h *hosts) work(c *client.Client, nodes, round int) {
	const keys, queues = 3000, 100
	ctx := h.Context()
	s, used := must(client.Open(ctx, c, sleeper, actors.None{})), map[string]bool{}
	for r, err := range s.MapUnordered(ctx, slices.Values(slices.Repeat([]time.Duration{50 * time.Millisecond}, 1000*nodes))) {
		if used[must(r, err).Node] = true; len(used) == nodes {
			break
		}
	}
	if must(0, s.Close(ctx)); len(used) != nodes {
		h.Errorf("tasks ran on %d of %d nodes", len(used), nodes)
	}

	for key := range keys {
		must(0, errors.Join(client.Emit(ctx, c, hits, hit{Key: fmt.Sprint(key)}), client.Emit(ctx, c, visits, hit{Key: fmt.Sprint(key)})))
	}
	must(0, c.Settle(ctx))
	if counted := must(client.Gather(ctx, c, total, actors.None{})); counted != round*keys {
		h.Errorf("the PEs have counted %d events of %d", counted, round*keys)
	}
	must(0, chore{ctx: ctx, client: c}.manyQueues(queues))
}

func (h *hosts) idleCost(c *client.Client) (cost idleCost) {
	const rest = 5 * time.Second
	leader := must(c.Status(h.Context())).Leader
	time.Sleep(11 * time.Second) // within ten, shards write down what has been acknowledged
	before, began := h.measure(), time.Now()
	time.Sleep(rest)
	seconds, after := time.Since(began).Seconds(), h.measure()
	var others []usage
	for _, n := range h.nodes {
		u := sum(after, n.name)
		spent := u.plus(sum(before, n.name), -1)
		u.CPU, u.Written = time.Duration(float64(spent.CPU)/seconds), int64(float64(spent.Written)/seconds)
		if u.Sockets = after[n.name+".node"].Sockets; n.name == leader {
			cost.leader = u
		} else {
			others = append(others, u)
		}
	}
	slices.SortFunc(others, func(a, b usage) int { return int(a.CPU - b.CPU) })
	cost.other = others[len(others)/2]
	for role, u := range map[string]usage{"the leader": cost.leader, "the median other": cost.other} {
		h.Logf("%s: %d sockets, %v of CPU and %d bytes a second, %d MiB", role, u.Sockets, u.CPU.Round(100*time.Microsecond), u.Written, u.Resident>>20)
	}
	return cost
}
