package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// AskOption changes an Ask.
type AskOption func(*askOptions)

type askOptions struct{ idempotencyKey string }

// IdempotencyKey makes an Ask safe to repeat, from any client: for a day, a
// second call of the method on that PE with the same key gets the first's reply
// and does not run. A call that failed is not remembered.
func IdempotencyKey(key string) AskOption { return func(o *askOptions) { o.idempotencyKey = key } }

// Ask calls a method on the PE with a key, after this client's earlier events
// for that PE, and returns once its effect has committed. A failure of the method
// is a *PEError and leaves no trace. After any other error the call may still take effect.
func Ask[In, Out any](ctx context.Context, c *Client, m *actors.Method[In, Out], key string, in In, opts ...AskOption) (out Out, err error) {
	s, err := c.sender()
	if err != nil {
		return out, err
	}
	wire := hosting.Of(m)
	input := wire.Input.Coder()
	defer input.Release()
	payload, err := input.Encode(in)
	if err == nil {
		payload, err = c.ask(ctx, func() (*messages.ElementType, error) { return s.method(wire.PE, wire.Signature) }, wire.Signature.Name, key, payload, opts)
	}
	if err != nil {
		return out, err
	}
	return wire.Output.Decode(payload)
}

// ask calls find with the sender's lock held.
func (c *Client) ask(ctx context.Context, find func() (*messages.ElementType, error), method, key string, payload []byte, opts []AskOption) ([]byte, error) {
	var options askOptions
	for _, apply := range opts {
		apply(&options)
	}
	err := cmp.Or(messages.CheckKey(key), messages.CheckKey(options.idempotencyKey), messages.CheckPayload("a method's input", len(payload), c.limits.Payload))
	if err != nil {
		return nil, err
	}

	s, a, alone := c.elements.Load(), &ask{}, false
	var t *messages.ElementType
	if err := s.enqueue(ctx, func() (err error) {
		if t, err = find(); err == nil {
			err = s.admit(t.ID(), false)
		}
		if err != nil {
			return err
		}
		box := s.outboxFor(t.ShardOf(key))
		a.part, a.step, alone = box.Last()+1, box.steps, s.bytes == 0
		s.urgent = alone
		a.durable, box.asks = !t.Signature.Volatile, append(box.asks, a)
		s.deliver(box.shard, messages.Ask, messages.MethodRoute(method), key, append(messages.AppendField(nil, options.idempotencyKey), payload...))
		return nil
	}); err != nil {
		return nil, err
	}
	if alone {
		s.batcher.Now()
	}

	if err := s.await(ctx, &a.changed, func() bool { return a.reply.Load() != nil }); err != nil {
		return nil, err
	}
	reply := a.reply.Load()
	if reply.Error != nil {
		return nil, elementError(t.Signature.Name, key, "", reply.Error)
	}
	return reply.Payload, nil
}

// method finds a method's type, and compares their signatures once for each table.
func (s *sender) method(pe string, method *messages.Signature) (*messages.ElementType, error) {
	if known := s.methods[method]; known.table == s.table {
		return known.elements, nil
	}
	t, err := findType(s.table, pe, func(e *messages.ElementSignature) error { return agree("method", e, method, e.Methods) })
	if err == nil {
		s.methods[method] = checkedMethod{s.table, t}
	}
	return t, err
}

type checkedMethod struct {
	table    *messages.Table
	elements *messages.ElementType
}

func agree(kind string, pe *messages.ElementSignature, ours *messages.Signature, theirs []*messages.Signature) error {
	hosted := messages.Named(theirs, ours.Name)
	if hosted == nil {
		return messages.Errorf(messages.ErrNotFound, "PE type %q has no %s %q in the grid", pe.Name, kind, ours.Name)
	}
	if err := codec.Compatible(ours, hosted); err != nil {
		return fmt.Errorf("type mismatch with %s %q of PE type %q: %w", kind, ours.Name, pe.Name, err)
	}
	return nil
}
