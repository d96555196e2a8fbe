package session

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Props describes the actor of a session that has passed Check.
func Props(config *Config, open *messages.Open, client *actor.PID) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &sessionActor{config: config, open: open, client: client, crew: NewCrew(config, open)}
	})
}

type sessionActor struct {
	config *Config
	open   *messages.Open
	client *actor.PID
	crew   *Crew
	alarm  *transport.Alarm
	ended  bool
}

type spoiled struct{ cause error }

var errAborted = messages.Errorf(messages.ErrClosed, "the session has been cancelled from outside its program")

func (a *sessionActor) Receive(ctx actor.Context) {
	if _, stopping := ctx.Message().(*actor.Stopping); stopping {
		a.stop(ctx)
		return
	}
	if a.ended {
		return
	}
	now := time.Now()
	var err error
	switch m := ctx.Message().(type) {
	case *actor.Started:
		a.start(ctx)
	case transport.Ring:
		a.alarm.Rang()
	case spoiled:
		a.move(ctx, m.cause)
	case Inquiry:
		m.Answer <- a.describe()
		if m.Abort == a.open.Session {
			err = errAborted
		}
	case *actor.Terminated:
		if m.Who.Address == a.client.Address {
			a.ended = true
			ctx.Stop(ctx.Self())
		} else {
			a.crew.Receive(ctx, now)
		}
	case messages.Message:
		if ctx.Sender().Equal(a.client) {
			err = a.fromClient(ctx, m)
		} else {
			a.crew.Receive(ctx, now)
		}
	default:
		return
	}
	leaves := a.config.Draining.Load() && !a.open.Resident
	if leaves && !a.crew.WindDown() && err == nil && !a.ended {
		_, _ = a.crew.Act(ctx, now, func(m messages.Message) { ctx.Request(a.client, m) }) // its last results
		a.move(ctx, nil)
	}
	if err == nil && !a.ended {
		var wake time.Time
		wake, err = a.crew.Act(ctx, now, func(m messages.Message) { ctx.Request(a.client, m) })
		a.alarm.Set(wake)
	}
	if err != nil {
		a.end(ctx, err)
	}
}

func (a *sessionActor) start(ctx actor.Context) {
	a.alarm = transport.NewAlarm(ctx)
	a.config.Directory.Add(ctx)
	post := transport.Poster(ctx)
	a.crew.Holdings.OnSpoiled = func(cause error) { post(spoiled{cause}) }
	a.crew.Holdings.Hold(a.open.Common)
	ctx.Watch(a.client)
	ctx.Request(a.client, a.config.Greeting(a.open))
}

func (a *sessionActor) fromClient(ctx actor.Context, message messages.Message) error {
	switch m := message.(type) {
	case *messages.Tasks:
		return a.crew.Submit(m.Spans)
	case *messages.Update:
		if err := blobs.Validate(m.Data); err != nil {
			return err
		}
		a.crew.Holdings.Hold(m.Data)
		return a.crew.Update(m)
	case *messages.Received:
		a.crew.Received(m.Bytes)
	case *messages.Cancel:
		a.crew.Cancel(m.Ranges)
	case *messages.Close:
		a.end(ctx, nil)
	}
	return nil
}

func (a *sessionActor) describe() *messages.Sessions_Session {
	entry := a.config.Entry(a.open)
	a.crew.Describe(entry)
	entry.Attached, entry.Winding = true, a.config.Draining.Load() && !a.open.Resident
	return entry
}

// move has the client rebuild the session elsewhere: since the node drains, or for a cause.
func (a *sessionActor) move(ctx actor.Context, cause error) {
	a.ended = true
	ctx.Request(a.client, &messages.Move{Cause: messages.ToError(cause)})
	ctx.Stop(ctx.Self())
}

// end closes the session for good; err is nil if the client asked for it.
func (a *sessionActor) end(ctx actor.Context, err error) {
	a.ended = true
	a.crew.Close(ctx)
	ctx.Request(a.client, &messages.Ended{Error: messages.ToError(err)})
	ctx.Stop(ctx.Self())
}

func (a *sessionActor) stop(ctx actor.Context) {
	a.alarm.Stop()
	a.config.Directory.Logbook.End(a.describe(), time.Now())
	a.config.Directory.Remove(ctx)
	a.crew.Leave(ctx)
	ctx.Unwatch(a.client)
}
