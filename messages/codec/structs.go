package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

type field struct {
	part
	index int
	key   []byte // the name, encoded
}

type structPlan struct {
	fields []field
	byName map[string]*field
}

func (known planner) asStruct(p *plan, t reflect.Type) error {
	s := &structPlan{byName: map[string]*field{}}
	for i := range t.NumField() {
		declared := t.Field(i)
		name := declared.Tag.Get("msgpack")
		if name == "-" || declared.Name == "_" || (!declared.IsExported() && declared.Type.Size() == 0) {
			continue
		}
		fieldPlan, err := known.field(declared)
		if err != nil {
			return fmt.Errorf("field %s: %w", declared.Name, err)
		}
		if name = tagName(name); name == "" {
			name = declared.Name
		}
		s.fields = append(s.fields, field{part: part{name, fieldPlan}, index: i, key: msgp.AppendString(nil, name)})
	}
	for i, f := range s.fields {
		if s.byName[f.name] != nil {
			return fmt.Errorf("two fields are named %s", f.name)
		}
		s.byName[f.name] = &s.fields[i]
		p.parts = append(p.parts, f.part)
	}
	p.kind, p.encode, p.decode = kindStruct, s.encode, s.decode
	return nil
}

func (known planner) field(declared reflect.StructField) (*plan, error) {
	if declared.IsExported() {
		return known.plan(declared.Type)
	}
	// Reflection reaches the exported fields of an embedded struct, but not its methods.
	if declared.Anonymous && declared.Type.Kind() == reflect.Struct {
		embedded := &plan{name: declared.Type.Name()}
		return embedded, known.asStruct(embedded, declared.Type)
	}
	return nil, errors.New("it is unexported; export it, or skip it with the tag `msgpack:\"-\"`")
}

// tagName drops options such as omitempty, which other MessagePack libraries define.
func tagName(tag string) string {
	name, _, _ := strings.Cut(tag, ",")
	return name
}

func (s *structPlan) encode(buffer []byte, v reflect.Value, depth int) (_ []byte, err error) {
	buffer = msgp.AppendMapHeader(buffer, uint32(len(s.fields)))
	for i := range s.fields {
		f := &s.fields[i]
		if buffer, err = f.plan.encode(append(buffer, f.key...), v.Field(f.index), depth); err != nil {
			return nil, inField(f.name, err)
		}
	}
	return buffer, nil
}

func (s *structPlan) decode(data []byte, v reflect.Value, depth int) ([]byte, error) {
	count, data, err := msgp.ReadMapHeaderBytes(data)
	if err != nil {
		return nil, err
	}
	for i := range int(count) {
		var f *field
		if f, data, err = s.readKey(data, i); err != nil {
			return nil, err
		}
		if f == nil { // a field that only the sender has
			if data, err = msgp.Skip(data); err != nil {
				return nil, err
			}
			continue
		}
		target := v.Field(f.index)
		if depth == overwriting && target.CanSet() {
			target.SetZero()
		}
		if data, err = f.plan.decode(data, target, depth); err != nil {
			return nil, inField(f.name, err)
		}
	}
	return data, nil
}

// readKey first tries the field at the same position: both ends usually have the same type.
func (s *structPlan) readKey(data []byte, position int) (*field, []byte, error) {
	if position < len(s.fields) {
		if f := &s.fields[position]; bytes.HasPrefix(data, f.key) {
			return f, data[len(f.key):], nil
		}
	}
	name, rest, err := msgp.ReadStringZC(data)
	return s.byName[string(name)], rest, err
}

func inField(name string, err error) error {
	if errors.Is(err, errTooDeep) { // its path would be thousands of names long
		return err
	}
	return fmt.Errorf("field %s: %w", name, err)
}
