package transport

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/messages"
)

// Props describes an actor of the grid. It runs on the goroutine that posts to
// it whenever it is idle, so it must never block. If it panics it is stopped,
// since its state is then in doubt, and those who watch it rebuild what it held.
func Props(produce func() actor.Actor) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return &guarded{actor: produce()} }, actor.WithMailbox(newMailbox))
}

// Poster lets an actor's timers and goroutines post to it. Unlike a send by
// PID, a late post never reaches a successor of the same name.
func Poster(ctx actor.Context) func(message any) {
	self := ctx.Self()
	process, _ := ctx.ActorSystem().ProcessRegistry.Get(self)
	return func(message any) { process.SendUserMessage(self, message) }
}

// mailbox differs from Proto.Actor's in three ways. It runs an idle actor on
// the sender's goroutine. It holds posts until Start, because a named actor is
// published before it is wired. And it keeps system messages in line with the
// others, so Terminated never overtakes what the dead actor sent.
type mailbox struct {
	invoker actor.MessageInvoker
	batcher messages.Batcher

	mu      sync.Mutex
	started bool
	queue   []letter

	taken []letter // belongs to drain
}

type letter struct {
	message any
	system  bool
}

func newMailbox() actor.Mailbox {
	m := &mailbox{}
	m.batcher.Drain = m.drain
	return m
}

func (m *mailbox) PostUserMessage(message any)   { m.post(letter{message, false}) }
func (m *mailbox) PostSystemMessage(message any) { m.post(letter{message, true}) }

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

func (m *mailbox) Start() {
	m.mu.Lock()
	m.started = true
	m.mu.Unlock()
	m.batcher.Now()
}

func (m *mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.queue)
}

func (m *mailbox) post(l letter) {
	m.mu.Lock()
	if _, first := l.message.(*actor.Started); first {
		m.queue = append([]letter{l}, m.queue...)
	} else {
		m.queue = append(m.queue, l)
	}
	started := m.started
	m.mu.Unlock()
	if started {
		m.batcher.Now()
	}
}

func (m *mailbox) drain(bool) bool {
	m.mu.Lock()
	m.taken, m.queue = m.queue, m.taken[:0]
	m.mu.Unlock()
	for i, l := range m.taken {
		m.taken[i] = letter{}
		if l.system {
			m.invoker.InvokeSystemMessage(l.message)
		} else {
			m.invoker.InvokeUserMessage(l.message)
		}
	}
	return true
}

// guarded stops an actor that panics. The panic must not pass through Proto.Actor, which
// would abandon a stop that is under way: the actor would keep its name, and its watchers never hear.
type guarded struct {
	actor  actor.Actor
	failed bool
}

func (g *guarded) Receive(ctx actor.Context) {
	defer func() {
		if reason := recover(); reason != nil {
			g.failed = true
			ctx.Logger().Error("an actor panicked and is stopped", "actor", ctx.Self().Id, "reason", fmt.Sprint(reason), "stack", string(debug.Stack()))
			ctx.Stop(ctx.Self())
		}
	}()
	if g.failed {
		if _, stopping := ctx.Message().(*actor.Stopping); !stopping {
			return
		}
	}
	g.actor.Receive(ctx)
}
