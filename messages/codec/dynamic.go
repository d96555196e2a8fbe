package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// dynamicTypes are those that an any may hold beside nil, bool, int, float64
// and string, which MessagePack tells apart by itself. Such a value travels as
// the pair of its position here and itself, so this list is append only.
var dynamicTypes = []reflect.Type{
	reflect.TypeFor[[]any](), reflect.TypeFor[map[string]any](),
	reflect.TypeFor[int8](), reflect.TypeFor[int16](), reflect.TypeFor[int32](), reflect.TypeFor[int64](),
	reflect.TypeFor[uint](), reflect.TypeFor[uint8](), reflect.TypeFor[uint16](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64](),
	reflect.TypeFor[float32](), reflect.TypeFor[json.Number](), reflect.TypeFor[json.RawMessage](),
	reflect.TypeFor[time.Time](), reflect.TypeFor[time.Duration](),
	reflect.TypeFor[[]byte](), reflect.TypeFor[[]string](), reflect.TypeFor[[]int](), reflect.TypeFor[[]float64](),
	reflect.TypeFor[[]map[string]any](), reflect.TypeFor[map[string]string](),
}

var dynamicPlans []*plan

// The plans refer to encodeAny, which refers to them, so no initializer can set them.
func init() {
	for _, t := range dynamicTypes {
		p, _ := planFor(t) // every one of them can travel
		dynamicPlans = append(dynamicPlans, p)
	}
}

func encodeAny(buffer []byte, v reflect.Value, depth int) ([]byte, error) {
	switch held := v.Interface().(type) {
	case nil:
		return msgp.AppendNil(buffer), nil
	case bool:
		return msgp.AppendBool(buffer, held), nil
	case int:
		return msgp.AppendInt(buffer, held), nil
	case float64:
		return msgp.AppendFloat64(buffer, held), nil
	case string:
		return msgp.AppendString(buffer, held), nil
	}
	t := v.Elem().Type()
	position := slices.Index(dynamicTypes, t)
	if position < 0 {
		return nil, fmt.Errorf("an any holds a %s, which would arrive as another type; declare the type, or use JSON-shaped values", t)
	}
	addressable := reflect.New(t).Elem()
	addressable.Set(v.Elem())
	buffer = msgp.AppendInt(msgp.AppendArrayHeader(buffer, 2), position)
	return dynamicPlans[position].encode(buffer, addressable, depth)
}

func decodeAny(data []byte, v reflect.Value, depth int) ([]byte, error) {
	switch msgp.NextType(data) {
	case msgp.NilType:
		return data[1:], nil
	case msgp.BoolType:
		return hold(v, data, msgp.ReadBoolBytes)
	case msgp.IntType:
		return hold(v, data, msgp.ReadIntBytes)
	case msgp.Float64Type:
		return hold(v, data, msgp.ReadFloat64Bytes)
	case msgp.StrType:
		return hold(v, data, msgp.ReadStringBytes)
	default:
	}
	_, data, err := msgp.ReadArrayHeaderBytes(data)
	if err != nil {
		return nil, err
	}
	position, data, err := msgp.ReadUintBytes(data)
	if err != nil {
		return nil, err
	}
	if position >= uint(len(dynamicTypes)) {
		return nil, fmt.Errorf("an any holds unknown type %d", position)
	}
	held := reflect.New(dynamicTypes[position]).Elem()
	data, err = dynamicPlans[position].decode(data, held, depth)
	v.Set(held)
	return data, err
}

func hold[V any](v reflect.Value, data []byte, read reader[V]) ([]byte, error) {
	value, rest, err := read(data)
	v.Set(reflect.ValueOf(value))
	return rest, err
}
