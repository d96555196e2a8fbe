package codec

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// bulk codes the elements of a slice of numbers without reflection on each.
// Most large payloads are such slices.
type bulk struct {
	encode func(buffer []byte, v reflect.Value) []byte
	decode func(data []byte, v reflect.Value) ([]byte, error)
}

func bulkFor(t reflect.Type) *bulk {
	if t.Kind() != reflect.Slice {
		return nil
	}
	switch t.Elem().Kind() {
	case reflect.Float64:
		return bulkOf(msgp.Float64Size, msgp.AppendFloat64, msgp.ReadFloat64Bytes)
	case reflect.Float32:
		return bulkOf(msgp.Float32Size, msgp.AppendFloat32, msgp.ReadFloat32Bytes)
	case reflect.Int:
		return bulkOf(1, msgp.AppendInt, msgp.ReadIntBytes)
	case reflect.Int64:
		return bulkOf(1, msgp.AppendInt64, msgp.ReadInt64Bytes)
	case reflect.Int32:
		return bulkOf(1, msgp.AppendInt32, msgp.ReadInt32Bytes)
	default:
		return nil
	}
}

func bulkOf[V any](leastSize int, write func([]byte, V) []byte, read reader[V]) *bulk {
	// The elements' kind is V's, so they have its layout whatever their type is called.
	view := func(v reflect.Value) []V { return unsafe.Slice((*V)(v.UnsafePointer()), v.Len()) }
	return &bulk{
		encode: func(buffer []byte, v reflect.Value) []byte {
			buffer = slices.Grow(buffer, leastSize*v.Len())
			for _, element := range view(v) {
				buffer = write(buffer, element)
			}
			return buffer
		},
		decode: func(data []byte, v reflect.Value) (_ []byte, err error) {
			elements := view(v)
			for i := 0; i < len(elements) && err == nil; i++ {
				elements[i], data, err = read(data)
			}
			return data, err
		},
	}
}
