package actors

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// This file is how the grid's own packages use a definition. Programs need
// nothing in it but Definition.

// Definition is what a node can host, such as a *Service or a *PE.
type Definition interface {
	register(*hosting.Registry) error
}

// Wire tells package client how the service's values travel.
func (s *Service[C, U, In, Out]) Wire() (*messages.Signature, hosting.Codecs[C, U, In, Out]) {
	c := s.codecs
	return &messages.Signature{
		Name: s.name, Version: s.version, Common: c.Common.Shape(), Update: c.Update.Shape(), Input: c.Input.Shape(), Output: c.Output.Shape(),
	}, c
}

// NewRegistry checks that the definitions can be hosted together.
func NewRegistry(definitions ...Definition) (*hosting.Registry, error) {
	r := &hosting.Registry{Services: map[string]*hosting.Service{}, Elements: map[uint32]*hosting.PE{}}
	for _, definition := range definitions {
		if definition == nil || reflect.ValueOf(definition).IsNil() {
			return nil, errors.New("a definition is nil")
		}
		if err := definition.register(r); err != nil {
			return nil, err
		}
	}
	if len(r.Elements) > 0 {
		return r, registerPublicStreams(r)
	}
	return r, nil
}

// Wire tells package client how the events travel.
func (s *Stream[E]) Wire() *hosting.Stream[E] { return &s.wire }

// Envelope appends a message as it travels.
func (p *Procedure[A]) Envelope(packed []byte, from, to Address, argument A, flags []Flags, limit int64) ([]byte, error) {
	coder := p.codec.Coder()
	defer coder.Release()
	payload, err := coder.Encode(argument)
	if err == nil {
		err = cmp.Or(messages.CheckName("queue", to.Queue), messages.CheckKey(to.Instance), messages.CheckPayload("a message", len(payload), limit))
	}
	if err != nil {
		return packed, err
	}
	head := messages.Head{
		Lifetime: p.lifetime, Encoding: p.encoding, Outline: p.outline,
		Procedure: p.name, Instance: to.Instance, FromQueue: from.Queue, FromInstance: from.Instance,
	}
	for _, flag := range flags {
		head.Flags |= uint64(flag)
	}
	return messages.AppendEnvelope(packed, &head, payload), nil
}

// Received makes the Message of an envelope. It keeps head, which must not change.
func Received(queue string, head *messages.Head, argument []byte) Message {
	return Message{
		Procedure: head.Procedure, From: Address{head.FromQueue, head.FromInstance}, To: Address{queue, head.Instance},
		Flags: Flags(head.Flags), Attempts: 1, head: head, argument: argument,
	}
}

// Wire gives a handler's procedure, which is empty for a fallback, and its function.
func (h Handler) Wire() (procedure string, handle func(context.Context, Message) error) {
	return h.procedure, h.handle
}

// Wire tells package client how the values travel.
func (c *call[In, Out]) Wire() *hosting.CallWire[In, Out] { return &c.wire }
