package actors

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// handler runs an input or a method. Its reply is valid until it runs again.
type handler[S any] func(state *S, ctx *Context, payload []byte) (reply []byte, err error)

type input[S any] struct {
	hosting.Input
	signature  *messages.ElementSignature_Input
	newHandler func() handler[S]
}

type method[S any] struct {
	hosting.Method
	signature  *messages.Signature
	newHandler func() handler[S]
}

type query[S any] struct {
	signature *messages.Signature
	scan      func(argument []byte, all iter.Seq2[string, *S]) ([]byte, error)
}

func newInput[S, E any](s *Stream[E], k hosting.Keyer[E], handle func(*S, *Context, E) error) Input[S] {
	wire := hosting.Of(s)
	if handle == nil {
		refuse("stream", wire.Name, errors.New("a handler is nil"))
	}
	hosted := wire.Input()
	hosted.Keys = func(payload []byte) ([]string, error) {
		e, err := wire.Codec.Decode(payload)
		if err != nil {
			return nil, err
		}
		return k.AppendKeys(nil, e), nil
	}
	newHandler := func() handler[S] {
		events := wire.Codec.Coder()
		return func(state *S, ctx *Context, payload []byte) ([]byte, error) {
			e, err := events.Decode(payload)
			if err != nil {
				return nil, err
			}
			return nil, handle(state, ctx, e)
		}
	}
	return Input[S]{stream: wire.Name, attach: func(pe string, route uint32) input[S] {
		s.mu.Lock()
		defer s.mu.Unlock()
		wire.Link(pe, route, k)
		signature := &messages.ElementSignature_Input{
			Stream: wire.Name, Route: route, Keyless: k.One == nil && k.Each == nil, Shape: wire.Codec.Shape(), Class: s.class,
		}
		return input[S]{hosted, signature, newHandler}
	}}
}

// call is what a Method and a Query have in common.
type call[In, Out any] struct {
	hidden[hosting.CallWire[In, Out]]
	hostable // listing a method or a query for a node is the same as listing its PE type
}

func newCall[In, Out any](pe hostable, peName, kind, name string) (c call[In, Out]) {
	input, output := codecOf[In](kind, name, "input"), codecOf[Out](kind, name, "result")
	signature := &messages.Signature{Name: name, Input: input.Shape(), Output: output.Shape()}
	c.hostable, *hosting.Of(&c) = pe, hosting.CallWire[In, Out]{PE: peName, Signature: signature, Input: input, Output: output}
	return c
}

func (pe *PE[S]) register(r *hosting.Registry) error {
	signature := &messages.ElementSignature{Name: pe.name, Volatile: pe.volatile, Class: pe.class, TtlNanos: int64(pe.ttl)}
	hosted := &hosting.PE{Signature: signature, TTL: pe.ttl, Inputs: map[uint32]hosting.Input{}, Methods: map[string]hosting.Method{}, Definition: pe}
	var routes []uint32
	for _, in := range pe.inputs {
		signature.Inputs = append(signature.Inputs, in.signature)
		hosted.Inputs[in.signature.Route] = in.Input
		routes = append(routes, in.signature.Route)
	}
	for _, m := range pe.methods {
		signature.Methods, hosted.Methods[m.signature.Name] = append(signature.Methods, m.signature), m.Method
		routes = append(routes, messages.MethodRoute(m.signature.Name))
	}
	for _, q := range pe.queries {
		signature.Queries = append(signature.Queries, q.signature)
		routes = append(routes, messages.NameHash("query "+q.signature.Name))
	}
	slices.Sort(routes)
	if len(slices.Compact(slices.Clone(routes))) != len(routes) {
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
	hosted.NewBehavior = func() hosting.Behavior { return newBehavior(pe, prototype) }
	return r.AddPE(hosted)
}

func newFeed(in hosting.Input, shape *messages.Shape) *hosting.PE {
	return &hosting.PE{Inputs: map[uint32]hosting.Input{0: in}, Signature: &messages.ElementSignature{
		Name: messages.FeedName(in.Stream), Volatile: true, Feed: true,
		Inputs: []*messages.ElementSignature_Input{{Stream: in.Stream, Shape: shape}},
	}}
}
