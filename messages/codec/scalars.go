package codec

import (
	"fmt"
	"reflect"

	"github.com/tinylib/msgp/msgp"
)

func (p *plan) asScalar(t reflect.Type) error {
	p.kind = t.Kind().String()
	switch t.Kind() {
	case reflect.Bool:
		scalar(p, reflect.Value.Bool, msgp.AppendBool, msgp.ReadBoolBytes, reflect.Value.SetBool)
	case reflect.String:
		scalar(p, reflect.Value.String, msgp.AppendString, msgp.ReadStringBytes, reflect.Value.SetString)
	case reflect.Float64:
		scalar(p, reflect.Value.Float, msgp.AppendFloat64, msgp.ReadFloat64Bytes, reflect.Value.SetFloat)
	case reflect.Complex128:
		scalar(p, reflect.Value.Complex, msgp.AppendComplex128, msgp.ReadComplex128Bytes, reflect.Value.SetComplex)
	case reflect.Float32:
		get := func(v reflect.Value) float32 { return float32(v.Float()) }
		set := func(v reflect.Value, f float32) { v.SetFloat(float64(f)) }
		scalar(p, get, msgp.AppendFloat32, msgp.ReadFloat32Bytes, set)
	case reflect.Complex64:
		get := func(v reflect.Value) complex64 { return complex64(v.Complex()) }
		set := func(v reflect.Value, c complex64) { v.SetComplex(complex128(c)) }
		scalar(p, get, msgp.AppendComplex64, msgp.ReadComplex64Bytes, set)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		p.kind = kindInteger
		scalar(p, reflect.Value.Int, msgp.AppendInt64, within(t, t.OverflowInt, msgp.ReadInt64Bytes), reflect.Value.SetInt)
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		p.kind = kindInteger
		scalar(p, reflect.Value.Uint, msgp.AppendUint64, within(t, t.OverflowUint, msgp.ReadUint64Bytes), reflect.Value.SetUint)
	default:
		return fmt.Errorf("a %s means nothing in another process", t)
	}
	return nil
}

type reader[V any] func(data []byte) (V, []byte, error)

func scalar[V any](p *plan, get func(reflect.Value) V, write func([]byte, V) []byte, read reader[V], set func(reflect.Value, V)) {
	p.encode = func(buffer []byte, v reflect.Value, _ int) ([]byte, error) {
		return write(buffer, get(v)), nil
	}
	p.decode = func(data []byte, v reflect.Value, _ int) ([]byte, error) {
		value, rest, err := read(data)
		set(v, value)
		return rest, err
	}
}

// within refuses an integer from a peer whose type is wider than t.
func within[V int64 | uint64](t reflect.Type, overflows func(V) bool, read reader[V]) reader[V] {
	if t.Bits() == 64 {
		return read
	}
	return func(data []byte) (V, []byte, error) {
		value, rest, err := read(data)
		if err == nil && overflows(value) {
			err = fmt.Errorf("%d does not fit in %s", value, t)
		}
		return value, rest, err
	}
}
