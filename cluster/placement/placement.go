// Package placement decides which host owns which shard. It is a pure function
// from the current table and the living hosts to the next table, and moves as
// few shards as balance allows.
package placement

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/messages"
)

// Next returns the table that should follow, or nil if nothing needs to change.
// Stores are the data folders that the journal still counts, alive or not.
func Next(current *messages.Table, living []*messages.Presence, stores []string) *messages.Table {
	living = slices.SortedFunc(slices.Values(living), func(a, b *messages.Presence) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.Host.Id, b.Host.Id))
	})
	next := proto.CloneOf(current)
	next.Hosts = nil
	for _, p := range living {
		next.Hosts = append(next.Hosts, p.Host)
	}
	next.Members = members(next.Members, living, stores)
	for _, signature := range standing(living) {
		define(next, signature)
	}
	alive, away := map[uint64]bool{}, map[string]bool{}
	for _, store := range stores {
		away[store] = true
	}
	for _, p := range living {
		alive[p.Host.Id] = true
		delete(away, p.Store)
	}
	for _, t := range next.Types {
		hosts := updateStores(t, living, away)
		settleVolatility(t, current.Type(t.Signature.Name), living)
		addHomes(t, hosts)
		followNodes(t, current, hosts)
		place(t, hosts, alive)
	}
	if proto.Equal(current, next) {
		return nil
	}
	next.Version++
	return next
}

func define(table *messages.Table, signature *messages.ElementSignature) {
	if t := table.Type(signature.Name); t != nil {
		t.Signature = signature
		return
	}
	t := &messages.ElementType{Signature: signature, Shards: []*messages.Shard{{}}}
	for !signature.Feed && len(t.Shards) < messages.KeyShards {
		t.Shards = append(t.Shards, &messages.Shard{})
	}
	if table.Index()[t.ID()] == nil { // else its name's hash is taken, and clients hear that it is on no node
		table.Types = append(table.Types, t)
	}
}

// updateStores notes who defines a type, and returns the hosts that can own its shards. Those that drain do so only if no other can.
func updateStores(t *messages.ElementType, living []*messages.Presence, away map[string]bool) (hosts []*messages.Host) {
	t.Stores = slices.DeleteFunc(t.Stores, func(store string) bool { return !away[store] })
	var draining []*messages.Host
	for _, p := range living {
		at := slices.IndexFunc(p.Types, func(s *messages.ElementSignature) bool { return s.Name == t.Signature.Name })
		if at < 0 {
			continue
		}
		switch t.Stores = append(t.Stores, p.Store); {
		case !covers(p.Types[at], t.Signature):
		case p.Draining:
			draining = append(draining, p.Host)
		default:
			hosts = append(hosts, p.Host)
		}
	}
	if slices.Sort(t.Stores); len(hosts) == 0 {
		return draining
	}
	return hosts
}

// settleVolatility keeps a durable type durable, whatever a node says, or one
// wrongly built node would delete its state. A volatile type becomes durable,
// and starts empty, once the last node that defines it as volatile is gone.
func settleVolatility(t, was *messages.ElementType, living []*messages.Presence) {
	if was == nil || was.Signature.Volatile == t.Signature.Volatile {
		return
	}
	if !was.Signature.Volatile || slices.ContainsFunc(living, func(p *messages.Presence) bool {
		return slices.ContainsFunc(p.Types, func(s *messages.ElementSignature) bool { return s.Name == t.Signature.Name && s.Volatile })
	}) {
		t.Signature = proto.CloneOf(t.Signature)
		t.Signature.Volatile = was.Signature.Volatile
		return
	}
	for _, s := range t.Shards {
		seize(t, s, 0)
	}
}

// addHomes gives each node a shard for its keyless PE.
func addHomes(t *messages.ElementType, hosts []*messages.Host) {
	if !slices.ContainsFunc(t.Signature.Inputs, (*messages.ElementSignature_Input).GetKeyless) {
		return
	}
	housed := map[string]bool{}
	for _, s := range t.Shards {
		housed[s.Home] = true
	}
	for _, h := range hosts {
		if !housed[h.Name] {
			t.Shards, housed[h.Name] = append(t.Shards, &messages.Shard{Home: h.Name}), true
		}
	}
}

// followNodes keeps a native shard in its epoch when its node's element worker, which it does not use, has a new life.
func followNodes(t *messages.ElementType, current *messages.Table, hosts []*messages.Host) {
	if !t.Signature.Native {
		return
	}
	byNode, successors := map[string]uint64{}, map[uint64]uint64{}
	for _, h := range slices.Backward(hosts) {
		byNode[h.Node] = h.Id
	}
	for _, was := range current.Hosts {
		successors[was.Id] = byNode[was.Node]
	}
	for _, s := range t.Shards {
		s.Owner = cmp.Or(successors[s.Owner], s.Owner)
	}
}

func place(t *messages.ElementType, hosts []*messages.Host, alive map[uint64]bool) {
	// Each host's shards of keys, counting those on their way to it.
	load, byName := map[uint64][]*messages.Shard{}, map[string]uint64{}
	for _, h := range slices.Backward(hosts) {
		load[h.Id], byName[h.Name] = nil, h.Id
	}
	var orphans []*messages.Shard
	for _, s := range t.Shards {
		if _, eligible := load[s.Next]; !eligible {
			s.Next = 0
		}
		destination := cmp.Or(s.Next, s.Owner)
		_, eligible := load[destination]
		switch home, housed := byName[s.Home]; {
		case housed:
			move(t, s, home, alive)
		case !eligible || !alive[s.Owner]:
			orphans = append(orphans, s)
		case s.Home == "":
			load[destination] = append(load[destination], s)
		}
	}
	if len(hosts) == 0 {
		for _, s := range orphans {
			seize(t, s, 0)
		}
		return
	}

	// Ties start at a host of the type's own, so that types with one shard spread out.
	first := int(t.ID()) % len(hosts)
	hosts = slices.Concat(hosts[first:], hosts[:first])
	byLoad := func(a, b *messages.Host) int { return cmp.Compare(len(load[a.Id]), len(load[b.Id])) }
	for _, s := range orphans {
		lightest := slices.MinFunc(hosts, byLoad).Id
		if move(t, s, lightest, alive); s.Home == "" {
			load[lightest] = append(load[lightest], s)
		}
	}
	for {
		from, to := slices.MaxFunc(hosts, byLoad).Id, slices.MinFunc(hosts, byLoad).Id
		last := len(load[from]) - 1
		if last <= len(load[to]) {
			return
		}
		move(t, load[from][last], to, alive)
		load[to], load[from] = append(load[to], load[from][last]), load[from][:last]
	}
}

// move asks a living owner to hand a shard over, and takes it from any other.
func move(t *messages.ElementType, s *messages.Shard, to uint64, alive map[uint64]bool) {
	switch {
	case s.Owner == to:
		s.Next = 0
	case alive[s.Owner]:
		s.Next = to
	default:
		seize(t, s, to)
	}
}

func seize(t *messages.ElementType, s *messages.Shard, to uint64) {
	if s.Owner == to {
		return
	}
	if s.Owner != 0 && t.Signature.Volatile {
		t.Lost++
	}
	s.Owner, s.Next, s.Seized = to, 0, s.Epoch > 0
	s.Epoch++
}

// HandOver is what the journal does to a shard when its owner is done with it.
// If the move has been called off meanwhile, the owner gets it anew.
func HandOver(s *messages.Shard) {
	s.Owner, s.Next, s.Seized = cmp.Or(s.Next, s.Owner), 0, false
	s.Epoch++
}
