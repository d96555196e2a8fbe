package hosting

import (
	"cmp"
	"context"
	"time"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Procedure is how a procedure's messages travel.
type Procedure[A any] struct {
	Name     string
	Codec    *codec.Codec[A]
	Encoding messages.Encoding
	Outline  string
	Lifetime time.Duration
}

// Address is an actors.Address.
type Address struct{ Queue, Instance string }

// Envelope appends a message as it travels.
func Envelope[A any, Flags ~uint64](packed []byte, p *Procedure[A], from, to Address, argument A, flags []Flags, limit int64) ([]byte, error) {
	coder := p.Codec.Coder()
	defer coder.Release()
	payload, err := coder.Encode(argument)
	if err == nil {
		err = cmp.Or(messages.CheckName("queue", to.Queue), messages.CheckKey(to.Instance), messages.CheckPayload("a message", len(payload), limit))
	}
	if err != nil {
		return packed, err
	}
	head := messages.Head{
		Lifetime: p.Lifetime, Encoding: p.Encoding, Outline: p.Outline,
		Procedure: p.Name, Instance: to.Instance, FromQueue: from.Queue, FromInstance: from.Instance,
	}
	for _, flag := range flags {
		head.Flags |= uint64(flag)
	}
	return messages.AppendEnvelope(packed, &head, payload), nil
}

// Argument is that of a message, still encoded.
type Argument struct {
	Head    *messages.Head // nil in a message that a program has made itself
	Payload []byte
}

// Handler is what a listener does with a procedure's messages.
type Handler[Message any] struct {
	Procedure string // empty for a fallback
	Handle    func(context.Context, Message) error
}
