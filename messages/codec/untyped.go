package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/actorgrid/actorgrid/messages"
)

// Encoding says what the codec's payloads are, for a receiver that may not know T.
func (c *Codec[T]) Encoding() messages.Encoding { return encodingOf(reflect.TypeFor[T](), c.plan) }

func encodingOf(t reflect.Type, p *plan) messages.Encoding {
	switch {
	case t == reflect.TypeFor[[]byte]():
		return messages.Bytes
	case p.kind == kindProtobuf:
		return messages.Protobuf
	default:
		return messages.MessagePack
	}
}

var errOtherEncoding = errors.New("it was sent as another kind of type")

// DecodeAs is Decode for a payload whose sender's type nobody has compared with T. It also takes JSON.
func (c *Codec[T]) DecodeAs(encoding messages.Encoding, payload []byte) (value T, err error) {
	if encoding == messages.JSON {
		return new(JSON[T]).Decode(payload)
	}
	if err := c.plan.admit(c.Encoding(), encoding, payload); err != nil {
		return value, fmt.Errorf("decode %s: %w", reflect.TypeFor[T](), err)
	}
	return c.Decode(payload)
}

// admit refuses a payload of which a struct would take nothing, and so pass for zero.
func (p *plan) admit(ours, theirs messages.Encoding, payload []byte) error {
	if ours != theirs {
		return errOtherEncoding
	}
	for p.kind == kindPointer {
		p = p.parts[0].plan
	}
	if p.kind != kindStruct || len(p.parts) == 0 {
		return nil
	}
	fields, rest, err := msgp.ReadMapHeaderBytes(payload)
	if err != nil || fields == 0 {
		return nil // decoding says what is wrong with it
	}
	for ; fields > 0 && err == nil; fields-- {
		var name []byte
		name, rest, err = msgp.ReadStringZC(rest)
		for _, field := range p.parts {
			if field.name == string(name) {
				return nil
			}
		}
		if err == nil {
			rest, err = msgp.Skip(rest)
		}
	}
	return errors.New("it has none of the fields of the type that was sent")
}

var plans sync.Map // by type

func cachedPlan(t reflect.Type) (*plan, error) {
	if known, ok := plans.Load(t); ok {
		return known.(*plan), nil
	}
	p, err := planFor(t)
	if err == nil {
		plans.Store(t, p)
	}
	return p, err
}

// DecodeInto is DecodeAs for whatever target points to. A *any or a *map[string]any
// gets the shape of the payload's JSON, unless that is the type that was sent.
func DecodeInto(head *messages.Head, payload []byte, target any) error {
	pointer, encoding := reflect.ValueOf(target), head.Encoding
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot decode into a %T, which is not a pointer to something", target)
	}
	untyped := false
	switch target.(type) {
	case *any:
		untyped = head.Outline != `"any"`
	case *map[string]any:
		untyped = head.Outline != `{"":"any"}`
	case *json.RawMessage:
		untyped = true
	}
	if untyped {
		text, err := ToJSON(head, payload)
		if err != nil {
			return err
		}
		return json.Unmarshal(text, target)
	}
	if encoding == messages.JSON {
		decoder := json.NewDecoder(bytes.NewReader(payload))
		decoder.DisallowUnknownFields()
		return decoder.Decode(target)
	}

	value := pointer.Elem()
	p, err := cachedPlan(value.Type())
	if err != nil {
		return err
	}
	err = p.admit(encodingOf(value.Type(), p), encoding, payload)
	if err == nil && encoding == messages.Bytes {
		value.SetBytes(bytes.Clone(payload))
	} else if err == nil {
		value.SetZero()
		err = p.decodeWhole(bytes.Clone(payload), value, 0)
	}
	if err != nil {
		return fmt.Errorf("decode %s: %w", value.Type(), err)
	}
	return nil
}

// Outline is what ToJSON must know of T beyond its MessagePack, or empty. It is
// JSON: a key of outlined, or an object with the outlines of fields, and under "" that of elements.
func (c *Codec[T]) Outline() string {
	tree := c.plan.outline(nil)
	if tree == nil {
		return ""
	}
	text, _ := json.Marshal(tree) // it has only maps and strings
	return string(text)
}

// outlined are the types whose MessagePack says little. Their names here are part of the stored format.
var outlined = map[string]reflect.Type{
	"any": reflect.TypeFor[any](), "Time": reflect.TypeFor[time.Time](), "Int": reflect.TypeFor[big.Int](), "Addr": reflect.TypeFor[netip.Addr](),
	"text": reflect.TypeFor[marshaledText](),
}

// marshaledText stands for any type that travels as its own text.
type marshaledText struct{ text string }

func (m marshaledText) MarshalText() ([]byte, error) { return []byte(m.text), nil }

func (m *marshaledText) UnmarshalText(text []byte) error {
	m.text = string(text)
	return nil
}

// outline ends where a type contains itself.
func (p *plan) outline(outer []*plan) any {
	switch {
	case slices.Contains(outer, p):
		return nil
	case p.kind == kindAny:
		return "any"
	case p.kind == kindMarshaled+" as text":
		return "text"
	case p.kind == kindPointer:
		return p.parts[0].plan.outline(append(outer, p))
	case len(p.parts) == 0 && p.kind != kindStruct && outlined[p.name] != nil:
		if known, _ := cachedPlan(outlined[p.name]); known.kind == p.kind {
			return p.name
		}
	}
	tree := map[string]any{}
	for i, inner := range p.parts {
		switch below := inner.plan.outline(append(outer, p)); {
		case below == nil:
		case p.kind == kindStruct:
			tree[inner.name] = below
		case i == len(p.parts)-1: // not a map's keys
			tree[""] = below
		}
	}
	if len(tree) == 0 {
		return nil
	}
	return tree
}

// ToJSON shows a payload without its type. Bytes, protobuf and users' own binary marshalling are base64.
func ToJSON(head *messages.Head, payload []byte) ([]byte, error) {
	var text bytes.Buffer
	switch head.Encoding {
	case messages.JSON:
		err := json.Compact(&text, payload)
		return text.Bytes(), err
	case messages.MessagePack:
		var outline any
		if head.Outline != "" {
			_ = json.Unmarshal([]byte(head.Outline), &outline) // without one it shows less well
		}
		value, _, err := plain(payload, outline, 0)
		if err != nil {
			return nil, err
		}
		return new(JSON[any]).Encode(value)
	default:
		return json.Marshal(payload)
	}
}

// keyDepth is what a key counts for, since the text of one within another is copied for each.
const keyDepth = maxDepth / 16

// plain reads any MessagePack as values that JSON has, with maps' keys as text.
func plain(data []byte, outline any, depth int) (value any, rest []byte, err error) {
	if depth > maxDepth {
		return nil, nil, errTooDeep
	}
	if name, _ := outline.(string); outlined[name] != nil {
		p, _ := cachedPlan(outlined[name]) // every one of them can travel
		typed := reflect.New(outlined[name])
		if rest, err := p.decode(data, typed.Elem(), depth); err == nil {
			return typed.Interface(), rest, nil
		} // else it is nil, or another type of that name
	}
	inner, _ := outline.(map[string]any)
	var size uint32
	switch msgp.NextType(data) {
	case msgp.MapType:
		object := map[string]any{}
		for size, rest, err = msgp.ReadMapHeaderBytes(data); size > 0 && err == nil; size-- {
			var key any
			if key, rest, err = plain(rest, nil, depth+keyDepth); err == nil {
				name := fmt.Sprint(key)
				below, isField := inner[name]
				if !isField {
					below = inner[""]
				}
				object[name], rest, err = plain(rest, below, depth+1)
			}
		}
		return object, rest, err
	case msgp.ArrayType:
		list := []any{}
		for size, rest, err = msgp.ReadArrayHeaderBytes(data); size > 0 && err == nil; size-- {
			value, rest, err = plain(rest, inner[""], depth+1)
			list = append(list, value)
		}
		return list, rest, err
	}
	value, rest, err = msgp.ReadIntfBytes(data)
	// JSON has no such numbers, and to fail would make a dead letter of a message that is only being shown.
	if v := reflect.ValueOf(value); v.CanComplex() || (v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0))) {
		value = fmt.Sprint(value)
	}
	return value, rest, err
}
