package node

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/transport"
)

// supervise spawns a node's standing actors, and returns what stops them and waits.
func supervise(root *actor.RootContext, standing map[string]*actor.Props) (stop func()) {
	s := &supervisor{standing: standing, stopped: make(chan struct{})}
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
		delete(s.standing, m.Who.Id)
		if len(s.standing) == 0 {
			close(s.stopped)
		}
	}
}

func (s *supervisor) spawn(ctx actor.Context, id string) {
	// The name is free: Terminated comes after its last holder is unregistered.
	pid, _ := ctx.ActorSystem().Root.SpawnNamed(s.standing[id], id)
	ctx.Watch(pid)
}
