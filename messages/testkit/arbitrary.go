package testkit

import (
	"math"
	"math/rand/v2"
	"runtime/metrics"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Allocated is about how many bytes the process allocates while f runs.
func Allocated(f func()) int {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	f()
	metrics.Read(sample)
	return int(sample[0].Value.Uint64() - before)
}

// Frugal fails a parser that takes memory out of all proportion to its input. Its test must not be parallel.
func Frugal(t testing.TB, input []byte, parse func()) {
	t.Helper()
	if allocated := Allocated(parse); allocated > 32<<20+4096*len(input) {
		t.Errorf("%d bytes of input have taken %d of memory", len(input), allocated)
	}
}

// Garbler makes messages that fit the schema, but not the rules.
type Garbler struct {
	*rand.Rand
	// Texts and Numbers are values that mean something to the receiver.
	Texts   []string
	Numbers []uint64
}

// Pick chooses one.
func Pick[T any](g Garbler, choices ...T) T { return choices[g.IntN(len(choices))] }

// Garble changes one field in so many, in the message and in those within it.
func (g Garbler) Garble(message proto.Message, oneIn int) {
	m := message.ProtoReflect()
	for i := range m.Descriptor().Fields().Len() {
		switch field, changes := m.Descriptor().Fields().Get(i), g.IntN(oneIn) == 0; {
		case field.IsMap():
		case changes && m.Has(field) && g.IntN(3) == 0:
			m.Clear(field)
		case field.IsList():
			g.garbleList(field, m.Mutable(field).List(), changes, oneIn)
		case field.Message() != nil && (changes || m.Has(field)):
			g.Garble(m.Mutable(field).Message().Interface(), oneIn)
		case changes:
			m.Set(field, g.scalar(field.Kind()))
		}
	}
}

func (g Garbler) garbleList(field protoreflect.FieldDescriptor, list protoreflect.List, grows bool, oneIn int) {
	switch {
	case grows && field.Message() == nil:
		list.Append(g.scalar(field.Kind()))
	case grows:
		g.Garble(list.AppendMutable().Message().Interface(), 1+g.IntN(2))
	}
	for i := 0; i < list.Len() && field.Message() != nil; i++ {
		g.Garble(list.Get(i).Message().Interface(), oneIn)
	}
}

func (g Garbler) scalar(kind protoreflect.Kind) protoreflect.Value {
	number := Pick(g, 0, 1, 2, 3, g.Uint64N(12), 1<<31, 1<<62, math.MaxInt64, 1<<63, math.MaxUint64, Pick(g, g.Numbers...))
	switch kind {
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(g.IntN(2) == 0)
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(g.IntN(11) - 1))
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(Pick(g, g.Texts...))
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes([]byte(Pick(g, g.Texts...)))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(number))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOfUint32(uint32(number))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(int64(number))
	default:
		return protoreflect.ValueOfUint64(number)
	}
}
