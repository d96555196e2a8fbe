package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

var errTooLong = errors.New("MessagePack holds under 2³² elements or bytes in one slice, map or string; split it")

// nilable wraps the coding of a slice, map or pointer. It keeps nil apart from
// empty, and counts depth, since only these can nest without end.
func (p *plan) nilable() {
	encode, decode := p.encode, p.decode
	p.encode = func(buffer []byte, v reflect.Value, depth int) ([]byte, error) {
		switch {
		case v.IsNil():
			return msgp.AppendNil(buffer), nil
		case depth > maxDepth:
			return nil, errTooDeep
		}
		return encode(buffer, v, depth+1)
	}
	p.decode = func(data []byte, v reflect.Value, depth int) ([]byte, error) {
		switch {
		case msgp.IsNil(data):
			return data[1:], nil
		case depth > maxDepth:
			return nil, errTooDeep
		}
		return decode(data, v, depth+1)
	}
}

func (known planner) asList(p *plan, t reflect.Type) error {
	if t.Elem().Kind() == reflect.Uint8 {
		p.kind, p.encode, p.decode = kindBytes, encodeBytes, decodeBytes
	} else {
		element, err := known.plan(t.Elem())
		if err != nil {
			return err
		}
		p.kind, p.parts = kindList, []part{{"element", element}}
		p.asElements(element, bulkFor(t))
	}
	if t.Kind() == reflect.Slice {
		p.nilable()
	}
	return nil
}

func (p *plan) asElements(element *plan, fast *bulk) {
	p.encode = func(buffer []byte, v reflect.Value, depth int) (_ []byte, err error) {
		if uint64(v.Len()) > math.MaxUint32 {
			return nil, errTooLong
		}
		buffer = msgp.AppendArrayHeader(buffer, uint32(v.Len()))
		if fast != nil {
			return fast.encode(buffer, v), nil
		}
		for i := 0; i < v.Len() && err == nil; i++ {
			buffer, err = element.encode(buffer, v.Index(i), depth)
		}
		return buffer, err
	}
	p.decode = func(data []byte, v reflect.Value, depth int) ([]byte, error) {
		count, data, err := readCount(data, msgp.ReadArrayHeaderBytes)
		if err != nil {
			return nil, err
		}
		if fast == nil && v.Kind() == reflect.Slice && !credible(count, v.Type().Elem().Size(), data, depth) {
			return element.appendEach(data, v, count, depth)
		}
		if err := resize(v, count); err != nil {
			return nil, err
		}
		if fast != nil {
			return fast.decode(data, v)
		}
		for i := 0; i < count && err == nil; i++ {
			data, err = element.decode(data, v.Index(i), depth)
		}
		return data, err
	}
}

// credible reports whether to make room for a count before its elements have come. Each of many
// nested lists could claim the whole payload, and so could a list of elements that are large in memory.
func credible(count int, elementSize uintptr, data []byte, depth int) bool {
	const shallow, growth, small = 8, 64, 1 << 10
	size := uint64(count) * uint64(elementSize)
	return size <= small || (depth <= shallow && size <= growth*uint64(len(data)))
}

// appendEach grows a slice as its elements come.
func (p *plan) appendEach(data []byte, list reflect.Value, count, depth int) (_ []byte, err error) {
	list.SetZero()
	for i := 0; i < count && err == nil; i++ {
		list.Grow(1)
		list.SetLen(i + 1)
		data, err = p.decode(data, list.Index(i), depth)
	}
	return data, err
}

// readCount refuses a count that the payload is too short for, before anything is allocated.
func readCount(data []byte, read reader[uint32]) (int, []byte, error) {
	count, rest, err := read(data)
	if err == nil && uint64(count) > uint64(len(rest)) {
		err = msgp.ErrShortBytes
	}
	return int(count), rest, err
}

func resize(v reflect.Value, count int) error {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), count, count))
	} else if v.Len() != count {
		return fmt.Errorf("%d elements do not fit %s", count, v.Type())
	}
	return nil
}

func encodeBytes(buffer []byte, v reflect.Value, _ int) ([]byte, error) {
	if uint64(v.Len()) > math.MaxUint32 {
		return nil, errTooLong
	}
	return msgp.AppendBytes(buffer, v.Bytes()), nil
}

func decodeBytes(data []byte, v reflect.Value, _ int) ([]byte, error) {
	content, rest, err := msgp.ReadBytesZC(data)
	if err != nil {
		return nil, err
	}
	// Sharing pays only if the bytes are most of what they would keep alive.
	if v.Kind() == reflect.Slice && len(content) > len(rest) {
		v.SetBytes(own(content))
		return rest, nil
	}
	if err := resize(v, len(content)); err != nil {
		return nil, err
	}
	copy(v.Bytes(), content)
	return rest, nil
}

func (known planner) asMap(p *plan, t reflect.Type) error {
	key, err := known.plan(t.Key())
	if err != nil {
		return fmt.Errorf("map key: %w", err)
	}
	value, err := known.plan(t.Elem())
	if err != nil {
		return err
	}
	p.kind, p.parts = kindMap, []part{{"key", key}, {"value", value}}

	p.encode = func(buffer []byte, v reflect.Value, depth int) (_ []byte, err error) {
		buffer = msgp.AppendMapHeader(buffer, uint32(v.Len()))
		k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		var starts []int
		for entries := v.MapRange(); err == nil && entries.Next(); {
			if known.sortMaps {
				starts = append(starts, len(buffer))
			}
			k.SetIterKey(entries)
			e.SetIterValue(entries)
			if buffer, err = key.encode(buffer, k, depth); err == nil {
				buffer, err = value.encode(buffer, e, depth)
			}
		}
		if err == nil && len(starts) > 1 {
			sortEntries(buffer, starts)
		}
		return buffer, err
	}
	p.decode = func(data []byte, v reflect.Value, depth int) ([]byte, error) {
		count, data, err := readCount(data, msgp.ReadMapHeaderBytes)
		if err != nil {
			return nil, err
		}
		room := count
		if !credible(count, t.Key().Size()+t.Elem().Size(), data, depth) {
			room = 0
		}
		v.Set(reflect.MakeMapWithSize(t, room))
		k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for range count {
			k.SetZero()
			e.SetZero()
			if data, err = key.decode(data, k, depth); err != nil {
				return nil, err
			}
			if k.Kind() != reflect.String && !k.Comparable() {
				return nil, fmt.Errorf("a key of %s is not comparable", t)
			}
			if data, err = value.decode(data, e, depth); err != nil {
				return nil, err
			}
			v.SetMapIndex(k, e)
		}
		return data, nil
	}
	p.nilable()
	return nil
}

// sortEntries orders the encoded entries with which buffer ends. Each starts with its key, and no key starts with another.
func sortEntries(buffer []byte, starts []int) {
	unsorted, entries := bytes.Clone(buffer[starts[0]:]), make([][]byte, len(starts))
	for i, start := range slices.Backward(starts) {
		unsorted, entries[i] = unsorted[:start-starts[0]], unsorted[start-starts[0]:]
	}
	slices.SortFunc(entries, bytes.Compare)
	rest := buffer[starts[0]:]
	for _, entry := range entries {
		rest = rest[copy(rest, entry):]
	}
}

func (known planner) asPointer(p *plan, t reflect.Type) error {
	target, err := known.plan(t.Elem())
	if err != nil {
		return err
	}
	p.kind, p.parts = kindPointer, []part{{"target", target}}
	// A pointer to nil must not read as a nil pointer, so it goes as a list of one.
	var boxed bool
	switch t.Elem().Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		boxed, p.kind = true, "boxed pointer"
	default:
	}

	p.encode = func(buffer []byte, v reflect.Value, depth int) ([]byte, error) {
		if boxed {
			buffer = msgp.AppendArrayHeader(buffer, 1)
		}
		return target.encode(buffer, v.Elem(), depth)
	}
	p.decode = func(data []byte, v reflect.Value, depth int) (_ []byte, err error) {
		if boxed {
			if _, data, err = msgp.ReadArrayHeaderBytes(data); err != nil {
				return nil, err
			}
		}
		v.Set(reflect.New(t.Elem()))
		return target.decode(data, v.Elem(), depth)
	}
	p.nilable()
	return nil
}
