package durable

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Check says why a client's claim to a durable session is refused at once.
func Check(open *messages.Open, config *Config) error {
	claim := open.Durable
	if err := cmp.Or(messages.CheckName("durable session", claim.Name), messages.CheckName("client", claim.Holder)); err != nil {
		return err
	}
	if claim.Access != messages.Durability_CREATE {
		return nil
	}
	if open.Policy.GetOrigin() != "" {
		return fmt.Errorf("%w: a fork cannot be durable", messages.ErrMalformed)
	}
	return session.Check(open, config.View(), config.Limits, config.Node)
}

// RelayProps describes the relay of a claim that has passed Check.
func RelayProps(config *Config, open *messages.Open, client *actor.PID) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &relay{config: config, open: open, client: client, holdings: config.Blobs.Holdings()}
	})
}

// relay stands for a durable session on its client's node, so that the client need
// not reach any other. It holds the client's blobs until the session has stored
// them. Whenever anything is amiss it stops, and the client tries again.
type relay struct {
	config   *Config
	open     *messages.Open
	client   *actor.PID
	peer     *actor.PID // the keeper, and then the session
	epoch    uint64
	answered bool // the client has heard from it
	holdings *blobs.Holdings
	updates  []*messages.Update // whose blobs it holds
	stop     context.CancelFunc
}

func (r *relay) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		r.start(ctx)
	case tick:
		if _, epoch, _ := r.config.Journal.Locate(messages.DurableSessions, r.open.Durable.Name); epoch != r.epoch {
			ctx.Stop(ctx.Self())
		}
	case *actor.Terminated, *messages.Resend:
		ctx.Stop(ctx.Self())
	case *actor.Stopping:
		r.stop()
		if !r.answered { // so the client does not watch it
			ctx.Request(r.client, &messages.Resend{})
		}
		r.holdings.ReleaseAll(time.Second) // for the next attempt
		ctx.Unwatch(r.client)
		if r.peer != nil {
			ctx.Unwatch(r.peer)
		}
	case messages.Message:
		if r.client.Equal(ctx.Sender()) {
			r.fromClient(ctx, m)
		} else if sender := ctx.Sender(); sender == nil || sender.Address == r.peer.GetAddress() {
			r.fromSession(ctx, m)
		}
	}
}

func (r *relay) start(ctx actor.Context) {
	var watching context.Context
	watching, r.stop = context.WithCancel(context.Background())
	var owner *messages.Host
	if _, r.epoch, owner = r.config.Journal.Locate(messages.DurableSessions, r.open.Durable.Name); owner == nil {
		ctx.Stop(ctx.Self())
		return
	}
	post := transport.Poster(ctx)
	go r.config.Journal.Watch(watching, time.Hour, func() { post(tick{}) })
	r.holdings.OnSpoiled = func(cause error) { post(&messages.Move{Cause: messages.ToError(cause)}) }
	if r.open.Durable.Access == messages.Durability_CREATE {
		r.holdings.Hold(r.open.Common)
	}
	r.peer = actor.NewPID(r.config.Network.Connect(owner.Node, owner.Address), ID)
	r.open.Durable.Source = r.config.Address
	ctx.Watch(r.client)
	ctx.Watch(r.peer)
	ctx.Request(r.peer, r.open)
}

func (r *relay) fromClient(ctx actor.Context, message messages.Message) {
	switch m := message.(type) {
	case *messages.Update:
		if blobs.Validate(m.Data) == nil && r.holdings.Hold(m.Data) != nil {
			r.updates = append(r.updates, m)
		}
	case *messages.Tasks, *messages.Received, *messages.Cancel, *messages.Fetch, *messages.Close:
	default:
		return
	}
	ctx.Request(r.peer, message)
}

func (r *relay) fromSession(ctx actor.Context, message messages.Message) {
	switch m := message.(type) {
	case *messages.Opened:
		ctx.Unwatch(r.peer)
		r.peer = ctx.Sender()
		ctx.Watch(r.peer)
	case *messages.Stored:
		r.holdings.Release(r.open.Common)
		for ; len(r.updates) > 0 && r.updates[0].Version <= m.Version; r.updates = r.updates[1:] {
			r.holdings.Release(r.updates[0].Data)
		}
	case *messages.Ended, *messages.Move:
		ctx.Stop(ctx.Self())
	}
	r.answered = true
	ctx.Request(r.client, message)
}
