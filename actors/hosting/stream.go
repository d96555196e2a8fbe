package hosting

import (
	"slices"
	"sync"

	"github.com/actorgrid/actorgrid/messages/codec"
)

// Stream is a stream's name and codec, with the key functions of the readers that this program links.
type Stream[E any] struct {
	Name  string
	Codec *codec.Codec[E]

	keyers sync.Map // from a reading to its Keyer[E]
}

// reading is one input of one PE type.
type reading struct {
	pe    string
	route uint32
}

// Keyer has one of its functions set, or neither for OnAny.
type Keyer[E any] struct {
	One  func(E) string
	Each func(E) []string
}

// AppendKeys adds an event's keys, each once.
func (k Keyer[E]) AppendKeys(keys []string, e E) []string {
	if k.One != nil {
		return append(keys, k.One(e))
	}
	start := len(keys)
	keys = append(keys, k.Each(e)...)
	slices.Sort(keys[start:])
	return keys[:start+len(slices.Compact(keys[start:]))]
}

// Link notes how one input of a PE type keys the events.
func (s *Stream[E]) Link(pe string, route uint32, k Keyer[E]) { s.keyers.Store(reading{pe, route}, k) }

// keyer has no function set for an input that this program does not link.
func (s *Stream[E]) keyer(pe string, route uint32) Keyer[E] {
	linked, _ := s.keyers.Load(reading{pe, route})
	k, _ := linked.(Keyer[E])
	return k
}

// Input is the stream as one that any reader can have. It lacks Keys.
func (s *Stream[E]) Input() Input {
	return Input{Stream: s.Name, ToJSON: ConverterOf(s.Codec).ToJSON, Address: s.address}
}
