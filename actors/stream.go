package actors

import (
	"cmp"
	"reflect"
	"sync"

	"github.com/actorgrid/actorgrid/actors/hosting"
)

// Stream is a named stream of events of type E. Clients and PEs emit to it, and PEs read it.
type Stream[E any] struct {
	hidden[hosting.Stream[E]]
	hostable

	mu    sync.Mutex
	feed  *hosting.PE // if it is public
	class string
}

// NewStream defines a stream.
func NewStream[E any](name string) *Stream[E] {
	s := &Stream[E]{}
	s.hostable, hosting.Of(s).Name, hosting.Of(s).Codec = s.register, name, codecOf[E]("stream", name, "event")
	return s
}

// Name is what the stream is known by in the grid.
func (s *Stream[E]) Name() string { return hosting.Of(s).Name }

// Emit sends an event from a PE. It leaves only if the handler succeeds, once
// the PE's state is committed. An event that cannot be sent, because nothing
// reads the stream or it is past a limit, fails the handler.
func (s *Stream[E]) Emit(ctx *Context, e E) {
	if ctx.failure == nil {
		ctx.failure = hosting.Route(ctx.outlet, hosting.Of(s), e)
	}
}

// Class names the Java class that S4's clients know the events by, and returns
// the stream. Call it before a PE type reads the stream.
func (s *Stream[E]) Class(name string) *Stream[E] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.class = name
	if s.feed != nil {
		s.feed.Signature.Inputs[0].Class = name
	}
	return s
}

func (s *Stream[E]) className() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.class, reflect.TypeFor[E]().Name())
}

// Public lets clients subscribe to the stream, and returns it.
func (s *Stream[E]) Public() *Stream[E] {
	feed := newFeed(hosting.Of(s).Input(), hosting.Of(s).Codec.Shape())
	s.mu.Lock()
	s.feed, feed.Signature.Inputs[0].Class = feed, s.class
	s.mu.Unlock()
	hosting.Publish(feed)
	return s
}

// A stream need not be listed for a node, except a public one on a node without PEs.
func (s *Stream[E]) register(r *hosting.Registry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feed == nil {
		return nil
	}
	return r.AddPE(s.feed)
}
