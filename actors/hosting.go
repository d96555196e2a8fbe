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
		Name: s.name, Version: s.version, Common: c.Common.Shape(), Update: c.Update.Shape(), Input: c.Input.Shape(), Output: c.Output.Shape(),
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
	Enter     func(ctx context.Context, common []byte, format messages.Format) (Entered, error)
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
