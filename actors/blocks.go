package actors

import "errors"

// Joined is the state of a join: the latest event from each side.
type Joined[L, R any] struct {
	Left  *L
	Right *R
	// StreamName is that of the latest event.
	StreamName string
}

// Side is a stream that a join reads, with the key that pairs its events with the other side's.
type Side[E any] struct {
	Stream *Stream[E]
	Key    func(E) string
}

// NewJoin defines a PE type that keeps, for each key, the latest event from each
// of two streams. Once it has both, every further one emits their combination.
// Give it a TTL, or it keeps them for ever.
func NewJoin[L, R, Out any](name string, left Side[L], right Side[R], out *Stream[Out], combine func(L, R) Out) *PE[Joined[L, R]] {
	if combine == nil {
		refuse("PE type", name, errors.New("its combine function is nil"))
	}
	emit := func(j *Joined[L, R], ctx *Context, stream string) {
		j.StreamName = stream
		if j.Left != nil && j.Right != nil {
			out.Emit(ctx, combine(*j.Left, *j.Right))
		}
	}
	return NewPE(name,
		On(left.Stream, left.Key, func(j *Joined[L, R], ctx *Context, e L) error {
			j.Left = &e
			emit(j, ctx, left.Stream.Name())
			return nil
		}),
		On(right.Stream, right.Key, func(j *Joined[L, R], ctx *Context, e R) error {
			j.Right = &e
			emit(j, ctx, right.Stream.Name())
			return nil
		}),
	).Property("outputClassName", func(*Joined[L, R]) any { return out.className() }).Class("io.s4.processor.JoinPE")
}

// NewReroute defines a PE type, with one PE a node, that emits each event of one
// stream on another, whose readers key it anew. Transform returns false to drop one.
func NewReroute[In, Out any](name string, from *Stream[In], to *Stream[Out], transform func(In) (Out, bool)) *PE[None] {
	if transform == nil {
		refuse("PE type", name, errors.New("its transform function is nil; actors.Unchanged passes events on as they are"))
	}
	return NewPE(name, OnAny(from, func(_ *None, ctx *Context, e In) error {
		if out, keep := transform(e); keep {
			to.Emit(ctx, out)
		}
		return nil
	})).Class("io.s4.processor.ReroutePE")
}

// Unchanged is the transform of a reroute that changes nothing.
func Unchanged[E any](e E) (E, bool) { return e, true }
