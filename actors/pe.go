package actors

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Context is what a PE's handler is given. It is valid until the handler returns.
type Context struct {
	context.Context // ends when the node stops

	pe, key string
	now     time.Time
	outlet  *hosting.Outlet
	deleted bool
	failure error
}

// Key is the PE's key. For OnAny it is the name of the PE's node.
func (c *Context) Key() string { return c.key }

// Now is when the shard took up the event. Use it in place of time.Now, so that a test can set it.
func (c *Context) Now() time.Time { return c.now }

// Delete removes the PE once the handler has succeeded. A later event makes it anew.
func (c *Context) Delete() { c.deleted = true }

// Input is a stream that PEs with state S read.
type Input[S any] struct {
	stream string
	// attach links the input to a PE type, under a route.
	attach func(pe string, route uint32) input[S]
}

// On delivers each event of a stream to the PE of its key.
func On[S, E any](s *Stream[E], key func(E) string, handle func(*S, *Context, E) error) Input[S] {
	if key == nil {
		refuse("stream", s.Name(), errors.New("a key function is nil"))
	}
	return newInput(s, hosting.Keyer[E]{One: key}, handle)
}

// OnEach delivers each event to the PE of each of its keys, once to a key that is repeated.
func OnEach[S, E any](s *Stream[E], keys func(E) []string, handle func(*S, *Context, E) error) Input[S] {
	if keys == nil {
		refuse("stream", s.Name(), errors.New("a key function is nil"))
	}
	return newInput(s, hosting.Keyer[E]{Each: keys}, handle)
}

// OnAny has one PE on each node, and deals the events out among them.
func OnAny[S, E any](s *Stream[E], handle func(*S, *Context, E) error) Input[S] {
	return newInput(s, hosting.Keyer[E]{}, handle)
}

// PE is a type of processing element: keyed actors with state S, each made on
// its first event and handling one at a time. Its methods and NewMethod and
// NewQuery change it, so call them before a node starts.
type PE[S any] struct {
	hostable
	name       string
	codec      *codec.Codec[S]
	prototype  S
	inputs     []input[S]
	methods    []method[S]
	queries    []query[S]
	properties map[string]func(*S) any
	timers     []timer[S]
	counters   []counter[S]
	ttl        time.Duration
	volatile   bool
	class      string
}

type timer[S any] struct {
	period time.Duration
	run    func(*S, *Context) error
}

type counter[S any] struct {
	n   uint64
	run func(*S, *Context) error
}

// NewPE defines a type of PE. The exported fields of S are stored and can be queried.
func NewPE[S any](name string, inputs ...Input[S]) *PE[S] {
	pe := &PE[S]{name: name, codec: codecOf[S]("PE type", name, "state"), properties: map[string]func(*S) any{}}
	// A route outlives the program in stored events, so it does not depend on the other streams.
	pe.hostable = pe.register
	readings := map[string]int{}
	for _, in := range inputs {
		readings[in.stream]++
		pe.inputs = append(pe.inputs, in.attach(name, messages.NameHash(fmt.Sprint("input ", readings[in.stream], " ", in.stream))))
	}
	return pe
}

// Name is what the type is known by in the grid.
func (pe *PE[S]) Name() string { return pe.name }

// Prototype sets the state that each PE starts as a deep copy of. Fields that are skipped by a tag are shared.
func (pe *PE[S]) Prototype(state S) *PE[S] {
	pe.prototype = state
	return pe
}

// TTL deletes a PE that has had no event or Ask for d.
func (pe *PE[S]) TTL(d time.Duration) *PE[S] {
	pe.require(d > 0, "its TTL must be positive")
	pe.ttl = d
	return pe
}

// Volatile keeps the PEs in memory only. They survive a planned move, but not a crash.
func (pe *PE[S]) Volatile() *PE[S] {
	pe.volatile = true
	return pe
}

// Class names the Java class that S4's clients find in the exception for an unknown property.
func (pe *PE[S]) Class(name string) *PE[S] {
	pe.class = name
	return pe
}

// Property adds a value that can be queried, like an exported field. It must not change the state.
func (pe *PE[S]) Property(name string, get func(*S) any) *PE[S] {
	pe.require(get != nil && name != "" && pe.properties[name] == nil, "each property needs a function and a name of its own")
	pe.properties[name] = get
	return pe
}

// Every runs f on each PE at every multiple of d since 1970.
func (pe *PE[S]) Every(d time.Duration, f func(*S, *Context) error) *PE[S] {
	pe.require(d > 0 && f != nil, "Every needs a positive period and a function")
	pe.timers = append(pe.timers, timer[S]{d, f})
	return pe
}

// EveryN runs f after every nth event of a PE, as a part of that event.
func (pe *PE[S]) EveryN(n int, f func(*S, *Context) error) *PE[S] {
	pe.require(n > 0 && f != nil, "EveryN needs a positive count and a function")
	pe.counters = append(pe.counters, counter[S]{uint64(n), f})
	return pe
}

func (pe *PE[S]) require(holds bool, rule string) {
	if !holds {
		refuse("PE type", pe.name, errors.New(rule))
	}
}

// Method is a call on one PE, for client.Ask.
type Method[In, Out any] struct{ call[In, Out] }

// NewMethod adds a method to a PE type. Like an event, a call makes the PE if there is none.
func NewMethod[S, In, Out any](pe *PE[S], name string, f func(*S, *Context, In) (Out, error)) *Method[In, Out] {
	m := &Method[In, Out]{newCall[In, Out](pe.hostable, pe.name, "method", name)}
	pe.require(f != nil, "a method's function is nil")
	wire := hosting.Of(m)
	converters := hosting.Method{Input: hosting.ConverterOf(wire.Input), Result: hosting.ConverterOf(wire.Output)}
	pe.methods = append(pe.methods, method[S]{converters, wire.Signature, func() handler[S] {
		input, output := wire.Input.Coder(), wire.Output.Coder()
		return func(state *S, ctx *Context, payload []byte) ([]byte, error) {
			in, err := input.Decode(payload)
			if err != nil {
				return nil, err
			}
			out, err := f(state, ctx, in)
			if err != nil {
				return nil, err
			}
			return output.Encode(out)
		}
	}})
	return m
}

// Query is a question to all PEs of a type, for client.Gather.
type Query[In, Out any] struct{ call[In, Out] }

// NewQuery adds a query to a PE type. Scan answers for some of the PEs, in no
// particular order, and must neither change nor keep them. Merge joins two answers.
func NewQuery[S, In, Out any](pe *PE[S], name string, scan func(In, iter.Seq2[string, *S]) Out, merge func(In, Out, Out) Out) *Query[In, Out] {
	q := &Query[In, Out]{newCall[In, Out](pe.hostable, pe.name, "query", name)}
	pe.require(scan != nil && merge != nil, "a query's function is nil")
	wire := hosting.Of(q)
	wire.Merge = merge
	pe.queries = append(pe.queries, query[S]{wire.Signature, func(payload []byte, all iter.Seq2[string, *S]) ([]byte, error) {
		in, err := wire.Input.Decode(payload)
		if err != nil {
			return nil, err
		}
		output := wire.Output.Coder()
		defer output.Release()
		answer, err := output.Encode(scan(in, all))
		return output.Keep(answer), err
	}})
	return q
}
