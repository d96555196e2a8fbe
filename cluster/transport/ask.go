package transport

import (
	"context"
	"errors"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/messages"
)

// ErrUnanswered says that the actor that was asked, or the link to it, is gone.
var ErrUnanswered = errors.New("the connection broke")

// Ask sends a request from outside any actor, and waits for an M.
func Ask[M messages.Message](ctx context.Context, n *Network, to *actor.PID, request messages.Message) (answer M, err error) {
	answers, gone := make(chan M, 1), make(chan struct{})
	asker := n.System.Root.Spawn(Props(func() actor.Actor {
		return actor.ReceiveFunc(func(self actor.Context) {
			switch m := self.Message().(type) {
			case *actor.Started:
				self.Watch(to)
				self.Request(to, request)
			case M:
				if len(answers) == 0 {
					answers <- m
				}
			case *actor.Terminated:
				close(gone)
			case *actor.Stopping:
				self.Unwatch(to)
			}
		})
	}))
	defer n.System.Root.Stop(asker)
	select {
	case answer = <-answers:
		return answer, nil
	case <-gone:
		return answer, ErrUnanswered
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}
