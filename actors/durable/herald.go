package durable

import (
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/cespare/xxhash/v2"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// heraldPause lies between two attempts to post a notice.
const heraldPause = 500 * time.Millisecond

// announce posts the notice that the session has no open task left, when no client is attached to do so.
func (a *sessionActor) announce() {
	l := a.ledger
	tally := l.state.Tally
	if a.holder != nil || a.writing || l.tasks.Count() > 0 || l.results.Count() == 0 || tally.Submitted == a.announced {
		return
	}
	a.announced = tally.Submitted
	queue := messages.SessionQueues + l.open.Session + messages.ClientQueue
	notice := actors.Notice{Session: l.open.Session, Event: "completed", Submitted: tally.Submitted, Done: tally.Done, Failed: tally.Failed}
	envelope := wire.Notice(actors.Notices, queue, notice, actors.Response)
	// The shard's next owner announces it too, but as the same sender, so the queue takes that for a repeat.
	sender := xxhash.Sum64String(queue+strconv.FormatInt(tally.Submitted, 10)) | messages.Transient
	h := &herald{config: a.config, session: l.open.Session, part: &messages.Part{
		Shard: messages.QueueShard(queue), Sender: sender, Number: 1, Packed: messages.AppendDelivery(nil, messages.Post, 0, queue, envelope),
	}}
	a.ctx.Spawn(transport.Props(func() actor.Actor { return h }))
}

// herald sends one part to a session's queues until it is acknowledged.
type herald struct {
	config  *Config
	session string
	part    *messages.Part
	alarm   *transport.Alarm
}

func (h *herald) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		h.alarm = transport.NewAlarm(ctx)
		h.send(ctx)
	case transport.Ring:
		h.alarm.Rang()
		h.send(ctx)
	case *messages.Acks:
		if len(m.Acks) > 0 && !m.Acks[0].Refused {
			ctx.Stop(ctx.Self())
		}
	case *actor.Stopping:
		h.alarm.Stop()
	}
}

func (h *herald) send(ctx actor.Context) {
	if _, _, owner := h.config.Journal.Locate(messages.QueueShards, h.session); owner != nil {
		router := actor.NewPID(h.config.Network.Connect(owner.Node, owner.Address), messages.Elements)
		ctx.Request(router, &messages.Events{From: h.part.Sender, Parts: []*messages.Part{h.part}})
	}
	h.alarm.Set(time.Now().Add(heraldPause))
}
