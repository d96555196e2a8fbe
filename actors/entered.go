package actors

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

func (s *Service[C, U, In, Out]) register(r *hosting.Registry) error {
	if s.enter == nil {
		return fmt.Errorf("service %q is only declared: host what actors.Implement returns", s.Name())
	}
	if r.Services[s.Name()] != nil {
		return fmt.Errorf("two services are named %q", s.Name())
	}
	r.Services[s.Name()] = &hosting.Service{Signature: hosting.Of(s).Signature(), PerSlot: s.perSlot, Enter: s.enterPayload, Vet: s.vet}
	return nil
}

func (s *Service[C, U, In, Out]) vet(text []byte, update bool) (err error) {
	if update {
		_, err = decodeData(hosting.Of(s).Update, messages.Format_JSON, "update", text)
	} else {
		_, err = decodeData(hosting.Of(s).Common, messages.Format_JSON, "common data", text)
	}
	return err
}

// decodeData reads common data or an update.
func decodeData[T any](native *codec.Codec[T], format messages.Format, what string, payload []byte) (value T, err error) {
	switch {
	case format == messages.Format_NATIVE:
		return native.Decode(payload)
	case len(payload) > 0:
		value, err = new(codec.JSON[T]).Decode(payload)
	case reflect.TypeFor[T]() != reflect.TypeFor[None]():
		err = fmt.Errorf("there is none, and the service needs a %s", reflect.TypeFor[T]())
	}
	if err != nil {
		err = fmt.Errorf("the JSON of the %s: %w", what, err)
	}
	return value, err
}

func (s *Service[C, U, In, Out]) enterPayload(ctx context.Context, payload []byte, format messages.Format) (hosting.Entered, error) {
	if format == messages.Format_RENDER {
		return &entered[C, U, In, Out]{codecs: hosting.Of(s).Codecs}, nil
	}
	common, err := decodeData(hosting.Of(s).Common, format, "common data", payload)
	if err != nil {
		return nil, err
	}
	instance, err := s.enter(ctx, common)
	if err != nil {
		return nil, err
	}
	if instance == nil {
		return nil, errors.New("it returned no instance")
	}
	// Enter may be declared to return an interface, which hid this type until now.
	if err := checkOptionalMethods(reflect.TypeOf(instance)); err != nil {
		return nil, err
	}
	return &entered[C, U, In, Out]{hosting.Of(s).Codecs, instance, format}, nil
}

type entered[C, U, In, Out any] struct {
	codecs   hosting.Codecs[C, U, In, Out]
	instance Instance[U, In, Out] // nil if it only renders
	format   messages.Format
}

func (e *entered[C, U, In, Out]) Update(ctx context.Context, payload []byte) error {
	update, err := decodeData(e.codecs.Update, e.format, "update", payload)
	if err != nil || e.instance == nil {
		return err
	}
	return e.instance.Update(ctx, update)
}

func (e *entered[C, U, In, Out]) Reset(ctx context.Context) (bool, error) {
	if r, ok := e.instance.(resetter); ok {
		return true, r.Reset(ctx)
	}
	return false, nil
}

func (e *entered[C, U, In, Out]) Close() error {
	if c, ok := e.instance.(closer); ok {
		return c.Close()
	}
	return nil
}

func (e *entered[C, U, In, Out]) Invoker(format messages.Format) hosting.Invoker {
	switch format {
	case messages.Format_JSON:
		return &jsonInvoker[U, In, Out]{instance: e.instance}
	case messages.Format_RENDER:
		return &renderer[Out]{native: e.codecs.Output.Coder()}
	default:
		return &invoker[U, In, Out]{e.instance, e.codecs.Input.Coder(), e.codecs.Output.Coder()}
	}
}

type invoker[U, In, Out any] struct {
	instance Instance[U, In, Out]
	input    *codec.Coder[In]
	output   *codec.Coder[Out]
}

func (i *invoker[U, In, Out]) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	in, err := i.input.Decode(payload)
	if err != nil {
		return nil, err
	}
	out, err := i.instance.Invoke(ctx, in)
	if err != nil {
		return nil, err
	}
	return i.output.Encode(out)
}

func (i *invoker[U, In, Out]) Release() {
	i.input.Release()
	i.output.Release()
}

type jsonInvoker[U, In, Out any] struct {
	instance Instance[U, In, Out]
	input    codec.JSON[In]
	output   codec.JSON[Out]
}

func (i *jsonInvoker[U, In, Out]) Invoke(ctx context.Context, text []byte) ([]byte, error) {
	in, err := i.input.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("its input: %w", err)
	}
	out, err := i.instance.Invoke(ctx, in)
	if err != nil {
		return nil, err
	}
	return i.output.Encode(out)
}

func (*jsonInvoker[U, In, Out]) Release() {}

// renderer turns a service's results into JSON.
type renderer[Out any] struct {
	native *codec.Coder[Out]
	text   codec.JSON[Out]
}

func (r *renderer[Out]) Invoke(_ context.Context, payload []byte) ([]byte, error) {
	out, err := r.native.Decode(payload)
	if err != nil {
		return nil, err
	}
	return r.text.Encode(out)
}

func (r *renderer[Out]) Release() { r.native.Release() }
