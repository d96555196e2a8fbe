package node

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/durable"
	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/grid/internal/monitor"
	"github.com/actorgrid/actorgrid/messages"
)

// reception answers clients, and is the parent of their session actors and relays.
type reception struct {
	sessions *durable.Config
	monitor  *monitor.Monitor
}

func (r *reception) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.GetStatus:
		ctx.Request(ctx.Sender(), r.status())
	case *messages.Open:
		if err := r.open(ctx, m); err != nil {
			ctx.Request(ctx.Sender(), &messages.Ended{Error: messages.ToError(err)})
		}
	case *messages.Inspect:
		root, asker := ctx.ActorSystem().Root, ctx.Sender()
		go func() { root.Send(asker, r.monitor.Inspect(m)) }()
	case *messages.ListSessions:
		root, asker := ctx.ActorSystem().Root, ctx.Sender()
		go func() { root.Send(asker, r.sessions.Survey(m)) }()
	}
}

func (r *reception) open(ctx actor.Context, m *messages.Open) (err error) {
	if m.Durable != nil {
		if err = durable.Check(m, r.sessions); err == nil {
			ctx.Spawn(durable.RelayProps(r.sessions, m, ctx.Sender()))
		}
	} else if r.sessions.Draining.Load() && !m.Resident {
		ctx.Request(ctx.Sender(), &messages.Move{})
	} else if err = session.Check(m, r.sessions.View(), r.sessions.Limits, r.sessions.Node); err == nil {
		ctx.Spawn(session.Props(r.sessions.Config, m, ctx.Sender()))
	}
	return err
}

func (r *reception) status() *messages.Status {
	journal := r.sessions.Journal
	raft := journal.Status()
	table, _ := journal.Table()
	status := &messages.Status{
		Limits: r.sessions.Limits, Grid: journal.Grid(), Voters: uint32(len(raft.Voters)), Tolerates: uint32(raft.Tolerates()), Elements: elementStatus(table),
	}
	view, names, addresses := r.sessions.View(), map[string]bool{}, map[string]bool{}
	for _, m := range slices.Concat(view.Alive, view.Gone) {
		node := &messages.Status_Node{Name: m.Name, Address: m.Address, State: m.State, Slots: uint32(m.Slots), Labels: m.Labels}
		if node.Voter = slices.Contains(raft.Voters, m.Standing.GetStore()); m.Standing.GetStore() == raft.Leader {
			status.Leader = m.Name
		}
		for _, service := range m.Services {
			node.Services = append(node.Services, service.Name)
		}
		status.Nodes, names[m.Name], addresses[m.Address] = append(status.Nodes, node), true, true
	}
	for _, m := range table.Members { // gossip has not seen those that were gone before this node started
		if !names[m.Name] && !addresses[m.Address] && !slices.Contains(table.Removed, m.Store) {
			gone := &messages.Status_Node{Name: m.Name, Address: m.Address, State: gossip.Dead, Voter: slices.Contains(raft.Voters, m.Store)}
			status.Nodes, names[m.Name], addresses[m.Address] = append(status.Nodes, gone), true, true
		}
	}
	return status
}

func elementStatus(table *messages.Table) (elements []*messages.Status_Element) {
	for _, t := range table.Types {
		if !t.Defined() {
			continue
		}
		e := &messages.Status_Element{Name: t.Signature.Name, Volatile: t.Signature.Volatile, Lost: t.Lost, Shards: map[string]uint32{}}
		for _, shard := range t.Shards {
			owner := table.Host(shard.Owner)
			if owner != nil {
				e.Shards[owner.Name]++
			}
			if owner == nil || shard.Next != 0 {
				e.Moving++
			}
		}
		elements = append(elements, e)
	}
	return elements
}
