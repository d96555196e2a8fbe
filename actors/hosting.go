package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// This file is how the grid's own packages use a definition. Programs need
// nothing in it but Definition.

// Definition is what a node can host, such as a *Service or a *PE.
type Definition interface {
	register(*Registry) error
}

// Codecs holds the codec of each of a service's types.
type Codecs[C, U, In, Out any] struct {
	Common *codec.Codec[C]
	Update *codec.Codec[U]
	Input  *codec.Codec[In]
	Output *codec.Codec[Out]
}

// Wire tells package client how the service's values travel.
func (s *Service[C, U, In, Out]) Wire() (*messages.Signature, Codecs[C, U, In, Out]) {
	c := s.codecs
	return &messages.Signature{
		Name: s.name, Common: c.Common.Shape(), Update: c.Update.Shape(), Input: c.Input.Shape(), Output: c.Output.Shape(),
	}, c
}

// Registry is a node's definitions with their types erased.
type Registry struct {
	Services map[string]*Hosted
	Elements map[uint32]*HostedPE // by the NameHash of their names
}

// NewRegistry checks that the definitions can be hosted together.
func NewRegistry(definitions ...Definition) (*Registry, error) {
	r := &Registry{Services: map[string]*Hosted{}, Elements: map[uint32]*HostedPE{}}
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

// Signatures lists the services by name.
func (r *Registry) Signatures() []*messages.Signature {
	var signatures []*messages.Signature
	for _, name := range slices.Sorted(maps.Keys(r.Services)) {
		signatures = append(signatures, r.Services[name].Signature)
	}
	return signatures
}

// Hosted is a service that works on payloads.
type Hosted struct {
	Signature *messages.Signature
	PerSlot   bool
	Enter     func(ctx context.Context, common []byte) (Entered, error)
}

// Entered is an Instance that works on payloads.
type Entered interface {
	Update(ctx context.Context, update []byte) error
	// Reset reports false if the instance has no way to rewind.
	Reset(ctx context.Context) (bool, error)
	Invoker() Invoker
	Close() error
}

// Invoker runs an instance's tasks on one goroutine.
type Invoker interface {
	// Invoke's result is valid until the next call.
	Invoke(ctx context.Context, input []byte) ([]byte, error)
	Release()
}

func (s *Service[C, U, In, Out]) register(r *Registry) error {
	if s.enter == nil {
		return fmt.Errorf("service %q is only declared: host what actors.Implement returns", s.name)
	}
	if r.Services[s.name] != nil {
		return fmt.Errorf("two services are named %q", s.name)
	}
	signature, _ := s.Wire()
	r.Services[s.name] = &Hosted{Signature: signature, PerSlot: s.perSlot, Enter: s.enterPayload}
	return nil
}

func (s *Service[C, U, In, Out]) enterPayload(ctx context.Context, payload []byte) (Entered, error) {
	common, err := s.codecs.Common.Decode(payload)
	if err != nil {
		return nil, err
	}
	instance, err := s.enter(ctx, common)
	if err != nil {
		return nil, err
	}
	if instance == nil {
		return nil, errors.New("it returned no instance")
	}
	// Enter may be declared to return an interface, which hid this type until now.
	if err := checkOptionalMethods(reflect.TypeOf(instance)); err != nil {
		return nil, err
	}
	return &entered[C, U, In, Out]{s.codecs, instance}, nil
}

type entered[C, U, In, Out any] struct {
	codecs   Codecs[C, U, In, Out]
	instance Instance[U, In, Out]
}

func (e *entered[C, U, In, Out]) Update(ctx context.Context, payload []byte) error {
	update, err := e.codecs.Update.Decode(payload)
	if err != nil {
		return err
	}
	return e.instance.Update(ctx, update)
}

func (e *entered[C, U, In, Out]) Reset(ctx context.Context) (bool, error) {
	if r, ok := e.instance.(resetter); ok {
		return true, r.Reset(ctx)
	}
	return false, nil
}

func (e *entered[C, U, In, Out]) Close() error {
	if c, ok := e.instance.(closer); ok {
		return c.Close()
	}
	return nil
}

func (e *entered[C, U, In, Out]) Invoker() Invoker {
	return &invoker[U, In, Out]{e.instance, e.codecs.Input.Coder(), e.codecs.Output.Coder()}
}

type invoker[U, In, Out any] struct {
	instance Instance[U, In, Out]
	input    *codec.Coder[In]
	output   *codec.Coder[Out]
}

func (i *invoker[U, In, Out]) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	in, err := i.input.Decode(payload)
	if err != nil {
		return nil, err
	}
	out, err := i.instance.Invoke(ctx, in)
	if err != nil {
		return nil, err
	}
	return i.output.Encode(out)
}

func (i *invoker[U, In, Out]) Release() {
	i.input.Release()
	i.output.Release()
}
