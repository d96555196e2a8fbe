package gossip

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/cluster/transport"
)

const (
	// RejoinInterval is how often absent nodes are redialled.
	RejoinInterval = 500 * time.Millisecond
	// rejoinFanOut bounds each node's dials, however many nodes are gone.
	rejoinFanOut = 3
	// joinWait is how long a starting node waits for join addresses that do not answer.
	joinWait = 2 * time.Second
)

// Join contacts the join addresses, and goes on doing so in the background, so
// that nodes can start in any order and a healed partition merges by itself.
// It fails only for what waiting cannot cure: another grid's key, or a name in use.
func (g *Gossip) Join(ctx context.Context) error {
	wait, cancel := context.WithTimeout(ctx, joinWait)
	defer cancel()
	answered, err := g.meet(wait, g.config.Join)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !answered && errors.Is(err, transport.ErrRefused):
		return fmt.Errorf("cannot join: %w", err)
	case !answered && err != nil:
		g.config.Log.Warn("no node to join yet; will keep trying", "error", err)
	}
	if err := g.checkName(ctx); err != nil {
		return err
	}

	ctx, g.stop = context.WithCancel(context.WithoutCancel(ctx))
	g.running.Go(func() { g.rejoin(ctx) })
	g.running.Go(func() { g.announce(ctx) })
	return nil
}

// meet exchanges state with those nodes behind the addresses that are not
// known to be alive, and reports whether any other node answered.
func (g *Gossip) meet(ctx context.Context, addresses []string) (answered bool, failures error) {
	var (
		mu      sync.Mutex
		dialing sync.WaitGroup
	)
	for _, address := range addresses {
		dialing.Go(func() {
			met, err := g.meetHost(ctx, address)
			mu.Lock()
			defer mu.Unlock()
			answered, failures = answered || met, errors.Join(failures, err)
		})
	}
	dialing.Wait()
	return answered, failures
}

// meetHost resolves address anew, since a name may stand for several nodes, or for others than before.
func (g *Gossip) meetHost(ctx context.Context, address string) (met bool, failures error) {
	host, port, _ := net.SplitHostPort(address)
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return false, err
	}
	for _, ip := range ips {
		target := net.JoinHostPort(ip, port)
		if known := g.View().Addresses(); slices.Contains(known, target) {
			continue
		}
		// memberlist flattens errors and cannot be cancelled, so knock first.
		id, err := g.identify(ctx, target)
		if err == nil && !slices.ContainsFunc(g.View().Alive, func(m Member) bool { return m.ID == id }) {
			_, err = g.list.Join([]string{target})
		}
		met = met || (err == nil && id != g.config.Endpoint.Node)
		failures = errors.Join(failures, err)
	}
	return met, failures
}

func (g *Gossip) identify(ctx context.Context, address string) (id string, err error) {
	conn, err := g.config.Endpoint.Dial(ctx, address, transport.Actors)
	if err != nil {
		return "", err
	}
	return conn.Peer.Node, conn.Close()
}

// checkName refuses the name of a node that still answers. One that has just crashed does not.
func (g *Gossip) checkName(ctx context.Context) error {
	for _, m := range g.View().Alive {
		if m.Name != g.config.Name || m.ID == g.config.Endpoint.Node {
			continue
		}
		if id, err := g.identify(ctx, m.Address); err == nil && id == m.ID {
			return fmt.Errorf("the node at %s is already named %q: choose another --name", m.Address, m.Name)
		}
	}
	return nil
}

func (g *Gossip) rejoin(ctx context.Context) {
	ticker := time.NewTicker(RejoinInterval)
	defer ticker.Stop()
	for alone := true; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		absent := slices.Concat(g.config.Join, g.config.Past, g.roster.strangers())
		for _, m := range g.View().Gone {
			absent = append(absent, m.Address)
		}
		alive := g.View().Addresses()
		// A node that was found by a stray packet knows only the members that happened to be in it.
		if others := slices.DeleteFunc(slices.Clone(alive), func(address string) bool { return address == g.config.Address }); len(others) == 0 {
			alone = true
		} else if alone {
			_, err := g.list.Join(others[:1])
			alone = err != nil
		}
		slices.Sort(alive)
		absent = slices.DeleteFunc(absent, func(address string) bool {
			_, present := slices.BinarySearch(alive, address)
			return present
		})
		slices.Sort(absent)
		absent = slices.Compact(absent)
		rand.Shuffle(len(absent), func(i, j int) { absent[i], absent[j] = absent[j], absent[i] })
		if _, err := g.meet(ctx, absent[:min(len(absent), rejoinFanOut)]); err != nil {
			g.config.Log.Debug("nodes are still absent", "error", err)
		}
	}
}

// announce logs who comes and goes, and reports deaths.
func (g *Gossip) announce(ctx context.Context) {
	known := map[string]Member{}
	for {
		alive := map[string]Member{}
		for _, m := range g.View().Alive {
			alive[m.ID] = m
			if _, ok := known[m.ID]; !ok && m.ID != g.config.Endpoint.Node {
				g.config.Log.Info("node joined", "name", m.Name, "address", m.Address)
			}
		}
		for id, m := range known {
			if _, ok := alive[id]; !ok && id != g.config.Endpoint.Node {
				g.config.Log.Info("node is gone", "name", m.Name, "address", m.Address)
				g.config.OnDeath(m)
			}
		}
		known = alive
		select {
		case <-ctx.Done():
			return
		case <-g.roster.changed:
		}
	}
}
