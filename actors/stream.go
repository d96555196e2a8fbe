package actors

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Stream is a named stream of events of type E. Clients and PEs emit to it, and PEs read it.
type Stream[E any] struct {
	name  string
	codec *codec.Codec[E]

	mu sync.Mutex
	// keyers has the key functions of the readers that this program links.
	keyers map[reading]keyer[E]
	feed   *HostedPE // if it is public
	class  string
}

// reading is one input of one PE type.
type reading struct {
	pe    string
	route uint32
}

// keyer has one of its functions set, or neither for OnAny.
type keyer[E any] struct {
	one  func(E) string
	each func(E) []string
}

// appendKeys adds an event's keys, each once.
func (k keyer[E]) appendKeys(keys []string, e E) []string {
	if k.one != nil {
		return append(keys, k.one(e))
	}
	start := len(keys)
	keys = append(keys, k.each(e)...)
	slices.Sort(keys[start:])
	return keys[:start+len(slices.Compact(keys[start:]))]
}

// NewStream defines a stream.
func NewStream[E any](name string) *Stream[E] {
	return &Stream[E]{name: name, codec: codecOf[E]("stream", name, "event"), keyers: map[reading]keyer[E]{}}
}

// Name is what the stream is known by in the grid.
func (s *Stream[E]) Name() string { return s.name }

// Emit sends an event from a PE. It leaves only if the handler succeeds, once
// the PE's state is committed. An event that cannot be sent, because nothing
// reads the stream or it is past a limit, fails the handler.
func (s *Stream[E]) Emit(ctx *Context, e E) {
	if ctx.failure == nil {
		ctx.failure = Route(ctx.outlet, s, e)
	}
}

// Class names the Java class that S4's clients know the events by, and returns
// the stream. Call it before a PE type reads the stream.
func (s *Stream[E]) Class(name string) *Stream[E] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.class = name; s.feed != nil {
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
	feed := newFeed(s.hosted(), s.codec.Shape())
	s.mu.Lock()
	s.feed, feed.Signature.Inputs[0].Class = feed, s.class
	s.mu.Unlock()
	publicStreams.Store(s.name, feed)
	return s
}

// publicStreams has the feeds of this program's public streams, by name. A
// node hosts them beside its PEs, since it cannot see what handlers will emit to.
var publicStreams sync.Map

func registerPublicStreams(r *Registry) (err error) {
	publicStreams.Range(func(_, value any) bool {
		if feed := value.(*HostedPE); r.Elements[messages.NameHash(feed.Signature.Name)] == nil {
			err = r.addElement(feed)
		}
		return err == nil
	})
	return err
}

// A stream need not be listed for a node, except a public one on a node without PEs.
func (s *Stream[E]) register(r *Registry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feed == nil {
		return nil
	}
	return r.addElement(s.feed)
}

// Wire tells package client how the stream's events travel.
func (s *Stream[E]) Wire() *codec.Codec[E] { return s.codec }

func (s *Stream[E]) hosted() HostedInput {
	return HostedInput{Stream: s.name, ToJSON: converterOf(s.codec).ToJSON, Address: s.address}
}
