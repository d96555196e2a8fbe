package hosting

import (
	"context"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Service is a service that works on payloads.
type Service struct {
	Signature *messages.Signature
	// Vet says why some JSON is not common data of the service, or not an update.
	Vet     func(text []byte, update bool) error
	PerSlot bool
	Enter   func(ctx context.Context, common []byte, format messages.Format) (Entered, error)
}

// Entered is an Instance that works on payloads.
type Entered interface {
	Update(ctx context.Context, update []byte) error
	// Reset reports false if the instance has no way to rewind.
	Reset(ctx context.Context) (bool, error)
	Invoker(format messages.Format) Invoker
	Close() error
}

// Invoker runs an instance's tasks on one goroutine.
type Invoker interface {
	// Invoke's result is valid until the next call.
	Invoke(ctx context.Context, input []byte) ([]byte, error)
	Release()
}

// Codecs holds the codec of each of a service's types.
type Codecs[C, U, In, Out any] struct {
	Common *codec.Codec[C]
	Update *codec.Codec[U]
	Input  *codec.Codec[In]
	Output *codec.Codec[Out]
}

// Declared is a service as its clients need it.
type Declared[C, U, In, Out any] struct {
	Name, Version string
	Codecs[C, U, In, Out]
}

// Signature is what a client and a node must agree on.
func (d *Declared[C, U, In, Out]) Signature() *messages.Signature {
	return &messages.Signature{
		Name: d.Name, Version: d.Version, Common: d.Common.Shape(), Update: d.Update.Shape(), Input: d.Input.Shape(), Output: d.Output.Shape(),
	}
}
