package actors

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// This file is how the grid's own packages use a PE type. Programs need nothing in it.

// HostedPE is a PE type that works on payloads.
type HostedPE struct {
	Signature *messages.ElementSignature
	TTL       time.Duration
	Timers    []time.Duration
	Inputs    map[uint32]HostedInput // by route
	Methods   map[string]HostedMethod
	// NewBehavior is nil for the feed of a public stream, which runs no code of a user's.
	NewBehavior func() Behavior

	definition Definition // to tell one that is listed twice from two of one name
}

// HostedInput is an input that works on payloads.
type HostedInput struct {
	Stream string
	Keys   func(payload []byte) ([]string, error)
	ToJSON func(payload []byte) ([]byte, error)
	// Address does a conversion of events.
	Address func(table *messages.Table, request *messages.Read, limit int64) []byte
}

// HostedMethod converts a method's values.
type HostedMethod struct{ Input, Result Converter }

// handler runs an input or a method. Its reply is valid until it runs again.
type handler[S any] func(state *S, ctx *Context, payload []byte) (reply []byte, err error)

type input[S any] struct {
	HostedInput
	signature  *messages.ElementSignature_Input
	newHandler func() handler[S]
}

type method[S any] struct {
	HostedMethod
	signature  *messages.Signature
	newHandler func() handler[S]
}

type query[S any] struct {
	signature *messages.Signature
	scan      func(argument []byte, all iter.Seq2[string, *S]) ([]byte, error)
}

func newInput[S, E any](s *Stream[E], k keyer[E], handle func(*S, *Context, E) error) Input[S] {
	if handle == nil {
		refuse("stream", s.name, errors.New("a handler is nil"))
	}
	hosted := s.hosted()
	hosted.Keys = func(payload []byte) ([]string, error) {
		e, err := s.codec.Decode(payload)
		if err != nil {
			return nil, err
		}
		return k.appendKeys(nil, e), nil
	}
	newHandler := func() handler[S] {
		events := s.codec.Coder()
		return func(state *S, ctx *Context, payload []byte) ([]byte, error) {
			e, err := events.Decode(payload)
			if err != nil {
				return nil, err
			}
			return nil, handle(state, ctx, e)
		}
	}
	return Input[S]{stream: s.name, attach: func(pe string, route uint32) input[S] {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keyers[reading{pe, route}] = k
		signature := &messages.ElementSignature_Input{Stream: s.name, Route: route, Keyless: k.one == nil && k.each == nil, Shape: s.codec.Shape(), Class: s.class}
		return input[S]{hosted, signature, newHandler}
	}}
}

// CallWire is how the values of a method or a query travel.
type CallWire[In, Out any] struct {
	PE        string
	Signature *messages.Signature
	Input     *codec.Codec[In]
	Output    *codec.Codec[Out]
	Merge     func(In, Out, Out) Out
}

// call is what a Method and a Query have in common.
type call[In, Out any] struct {
	wire CallWire[In, Out]
	pe   Definition
}

func newCall[In, Out any](pe Definition, peName, kind, name string) call[In, Out] {
	input, output := codecOf[In](kind, name, "input"), codecOf[Out](kind, name, "result")
	signature := &messages.Signature{Name: name, Input: input.Shape(), Output: output.Shape()}
	return call[In, Out]{CallWire[In, Out]{PE: peName, Signature: signature, Input: input, Output: output}, pe}
}

// Wire tells package client how the values travel.
func (c *call[In, Out]) Wire() *CallWire[In, Out] { return &c.wire }

// Listing a method or a query for a node is the same as listing its PE type.
func (c *call[In, Out]) register(r *Registry) error { return c.pe.register(r) }

func (pe *PE[S]) register(r *Registry) error {
	signature := &messages.ElementSignature{Name: pe.name, Volatile: pe.volatile, Class: pe.class, TtlNanos: int64(pe.ttl)}
	hosted := &HostedPE{Signature: signature, TTL: pe.ttl, Inputs: map[uint32]HostedInput{}, Methods: map[string]HostedMethod{}, definition: pe}
	var routes []uint32
	for _, in := range pe.inputs {
		signature.Inputs = append(signature.Inputs, in.signature)
		hosted.Inputs[in.signature.Route] = in.HostedInput
		routes = append(routes, in.signature.Route)
	}
	for _, m := range pe.methods {
		signature.Methods, hosted.Methods[m.signature.Name] = append(signature.Methods, m.signature), m.HostedMethod
		routes = append(routes, messages.MethodRoute(m.signature.Name))
	}
	for _, q := range pe.queries {
		signature.Queries = append(signature.Queries, q.signature)
		routes = append(routes, messages.NameHash("query "+q.signature.Name))
	}
	if slices.Sort(routes); len(slices.Compact(slices.Clone(routes))) != len(routes) {
		return fmt.Errorf("PE type %q has two methods or two queries of one name", pe.name)
	}
	for _, t := range pe.timers {
		hosted.Timers = append(hosted.Timers, t.period)
	}

	states := pe.codec.Coder()
	prototype, err := states.Encode(pe.prototype)
	if err != nil {
		return fmt.Errorf("the prototype of PE type %q: %w", pe.name, err)
	}
	prototype = states.Keep(prototype)
	hosted.NewBehavior = func() Behavior { return newBehavior(pe, prototype) }
	return r.addElement(hosted)
}

func newFeed(in HostedInput, shape *messages.Shape) *HostedPE {
	return &HostedPE{Inputs: map[uint32]HostedInput{0: in}, Signature: &messages.ElementSignature{
		Name: messages.FeedName(in.Stream), Volatile: true, Feed: true,
		Inputs: []*messages.ElementSignature_Input{{Stream: in.Stream, Shape: shape}},
	}}
}

func (r *Registry) addElement(hosted *HostedPE) error {
	id := messages.NameHash(hosted.Signature.Name)
	if other := r.Elements[id]; other != nil && other.definition != hosted.definition {
		return fmt.Errorf("PE types %q and %q cannot be told apart: rename one", other.Signature.Name, hosted.Signature.Name)
	}
	r.Elements[id] = hosted
	return nil
}

// ElementSignatures lists the PE types in a fixed order.
func (r *Registry) ElementSignatures() []*messages.ElementSignature {
	var signatures []*messages.ElementSignature
	for _, id := range slices.Sorted(maps.Keys(r.Elements)) {
		signatures = append(signatures, r.Elements[id].Signature)
	}
	return signatures
}
