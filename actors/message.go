package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Flags change how a message is delivered, and let a Wait pick it.
type Flags uint64

const (
	// Priority overtakes the messages that wait without it.
	Priority Flags = 1 << iota
	// SyncOnly is handled only inside Wait, never by Serve.
	SyncOnly
	// Live goes to those who listen now, and is never stored.
	Live
	// Request, on a session's queue to its instances, also goes to each that starts listening later.
	Request
	// Response marks the Notice that a session has no open task left.
	Response
	// Failure marks the Notice that a task has timed out, or the session has failed.
	Failure
	// Session marks any other Notice.
	Session
	// User is the first of the applications' own flags: User, User<<1 and so on.
	User
)

// Address is a queue, and within its listener an instance. That may be empty.
type Address struct {
	Queue    string `json:"queue"`
	Instance string `json:"instance,omitempty"`
}

// Message is a procedure call that has been posted. Handlers get it beside its argument.
type Message struct {
	ID        string // the same at each delivery
	Procedure string
	From, To  Address
	Flags     Flags
	Attempts  int // 1, plus each listener that has died with it

	hidden[hosting.Argument]
}

// Decode reads the argument into what target points to.
func (m Message) Decode(target any) error {
	argument := hosting.In(m.hidden)
	return codec.DecodeInto(cmp.Or(argument.Head, &noHead), argument.Payload, target)
}

// JSON shows the argument without its type. Bytes, protobuf and users' own binary marshalling are base64.
func (m Message) JSON() ([]byte, error) {
	argument := hosting.In(m.hidden)
	return codec.ToJSON(cmp.Or(argument.Head, &noHead), argument.Payload)
}

// noHead is that of a Message that a program has made itself.
var noHead messages.Head

// Procedure is a named call with an argument of type A.
type Procedure[A any] struct {
	hidden[hosting.Procedure[A]]
}

// NewProcedure defines a procedure. Only its posters and its listeners need it; nodes do not.
func NewProcedure[A any](name string) *Procedure[A] {
	p, c := &Procedure[A]{}, codecOf[A]("procedure", name, "argument")
	*hosting.Of(p) = hosting.Procedure[A]{Name: name, Codec: c, Encoding: c.Encoding(), Outline: c.Outline()}
	return p
}

// Name is what handlers are found by.
func (p *Procedure[A]) Name() string { return hosting.Of(p).Name }

// Expiring returns the procedure with messages that are deleted if they have waited that long.
func (p *Procedure[A]) Expiring(lifetime time.Duration) *Procedure[A] {
	if lifetime <= 0 {
		refuse("procedure", p.Name(), fmt.Errorf("its lifetime is %v and must be positive", lifetime))
	}
	expiring := *p
	hosting.Of(&expiring).Lifetime = lifetime
	return &expiring
}

// Handler is what a listener does with the messages of one procedure, or with all that have no other.
type Handler struct {
	hidden[hosting.Handler[Message]]
}

func handlerOf(procedure string, handle func(context.Context, Message) error) (h Handler) {
	*hosting.Of(&h) = hosting.Handler[Message]{Procedure: procedure, Handle: handle}
	return h
}

// Handle makes a handler. A message for which it fails goes to the dead letters.
func (p *Procedure[A]) Handle(handle func(context.Context, Message, A) error) Handler {
	if handle == nil {
		refuse("procedure", p.Name(), errors.New("its handler is nil"))
	}
	return handlerOf(p.Name(), func(ctx context.Context, m Message) error {
		encoded := hosting.In(m.hidden)
		argument, err := hosting.Of(p).Codec.DecodeAs(encoded.Head.Encoding, encoded.Payload)
		if err != nil {
			return fmt.Errorf("the argument of %q: %w", p.Name(), err)
		}
		return handle(ctx, m, argument)
	})
}

// Fallback makes the handler of the messages that have no other.
func Fallback(handle func(context.Context, Message) error) Handler {
	if handle == nil {
		panic(errors.New("actors: a fallback is nil"))
	}
	return handlerOf("", handle)
}

// Post sends a message from a PE. It leaves only if the handler succeeds, once the
// PE's state is committed. Its From has no queue, and as its instance the PE's type and key, joined by "/".
func (p *Procedure[A]) Post(ctx *Context, to Address, argument A, flags ...Flags) {
	if ctx.failure != nil {
		return
	}
	o, from := ctx.outlet, hosting.Address{Instance: ctx.pe + "/" + ctx.key}
	if o.Envelope, ctx.failure = hosting.Envelope(o.Envelope[:0], hosting.Of(p), from, hosting.Address(to), argument, flags, o.Limit); ctx.failure == nil {
		o.Deliver(messages.QueueShard(to.Queue), messages.Post, 0, to.Queue, o.Envelope)
	}
}

// Notice is news of a session. Those are posted to its queue to its client, with the flag Response, Failure or Session.
type Notice struct {
	Session string
	// Event is "opened", "moved", "completed", "timed out", "failed" or "closed".
	Event                   string
	Submitted, Done, Failed int64
	Error                   string
}

// Notices is their procedure. One that has no handler is dropped, and counts only for a Wait whose filter has its flag.
var Notices = NewProcedure[Notice]("actorgrid:notice")
