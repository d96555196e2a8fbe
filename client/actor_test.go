package client

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/messages"
)

// fromSession is an actor's context that has only a message from its peer.
type fromSession struct {
	actor.Context
	message any
}

func (f fromSession) Message() any     { return f.message }
func (fromSession) Sender() *actor.PID { return actor.NewPID("link", "session") }
func (fromSession) Unwatch(*actor.PID) {}

func TestASessionThatDisksTurnAwayEndsUnlessItsWorkIsStored(t *testing.T) {
	for name, c := range map[string]struct {
		stored uint64
		want   error
	}{
		"nothing is stored":   {0, ErrLimit},
		"an update is stored": {1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				owner := &Client{dialer: &dialer{}} // which never gets its turn to dial
				d := owner.newDelegate(&messages.Open{Durable: &messages.Durability{Name: "job"}})
				defer d.cancel(nil)
				d.post, d.durable.sender = func(any) {}, &sender{}
				d.durable.unconfirmed = []messages.Message{&messages.Update{Version: 1}, &messages.Update{Version: 2}}
				a := &clientActor{delegate: d, stopUploads: func() {}}
				turnAway := func() {
					a.peer = fromSession{}.Sender()
					a.Receive(fromSession{message: &messages.Move{Cause: messages.ToError(ErrLimit)}})
				}

				if turnAway(); d.ctx.Err() != nil {
					t.Fatalf("the first refusal has ended it: %v", context.Cause(d.ctx))
				}
				time.Sleep(patience + time.Second)
				a.Receive(fromSession{message: &messages.Stored{Messages: c.stored, Tally: &messages.Tally{}}})
				if turnAway(); !errors.Is(context.Cause(d.ctx), c.want) {
					t.Errorf("it has ended with %v, want %v", context.Cause(d.ctx), c.want)
				}
			})
		})
	}
}
