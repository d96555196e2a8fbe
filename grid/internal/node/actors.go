package node

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// startActors spawns a node's standing actors, and returns what stops them and waits.
func startActors(sessions *session.Config, pool slots.Config) (stop func()) {
	root := sessions.Network.System.Root
	s := &supervisor{
		standing: map[string]*actor.Props{
			messages.Reception: transport.Props(func() actor.Actor { return &reception{sessions} }),
			slots.ID:           slots.Props(pool),
		},
		stopped: make(chan struct{}),
	}
	pid := root.Spawn(transport.Props(func() actor.Actor { return s }))
	return func() {
		root.Send(pid, stopAll{})
		<-s.stopped
	}
}

// supervisor replaces a standing actor that has failed. It does not restart it
// in place, because its peers learn only from its death that its state is gone.
type supervisor struct {
	standing map[string]*actor.Props // by ID
	stopping bool
	stopped  chan struct{}
}

type stopAll struct{}

func (s *supervisor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		for id := range s.standing {
			s.spawn(ctx, id)
		}
	case stopAll:
		s.stopping = true
		for id := range s.standing {
			ctx.Stop(ctx.ActorSystem().NewLocalPID(id))
		}
	case *actor.Terminated:
		if !s.stopping {
			s.spawn(ctx, m.Who.Id)
			return
		}
		if delete(s.standing, m.Who.Id); len(s.standing) == 0 {
			close(s.stopped)
		}
	}
}

func (s *supervisor) spawn(ctx actor.Context, id string) {
	// The name is free: Terminated comes after its last holder is unregistered.
	pid, _ := ctx.ActorSystem().Root.SpawnNamed(s.standing[id], id)
	ctx.Watch(pid)
}

// reception answers clients, and is the parent of their session actors.
type reception struct {
	sessions *session.Config
}

func (r *reception) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.GetStatus:
		ctx.Request(ctx.Sender(), r.status())
	case *messages.Open:
		if err := session.Check(m, r.sessions.View(), r.sessions.Limits); err != nil {
			ctx.Request(ctx.Sender(), &messages.Ended{Error: messages.ToError(err)})
			return
		}
		ctx.Spawn(session.Props(r.sessions, m, ctx.Sender()))
	}
}

func (r *reception) status() *messages.Status {
	status := &messages.Status{Limits: r.sessions.Limits}
	view := r.sessions.View()
	for _, m := range slices.Concat(view.Alive, view.Gone) {
		node := &messages.Status_Node{Name: m.Name, Address: m.Address, State: m.State, Slots: uint32(m.Slots)}
		for _, service := range m.Services {
			node.Services = append(node.Services, service.Name)
		}
		status.Nodes = append(status.Nodes, node)
	}
	return status
}
