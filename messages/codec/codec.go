// Package codec turns users' values into payloads and back, so that a value
// arrives equal to what was sent. A []byte travels as it is, a proto.Message as
// protobuf, anything else as MessagePack with field names.
//
// A type is examined once, when its Codec is made; one that cannot make the
// round trip is refused then. The package knows nothing of tasks or sessions.
package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"runtime"
	"sync"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// adoptSize is where a decoded []byte starts to share the payload's memory.
	// Smaller ones are copied, or keeping one would keep its whole batch alive.
	adoptSize = 64 << 10
	// keepSize is the largest buffer that an idle Coder holds on to.
	keepSize = 1 << 20
)

// Codec encodes and decodes values of type T. It is safe for concurrent use.
type Codec[T any] struct {
	plan   *plan
	coders sync.Pool
}

// For makes the codec of T, or says which part of T cannot travel.
func For[T any]() (*Codec[T], error) {
	root, err := planFor(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return newCodec[T](root), nil
}

// Stable returns a slower codec of the same format, which writes a map's entries in an order that only their keys decide.
func (c *Codec[T]) Stable() *Codec[T] {
	root, _ := planner{map[reflect.Type]*plan{}, true}.plan(reflect.TypeFor[T]()) // For has accepted the type
	return newCodec[T](root)
}

func newCodec[T any](root *plan) *Codec[T] {
	c := &Codec[T]{plan: root}
	c.coders.New = func() any {
		coder := &Coder[T]{codec: c}
		coder.value = reflect.ValueOf(&coder.cell).Elem()
		coder.raw, _ = any(&coder.cell).(*[]byte)
		return coder
	}
	return c
}

// Shape describes T, for comparing it with another program's idea of it.
func (c *Codec[T]) Shape() *messages.Shape {
	shape := describe(c.plan)
	if reflect.TypeFor[T]() == reflect.TypeFor[[]byte]() {
		shape.Types[0].Kind = "[]byte itself"
	}
	return shape
}

// Decode is Coder.Decode for a single value.
func (c *Codec[T]) Decode(payload []byte) (T, error) {
	coder := c.Coder()
	defer coder.Release()
	return coder.Decode(payload)
}

// Coder lends a Coder; give it back with Release.
func (c *Codec[T]) Coder() *Coder[T] { return c.coders.Get().(*Coder[T]) }

// Coder does a Codec's work on one goroutine, without an allocation per value.
type Coder[T any] struct {
	codec  *Codec[T]
	cell   T
	value  reflect.Value // of cell
	raw    *[]byte       // cell, if T is []byte
	buffer []byte
}

// Release ends the use of the coder and of what it encoded.
func (c *Coder[T]) Release() {
	if cap(c.buffer) > keepSize {
		c.buffer = nil
	}
	c.codec.coders.Put(c)
}

// Encode returns the payload of v. It is valid until v changes or the coder is used again.
func (c *Coder[T]) Encode(v T) (payload []byte, err error) {
	if c.raw != nil {
		c.cell = v
		payload = *c.raw
		c.take()
		return payload, nil
	}
	payload, err = c.Append(c.buffer[:0], v)
	if err == nil {
		c.buffer = payload
	}
	return payload, err
}

// Append adds the payload of v to a buffer of the caller's.
func (c *Coder[T]) Append(buffer []byte, v T) (_ []byte, err error) {
	c.cell = v
	switch {
	case c.raw != nil:
		buffer = append(buffer, *c.raw...)
	case c.codec.plan.kind == kindProtobuf:
		buffer, err = appendProtobuf(buffer, c.value)
	default:
		buffer, err = c.codec.plan.encode(buffer, c.value, 0)
	}
	c.take()
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", c.value.Type(), err)
	}
	return buffer, nil
}

// Keep makes what Encode has just returned the caller's own, sharing nothing with the value or the coder.
func (c *Coder[T]) Keep(payload []byte) []byte {
	if len(payload) <= keepSize {
		return bytes.Clone(payload)
	}
	if c.raw == nil {
		c.buffer = nil
		return payload
	}
	// The time goes into faulting in fresh pages, which processors can do side by side.
	kept := make([]byte, len(payload))
	share := max(len(payload)/runtime.GOMAXPROCS(0)+1, keepSize)
	var copying sync.WaitGroup
	for start := 0; start < len(payload); start += share {
		copying.Go(func() { copy(kept[start:], payload[start:min(start+share, len(payload))]) })
	}
	copying.Wait()
	return kept
}

// Decode returns the value of a payload. The value may share the payload's
// memory, so the caller must not use the payload again.
func (c *Coder[T]) Decode(payload []byte) (T, error) {
	c.take() // a marshaller that panicked has left its value behind
	return c.decode(payload, 0)
}

// DecodeOver is Decode, but a struct keeps those fields of base that are skipped or that the payload lacks.
func (c *Coder[T]) DecodeOver(payload []byte, base T) (T, error) {
	if c.codec.plan.kind != kindStruct {
		return c.Decode(payload)
	}
	c.cell = base
	return c.decode(payload, overwriting)
}

func (c *Coder[T]) decode(payload []byte, depth int) (T, error) {
	var err error
	if c.raw == nil {
		err = c.codec.plan.decodeWhole(payload, c.value, depth)
	} else if len(payload) > 0 {
		*c.raw = own(payload)
	}
	v := c.take()
	if err != nil {
		var zero T
		return zero, fmt.Errorf("decode %s: %w", c.value.Type(), err)
	}
	return v, nil
}

func (p *plan) decodeWhole(payload []byte, v reflect.Value, depth int) error {
	if p.kind == kindProtobuf {
		return readProtobuf(payload, v)
	}
	rest, err := p.decode(payload, v, depth)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes follow the value", len(rest))
	}
	return err
}

// take empties the cell: decoding expects zeros, and a pooled coder must keep nothing alive.
func (c *Coder[T]) take() T {
	var zero T
	v := c.cell
	c.cell = zero
	return v
}

func own(data []byte) []byte {
	if len(data) >= adoptSize {
		return data[:len(data):len(data)]
	}
	owned := make([]byte, len(data))
	copy(owned, data)
	return owned
}
