package gridtest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/element"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/messages"
)

// Element is one PE without a grid. Its handlers run as they do on a node,
// with rollback, timers and TTL, but on the test's goroutine and by a fake clock.
type Element[S any] struct {
	t         testing.TB
	solo      *element.Solo
	signature *messages.ElementSignature
}

// NewElement starts the clock at the beginning of 2030, UTC. The PE is made by its first event.
func NewElement[S any](t testing.TB, pe *actors.PE[S], key string) *Element[S] {
	t.Helper()
	registry, err := hosting.NewRegistry(pe)
	if err != nil {
		t.Fatalf("gridtest: %v", err)
	}
	solo := element.NewSolo(t.Context(), registry, pe.Name(), key, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	return &Element[S]{t, solo, registry.Elements[messages.NameHash(pe.Name())].Signature}
}

// State is the PE's state, or nil if there is no PE.
func (e *Element[S]) State() *S {
	state, _ := e.solo.State().(*S)
	return state
}

// Now is the fake clock's time.
func (e *Element[S]) Now() time.Time { return e.solo.Now }

// Advance moves the clock, running each tick on the way. It returns the error of a timer that fails.
func (e *Element[S]) Advance(d time.Duration) error { return e.solo.Advance(d) }

// Send hands the PE an event, whatever its key, and returns its handler's error.
func Send[S, E any](e *Element[S], stream *actors.Stream[E], event E) error {
	payload, err := hosting.Of(stream).Codec.Coder().Encode(event)
	if err != nil {
		return err
	}
	read := false
	for _, in := range e.signature.Inputs {
		if in.Stream == stream.Name() {
			_, failure := e.solo.Deliver(messages.Event, in.Route, payload)
			read, err = true, errors.Join(err, failure)
		}
	}
	if !read {
		return fmt.Errorf("PE type %q does not read stream %q", e.signature.Name, stream.Name())
	}
	return err
}

// Ask calls a method on the PE.
func Ask[S, In, Out any](e *Element[S], m *actors.Method[In, Out], in In) (out Out, err error) {
	wire := hosting.Of(m)
	payload, err := wire.Input.Coder().Encode(in)
	if err == nil {
		payload, err = e.solo.Deliver(messages.Ask, messages.MethodRoute(wire.Signature.Name), append(messages.AppendField(nil, ""), payload...))
	}
	if err != nil {
		return out, err
	}
	return wire.Output.Decode(payload)
}

// Emitted returns what the PE has emitted to a stream since the last call.
func Emitted[S, E any](e *Element[S], stream *actors.Stream[E]) (events []E) {
	e.t.Helper()
	for _, payload := range e.solo.Emitted[stream.Name()] {
		event, err := hosting.Of(stream).Codec.Decode(payload)
		if err != nil {
			e.t.Fatalf("gridtest: %v", err)
		}
		events = append(events, event)
	}
	delete(e.solo.Emitted, stream.Name())
	return events
}

// Posted returns the messages that the PE has posted since the last call.
func (e *Element[S]) Posted() (posted []actors.Message) {
	for _, d := range e.solo.Posted {
		envelope, _ := messages.OpenEnvelope(d.Payload)
		var m actors.Message
		wire.Receive(&m, string(d.Key), new(envelope.Head()), envelope.Argument)
		posted = append(posted, m)
	}
	e.solo.Posted = nil
	return posted
}
