package access

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// catchUpTime is how long a starting node keeps clients waiting for nodes that do not answer.
	catchUpTime = 2 * time.Second
	// tellTime is how long one other node gets to answer.
	tellTime = 5 * time.Second
	// fanOut bounds how many nodes are told at once.
	fanOut = 32
)

// tell merges this node's list with that of each of the nodes, and returns their states.
func (g *Guard) tell(ctx context.Context, nodes []gossip.Member) []*messages.NodeKeys {
	question := &messages.KeyQuestion{Revoked: g.revoked.all()}
	states := make([]*messages.NodeKeys, len(nodes))
	var telling errgroup.Group
	telling.SetLimit(fanOut)
	for i, node := range nodes {
		telling.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, tellTime)
			defer cancel()
			if answer, err := Ask(ctx, g.config.Endpoint, node.Address, question); err != nil {
				states[i] = &messages.NodeKeys{Name: node.Name, Trouble: err.Error()}
			} else {
				g.learn(answer.Revoked)
				states[i] = answer.Nodes[0]
			}
			return nil
		})
	}
	_ = telling.Wait() // each failure is in its state
	return states
}

func (g *Guard) others() []gossip.Member {
	return slices.DeleteFunc(slices.Clone(g.gossip.View().Alive), func(m gossip.Member) bool { return m.ID == g.config.Endpoint.Node })
}

// catchUp learns what was revoked while this node was away.
func (g *Guard) catchUp(past []string) {
	nodes, alive := g.others(), g.gossip.View().Addresses()
	for _, address := range past {
		if !slices.Contains(alive, address) {
			nodes = append(nodes, gossip.Member{Address: address})
		}
	}
	ctx, cancel := context.WithTimeout(g.ctx, catchUpTime)
	defer cancel()
	g.tell(ctx, nodes[:min(len(nodes), fanOut)])
}

// spread tells the living nodes that may lack an entry. told has the size of the
// list that each was last given, so a grid in which nothing changes sends nothing.
func (g *Guard) spread(told map[string]int) {
	size := g.revoked.size()
	if size == 0 {
		return
	}
	_ = g.revoked.store() // learn has logged why it failed
	nodes, alive := g.others(), map[string]bool{}
	for _, m := range nodes {
		alive[m.ID] = true
	}
	maps.DeleteFunc(told, func(id string, _ int) bool { return !alive[id] })
	nodes = slices.DeleteFunc(nodes, func(m gossip.Member) bool { return told[m.ID] == size })
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	for i, state := range g.tell(g.ctx, nodes[:min(len(nodes), fanOut)]) {
		if state.Trouble == "" {
			told[nodes[i].ID] = size
		}
	}
}

// survey tells every living node now, and lists those that are gone too.
func (g *Guard) survey(ctx context.Context) []*messages.NodeKeys {
	select {
	case <-g.started:
	case <-ctx.Done():
		return nil
	}
	states := g.tell(ctx, g.others())
	for _, m := range g.gossip.View().Gone {
		states = append(states, &messages.NodeKeys{Name: m.Name, Gone: true})
	}
	return states
}
