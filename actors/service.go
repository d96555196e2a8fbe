// Package actors is where a program defines what the grid runs. Nodes and
// clients share the definitions; the package itself runs nothing and opens no
// connection.
//
// A definition that cannot work, such as a service whose input has an
// unexported field, panics where it is made, as regexp.MustCompile does.
package actors

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// None stands for common data, updates, inputs or results that a service does not have.
type None struct{}

// NoUpdates is embedded in the instance of a service that takes no updates.
type NoUpdates struct{}

// Update does nothing.
func (NoUpdates) Update(context.Context, None) error { return nil }

// Instance is a service entered with one session's common data.
//
// It may also have Reset(context.Context) error, which rewinds it to the
// initial data more cheaply than entering again, and Close() error, which is
// called when it leaves the node.
type Instance[U, In, Out any] interface {
	// Update applies an update to the common data. Nothing else runs on the instance meanwhile.
	Update(context.Context, U) error
	// Invoke runs one task. It is called on many slots at once, unless the service is PerSlot.
	Invoke(context.Context, In) (Out, error)
}

// Service is a named service with common data C, updates U, and tasks from In to Out.
type Service[C, U, In, Out any] struct {
	hidden[hosting.Declared[C, U, In, Out]]
	hostable
	enter   func(context.Context, C) (Instance[U, In, Out], error)
	perSlot bool
}

// NewService defines a service. Enter is called once for each session on each
// node that works for it; its context lasts as long as the instance.
func NewService[C, U, In, Out any, I Instance[U, In, Out]](name string, enter func(context.Context, C) (I, error)) *Service[C, U, In, Out] {
	return Implement(Declare[C, U, In, Out](name), enter)
}

// NewFunc defines a service that has no common data.
func NewFunc[In, Out any](name string, f func(context.Context, In) (Out, error)) *Service[None, None, In, Out] {
	if f == nil {
		refuse("service", name, errors.New("its function is nil"))
	}
	return NewService(name, func(context.Context, None) (function[In, Out], error) { return function[In, Out]{f: f}, nil })
}

type function[In, Out any] struct {
	NoUpdates
	f func(context.Context, In) (Out, error)
}

func (f function[In, Out]) Invoke(ctx context.Context, in In) (Out, error) { return f.f(ctx, in) }

// Declare names a service and its types, for a client that must not link the implementation.
func Declare[C, U, In, Out any](name string) *Service[C, U, In, Out] {
	s := new(Service[C, U, In, Out]).clone()
	*hosting.Of(s) = hosting.Declared[C, U, In, Out]{Name: name, Codecs: hosting.Codecs[C, U, In, Out]{
		Common: codecOf[C]("service", name, "common data"),
		Update: codecOf[U]("service", name, "update"),
		Input:  codecOf[In]("service", name, "input"),
		Output: codecOf[Out]("service", name, "result"),
	}}
	return s
}

func (s *Service[C, U, In, Out]) clone() *Service[C, U, In, Out] {
	clone := *s
	clone.hostable = clone.register
	return &clone
}

// Implement returns a declared service with its implementation, for a node to host.
func Implement[C, U, In, Out any, I Instance[U, In, Out]](s *Service[C, U, In, Out], enter func(context.Context, C) (I, error)) *Service[C, U, In, Out] {
	if enter == nil {
		refuse("service", s.Name(), errors.New("its enter function is nil"))
	}
	if err := checkOptionalMethods(reflect.TypeFor[I]()); err != nil {
		refuse("service", s.Name(), err)
	}
	implemented := s.clone()
	implemented.enter = func(ctx context.Context, common C) (Instance[U, In, Out], error) { return enter(ctx, common) }
	return implemented
}

// PerSlot returns the service with an instance for each slot, for code that is not thread-safe.
func (s *Service[C, U, In, Out]) PerSlot() *Service[C, U, In, Out] {
	perSlot := s.clone()
	perSlot.perSlot = true
	return perSlot
}

// Version returns the service with a declared version. A session runs only on the nodes
// that have one version: its client's, or if that declares none, that of the node which has started last.
func (s *Service[C, U, In, Out]) Version(version string) *Service[C, U, In, Out] {
	if err := messages.CheckName("version", version); err != nil {
		refuse("service", s.Name(), err)
	}
	versioned := s.clone()
	hosting.Of(versioned).Version = version
	return versioned
}

// Name is what clients open the service by.
func (s *Service[C, U, In, Out]) Name() string { return hosting.Of(s).Name }

// Logger returns the log of the task that ctx belongs to. Its lines go to the
// node's log, and to the session's client, where Session.Logs yields them. The
// lines of enter and Update go only to the node's. Elsewhere it is hclog's default.
func Logger(ctx context.Context) hclog.Logger {
	if task := hosting.RunningIn(ctx); task != nil {
		return task.Logger()
	}
	return hclog.Default()
}

// NewError makes a sentinel that errors.Is still matches across the wire.
// Sentinels of one name are the same error.
func NewError(name string) error { return messages.Sentinel(name) }

func codecOf[T any](kind, name, role string) *codec.Codec[T] {
	if err := messages.CheckName(kind, name); err != nil {
		panic(fmt.Errorf("actors: %w", err))
	}
	c, err := codec.For[T]()
	if err != nil {
		refuse(kind, name, fmt.Errorf("its %s: %w", role, err))
	}
	return c
}

func refuse(kind, name string, err error) {
	panic(fmt.Errorf("actors: %s %q: %w", kind, name, err))
}

type (
	resetter interface{ Reset(context.Context) error }
	closer   interface{ Close() error }
)

// checkOptionalMethods refuses a Reset or Close that would never be called.
func checkOptionalMethods(t reflect.Type) error {
	for _, optional := range []reflect.Type{reflect.TypeFor[resetter](), reflect.TypeFor[closer]()} {
		want := optional.Method(0)
		if _, has := t.MethodByName(want.Name); has && !t.Implements(optional) {
			return fmt.Errorf("method %s of %s must be a %s", want.Name, t, want.Type)
		}
		if _, onPointer := reflect.PointerTo(t).MethodByName(want.Name); onPointer && !t.Implements(optional) {
			return fmt.Errorf("method %s has a pointer receiver, so enter must return *%s", want.Name, t)
		}
	}
	return nil
}
