package actors

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

const (
	// maxFlatSize is the largest state that is cheaper to copy than to encode.
	maxFlatSize = 1 << 10
	// keptEncodings is how many bytes of its buffers a batch passes on to the next.
	keptEncodings = 4 << 20
)

type behavior[S any] struct {
	pe           *PE[S]
	states       *codec.Coder[S]
	stableStates *codec.Coder[S] // nil until a state is large
	prototype    []byte
	flat         bool
	routes       []uint32
	handlers     []handler[S] // of those routes; a search of a few beats a map
	ctx          Context

	copies    []S
	encodings [][]byte // their buffers serve from batch to batch
	spare     []byte   // so that a Save that fails leaves the one before
}

func newBehavior[S any](pe *PE[S], prototype []byte) hosting.Behavior {
	t := reflect.TypeFor[S]()
	b := &behavior[S]{pe: pe, states: pe.codec.Coder(), prototype: prototype, flat: isFlat(t) && t.Size() <= maxFlatSize}
	for _, in := range pe.inputs {
		b.routes, b.handlers = append(b.routes, in.signature.Route), append(b.handlers, in.newHandler())
	}
	for _, m := range pe.methods {
		b.routes, b.handlers = append(b.routes, messages.MethodRoute(m.signature.Name)), append(b.handlers, m.newHandler())
	}
	return b
}

func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !isFlat(f.Type) {
				return t == reflect.TypeFor[time.Time]() // its pointer is to a zone, which never changes
			}
		}
		return true
	default:
		return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
	}
}

func (b *behavior[S]) Flat() bool { return b.flat }

func (b *behavior[S]) New() hosting.State { return new(b.fresh()) }

func (b *behavior[S]) fresh() S {
	if b.flat {
		return b.pe.prototype
	}
	state, _ := b.states.DecodeOver(slices.Clone(b.prototype), b.pe.prototype) // this codec wrote it
	return state
}

func (b *behavior[S]) Encode(s hosting.State, stable bool) ([]byte, error) {
	if !stable {
		return b.states.Encode(*s.(*S))
	}
	if b.stableStates == nil {
		b.stableStates = b.pe.codec.Stable().Coder()
	}
	return b.stableStates.Encode(*s.(*S))
}

// Decode gives a field that was added since the state was stored its value in the prototype.
func (b *behavior[S]) Decode(encoded []byte) (hosting.State, error) {
	state, err := b.states.DecodeOver(encoded, b.fresh())
	return &state, err
}

func (b *behavior[S]) Save(slot int, s hosting.State) error {
	if b.flat {
		b.copies = grown(b.copies, slot)
		b.copies[slot] = *s.(*S)
		return nil
	}
	encoded, err := b.states.Append(b.spare[:0], *s.(*S))
	if err == nil {
		b.encodings = grown(b.encodings, slot)
		b.encodings[slot], b.spare = encoded, b.encodings[slot]
	}
	return err
}

func grown[T any](list []T, slot int) []T {
	if slot < len(list) {
		return list
	}
	return slices.Grow(list, slot+1-len(list))[:slot+1]
}

func (b *behavior[S]) Restore(slot int) hosting.State {
	if b.flat {
		return new(b.copies[slot])
	}
	state, err := b.Decode(slices.Clone(b.encodings[slot]))
	if err != nil { // the worker must not go on with a state that is half there
		panic(fmt.Errorf("PE type %q cannot read a state that it has just written: %w", b.pe.name, err))
	}
	return state
}

func (b *behavior[S]) Forget() {
	clear(b.copies)
	kept := 0
	for slot := range b.encodings {
		kept += cap(b.encodings[slot])
		if kept > keptEncodings {
			b.encodings[slot] = nil
		}
	}
	if cap(b.spare) > keptEncodings {
		b.spare = nil
	}
	b.copies, b.encodings = b.copies[:0], b.encodings[:0]
}

func (b *behavior[S]) Run(call *hosting.Call, s hosting.State, d *messages.Delivery, nth uint64) (reply []byte, deleted bool, err error) {
	state, ctx := s.(*S), &b.ctx
	ctx.Context, ctx.key, ctx.now, ctx.outlet, ctx.deleted, ctx.failure = call.Context, call.Key, call.Now, call.Outlet, false, nil
	ctx.pe = b.pe.name
	if at := slices.Index(b.routes, d.Route); d.Kind != messages.Timer && at >= 0 {
		reply, err = b.handlers[at](state, ctx, d.Payload)
	} else if d.Kind == messages.Timer && int(d.Route) < len(b.pe.timers) {
		err = b.pe.timers[d.Route].run(state, ctx)
	} else {
		err = messages.Errorf(messages.ErrNotFound, "PE type %q on this node lacks the input or method that it was sent", b.pe.name)
	}
	for _, c := range b.pe.counters {
		if err == nil && d.Kind == messages.Event && nth%c.n == 0 {
			err = c.run(state, ctx)
		}
	}
	if err == nil {
		err = ctx.failure
	}
	return reply, ctx.deleted, err
}

// Property prefers an exact name, but takes one in another case.
func (b *behavior[S]) Property(s hosting.State, name string) (any, error) {
	state := s.(*S)
	for _, matches := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for known, get := range b.pe.properties {
			if matches(known, name) {
				return get(state), nil
			}
		}
		if v := reflect.ValueOf(state).Elem(); v.Kind() == reflect.Struct {
			f, ok := v.Type().FieldByNameFunc(func(known string) bool { return matches(known, name) })
			if ok && f.IsExported() && f.Tag.Get("msgpack") != "-" {
				return v.FieldByIndex(f.Index).Interface(), nil
			}
		}
	}
	return nil, messages.Errorf(messages.ErrNotFound, "PE type %q has no property %q", b.pe.name, name)
}

func (b *behavior[S]) Scan(name string, argument []byte, all iter.Seq2[string, hosting.State]) ([]byte, error) {
	at := slices.IndexFunc(b.pe.queries, func(q query[S]) bool { return q.signature.Name == name })
	if at < 0 {
		return nil, messages.Errorf(messages.ErrNotFound, "PE type %q on this node has no query %q", b.pe.name, name)
	}
	return b.pe.queries[at].scan(argument, func(yield func(string, *S) bool) {
		for key, s := range all {
			if !yield(key, s.(*S)) {
				return
			}
		}
	})
}
