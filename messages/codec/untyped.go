package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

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

// DecodeInto is DecodeAs for whatever target points to. A *any gets the shape of the payload's JSON.
func DecodeInto(encoding messages.Encoding, payload []byte, target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot decode into a %T, which is not a pointer to something", target)
	}
	switch target.(type) {
	case *any, *map[string]any, *json.RawMessage:
		text, err := ToJSON(encoding, payload)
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
	known, ok := plans.Load(value.Type())
	if !ok {
		p, err := planFor(value.Type())
		if err != nil {
			return err
		}
		known, _ = plans.LoadOrStore(value.Type(), p)
	}
	p := known.(*plan)
	err := p.admit(encodingOf(value.Type(), p), encoding, payload)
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

// ToJSON shows a payload without its type. Bytes, protobuf and what has marshalling of its own are base64.
func ToJSON(encoding messages.Encoding, payload []byte) ([]byte, error) {
	var text bytes.Buffer
	switch encoding {
	case messages.JSON:
		err := json.Compact(&text, payload)
		return text.Bytes(), err
	case messages.MessagePack:
		value, _, err := plain(payload, 0)
		if err != nil {
			return nil, err
		}
		return new(JSON[any]).Encode(value)
	default:
		return json.Marshal(payload)
	}
}

// plain reads any MessagePack as values that JSON has, with maps' keys as text.
func plain(data []byte, depth int) (value any, rest []byte, err error) {
	if depth > maxDepth {
		return nil, nil, errTooDeep
	}
	var size uint32
	switch msgp.NextType(data) {
	case msgp.MapType:
		object := map[string]any{}
		for size, rest, err = msgp.ReadMapHeaderBytes(data); size > 0 && err == nil; size-- {
			var key any
			if key, rest, err = plain(rest, depth+1); err == nil {
				object[fmt.Sprint(key)], rest, err = plain(rest, depth+1)
			}
		}
		return object, rest, err
	case msgp.ArrayType:
		list := []any{}
		for size, rest, err = msgp.ReadArrayHeaderBytes(data); size > 0 && err == nil; size-- {
			value, rest, err = plain(rest, depth+1)
			list = append(list, value)
		}
		return list, rest, err
	default:
		return msgp.ReadIntfBytes(data)
	}
}
