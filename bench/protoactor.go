package main

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Proto.Actor's remote at its best: no TLS, an actor for each key spawned beforehand, and its PID known to the sender.

func quietSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

type countingActor struct{ n atomic.Int64 }

func (c *countingActor) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(*wrapperspb.StringValue); ok {
		c.n.Add(1)
	}
}

func serveProtoActor(args []string) error {
	address, err := netip.ParseAddrPort(args[0])
	if err != nil {
		return err
	}
	system := quietSystem()
	var all []*countingActor
	for i := range fewKeys {
		c := &countingActor{}
		all = append(all, c)
		if _, err := system.Root.SpawnNamed(actor.PropsFromProducer(func() actor.Actor { return c }), keyName(i)); err != nil {
			return err
		}
	}
	if _, err := system.Root.SpawnNamed(actor.PropsFromFunc(func(ctx actor.Context) {
		if _, ok := ctx.Message().(*emptypb.Empty); ok {
			sum := int64(0)
			for _, c := range all {
				sum += c.n.Load()
			}
			ctx.Respond(wrapperspb.Int64(sum))
		}
	}), "sum"); err != nil {
		return err
	}
	remote.NewRemote(system, remote.Configure(address.Addr().String(), int(address.Port()))).Start()
	select {}
}

type protoActors struct {
	system *actor.ActorSystem
	hosts  []string
}

func (l *lab) protoActors() (*protoActors, error) {
	if l.remote != nil {
		return l.remote, nil
	}
	p := &protoActors{system: quietSystem()}
	for range 2 {
		address, err := l.startServer("protoactor")
		if err != nil {
			return nil, err
		}
		p.hosts = append(p.hosts, address)
	}
	link := remote.NewRemote(p.system, remote.Configure("127.0.0.1", 0))
	link.Start()
	l.remote, l.undo = p, append(l.undo, func() { link.Shutdown(false) })
	return p, nil
}

func (p *protoActors) sum() (total int64, err error) {
	for _, host := range p.hosts {
		answer, err := p.system.Root.RequestFuture(actor.NewPID(host, "sum"), &emptypb.Empty{}, time.Minute).Result()
		if err != nil {
			return 0, err
		}
		total += answer.(*wrapperspb.Int64Value).Value
	}
	return total, nil
}

func protoActorEvents(count, keys int) trial {
	return func(_ context.Context, l *lab) (float64, error) {
		p, err := l.protoActors()
		if err != nil {
			return 0, err
		}
		pids, events := make([]*actor.PID, keys), make([]*wrapperspb.StringValue, keys)
		for i := range pids {
			events[i] = wrapperspb.String(scattered(i, keys))
			pids[i] = actor.NewPID(p.hosts[i%2], events[i].Value)
		}
		before, err := p.sum()
		if err != nil {
			return 0, err
		}
		began := time.Now()
		for i := range count {
			p.system.Root.Send(pids[i%keys], events[i%keys])
		}
		for time.Since(began) < time.Minute {
			if sum, err := p.sum(); err != nil || sum == before+int64(count) {
				return perSecond(count, began), err
			}
		}
		return 0, errors.New("events are missing")
	}
}

func bytesPerActor(context.Context, *lab) (float64, error) {
	system := quietSystem()
	props := actor.PropsFromProducer(func() actor.Actor { return &countingActor{} })
	before := liveHeap()
	for i := range manyKeys {
		if _, err := system.Root.SpawnNamed(props, keyName(i)); err != nil {
			return 0, err
		}
	}
	defer runtime.KeepAlive(system)
	return float64(liveHeap()-before) / manyKeys, nil
}
