package codec

import (
	"encoding"
	"encoding/gob"
	"reflect"

	"github.com/tinylib/msgp/msgp"
	"google.golang.org/protobuf/proto"
)

type (
	binaryMarshaled interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
	gobMarshaled interface {
		gob.GobEncoder
		gob.GobDecoder
	}
	textMarshaled interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
)

// asMarshaled uses t's own marshalling if it has any. Text comes last because
// it can lose detail, such as the precision of a big.Float.
func (p *plan) asMarshaled(t reflect.Type) bool {
	return marshaled(p, t, "binary", binaryMarshaled.MarshalBinary, binaryMarshaled.UnmarshalBinary) ||
		marshaled(p, t, "gob", gobMarshaled.GobEncode, gobMarshaled.GobDecode) ||
		marshaled(p, t, "text", textMarshaled.MarshalText, textMarshaled.UnmarshalText)
}

func marshaled[M any](p *plan, t reflect.Type, form string, marshal func(M) ([]byte, error), unmarshal func(M, []byte) error) bool {
	if !hasOwn(t, reflect.TypeFor[M]()) {
		return false
	}
	p.kind, p.parts = kindMarshaled+" as "+form, nil
	p.encode = func(buffer []byte, v reflect.Value, _ int) ([]byte, error) {
		data, err := marshal(v.Addr().Interface().(M))
		return msgp.AppendBytes(buffer, data), err
	}
	p.decode = func(data []byte, v reflect.Value, _ int) ([]byte, error) {
		content, rest, err := msgp.ReadBytesZC(data)
		if err != nil {
			return nil, err
		}
		return rest, unmarshal(v.Addr().Interface().(M), content)
	}
	return true
}

// hasOwn reports whether *t has the methods, and not from an embedded field:
// those of an embedded time.Time would drop the fields beside it.
func hasOwn(t, methods reflect.Type) bool {
	if !reflect.PointerTo(t).Implements(methods) {
		return false
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(methods) || reflect.PointerTo(f.Type).Implements(methods)) {
				return false
			}
		}
	}
	return true
}

func isProtobuf(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && hasOwn(t.Elem(), reflect.TypeFor[proto.Message]())
}

func (p *plan) asProtobuf(t reflect.Type) {
	p.kind = kindProtobuf
	p.name = string(reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect().Descriptor().FullName())
	p.encode = func(buffer []byte, v reflect.Value, _ int) ([]byte, error) {
		data, err := appendProtobuf(nil, v)
		return msgp.AppendBytes(buffer, data), err
	}
	p.decode = func(data []byte, v reflect.Value, _ int) ([]byte, error) {
		content, rest, err := msgp.ReadBytesZC(data)
		if err != nil {
			return nil, err
		}
		return rest, readProtobuf(content, v)
	}
}

// nilProtobuf stands for a nil message. No message encodes so: there is no field 0.
const nilProtobuf = "\x00"

func appendProtobuf(buffer []byte, v reflect.Value) ([]byte, error) {
	if v.IsNil() {
		return append(buffer, nilProtobuf...), nil
	}
	return proto.MarshalOptions{}.MarshalAppend(buffer, v.Interface().(proto.Message))
}

func readProtobuf(data []byte, v reflect.Value) error {
	if string(data) == nilProtobuf {
		return nil
	}
	v.Set(reflect.New(v.Type().Elem()))
	return proto.Unmarshal(data, v.Interface().(proto.Message))
}
