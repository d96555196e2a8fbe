package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// Kinds are what two programs must agree on. They are part of the protocol.
const (
	kindInteger   = "integer"
	kindBytes     = "bytes"
	kindList      = "list"
	kindMap       = "map"
	kindStruct    = "struct"
	kindPointer   = "pointer"
	kindAny       = "any"
	kindProtobuf  = "protobuf"
	kindMarshaled = "marshaled"
)

// maxDepth stops a cycle of pointers, or a payload of nested lists, before the stack does.
const maxDepth = 10_000

// overwriting is the depth at which a struct keeps the fields that a payload lacks.
const overwriting = -1

var errTooDeep = fmt.Errorf("the value is cyclic or nested over %d levels deep", maxDepth)

// plan is how one Go type travels.
type plan struct {
	kind  string
	name  string
	parts []part // fields, elements, or key and value

	encode func(buffer []byte, v reflect.Value, depth int) ([]byte, error)
	// decode fills v, which is addressable, and returns the unread bytes. V is
	// zero, unless it is a struct and depth is overwriting.
	decode func(data []byte, v reflect.Value, depth int) ([]byte, error)
}

type part struct {
	name string
	plan *plan
}

// planner remembers the plans under construction, so that a type can contain itself.
type planner struct {
	plans    map[reflect.Type]*plan
	sortMaps bool
}

func planFor(t reflect.Type) (*plan, error) {
	root, err := planner{plans: map[reflect.Type]*plan{}}.plan(t)
	if err != nil {
		return nil, fmt.Errorf("type %s cannot travel: %w", t, err)
	}
	return root, nil
}

func (known planner) plan(t reflect.Type) (*plan, error) {
	if p, ok := known.plans[t]; ok {
		return p, nil
	}
	p := &plan{name: t.Name()}
	known.plans[t] = p

	switch {
	case isProtobuf(t):
		p.asProtobuf(t)
		return p, nil
	case t.Kind() == reflect.Struct && p.asMarshaled(t):
		return p, nil
	}
	// Other kinds travel exactly as they are, which their own marshalling need not.
	err := known.byKind(p, t)
	if err != nil && p.asMarshaled(t) {
		return p, nil
	}
	if err != nil {
		delete(known.plans, t)
	}
	return p, err
}

func (known planner) byKind(p *plan, t reflect.Type) error {
	switch t.Kind() {
	case reflect.Struct:
		return known.asStruct(p, t)
	case reflect.Slice, reflect.Array:
		return known.asList(p, t)
	case reflect.Map:
		return known.asMap(p, t)
	case reflect.Pointer:
		return known.asPointer(p, t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Errorf("%s is an interface, so the receiver cannot know its type", t)
		}
		p.kind, p.encode, p.decode = kindAny, encodeAny, decodeAny
		return nil
	case reflect.Chan:
		return errors.New("it is a channel")
	case reflect.Func:
		return errors.New("it is a function")
	default:
		return p.asScalar(t)
	}
}
