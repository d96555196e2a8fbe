package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"math/rand/v2"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A worker converts groupBytes of JSON at a time, and groupsAtOnce are under way.
	groupBytes   = 64 << 10
	groupsAtOnce = 16
	// chunkBytes are queued together. Less would reach each shard as many small parts, each with its own record.
	chunkBytes = 4 << 20
)

// EmitJSON is Emit for a program that lacks the stream's type: the grid reads
// each event from its JSON. It stops at the first that is wrong, or that has a
// field which the type has not, and returns how many it has emitted.
func (c *Client) EmitJSON(ctx context.Context, stream string, events ...[]byte) (emitted int, err error) {
	s, err := c.sender()
	if err == nil {
		_, err = s.readerOf(ctx, stream)
	}
	if err != nil {
		return 0, err
	}
	e := &emission{sender: s, limit: c.limits.Payload, reject: func(_ int, cause error) error { return cause }}
	err = e.run(ctx, len(events), func(i int) hosting.Injected { return hosting.Injected{Stream: stream, JSON: events[i]} })
	return e.done, err
}

func (c *Client) inject(ctx context.Context, events []hosting.Injected, reject func(index int, cause error)) (done int, err error) {
	s, err := c.sender()
	if err != nil {
		return 0, err
	}
	e := &emission{sender: s, limit: c.limits.Payload, injected: true, reject: func(index int, cause error) error {
		reject(index, cause)
		return nil
	}}
	err = e.run(ctx, len(events), func(i int) hosting.Injected { return events[i] })
	return e.done, err
}

func (c *Client) reject(ctx context.Context, e hosting.Injected, cause error) error {
	s, err := c.sender()
	if err != nil {
		return err
	}
	queue := messages.InjectedQueue + strings.ToValidUTF8(e.Stream[:min(len(e.Stream), messages.MaxName-len(messages.InjectedQueue))], "")
	payload := append(messages.AppendField(nil, messages.ToError(cause).Message), e.JSON...)
	return s.enqueue(ctx, func() error {
		s.deliver(messages.QueueShard(queue), messages.Reject, 0, queue, payload)
		return nil
	})
}

// readerOf finds some type that reads a stream, whose nodes therefore know the stream's own type.
func (s *sender) readerOf(ctx context.Context, stream string) (reader *messages.ElementType, err error) {
	if err := messages.CheckName("stream", stream); err != nil {
		return nil, err
	}
	err = s.enqueue(ctx, func() (err error) {
		reader, err = s.outlet.Reader(stream)
		return err
	})
	return reader, err
}

// convert has any node with a PE type do what needs the types of its values.
func (s *sender) convert(ctx context.Context, t *messages.ElementType, name string, how *messages.Conversion, argument []byte) ([]byte, error) {
	shard := messages.ShardID(t.ID(), rand.IntN(min(len(t.Shards), messages.KeyShards)))
	readings, err := s.read(ctx, t, &messages.Read{Kind: messages.Read_CONVERT, Name: name, Shards: []uint64{shard}, Conversion: how, Argument: argument})
	if len(readings) == 0 {
		return nil, err
	}
	if readings[0].Error != nil {
		return nil, &conversionError{readings[0].Error.Err()}
	}
	return readings[0].Value, nil
}

// conversionError is the fault of what was converted, and not the grid's.
type conversionError struct{ error }

func (e *conversionError) Unwrap() error { return e.error }

// emission has workers turn groups of events into deliveries side by side, and queues those in order.
type emission struct {
	sender   *sender
	limit    int64
	injected bool
	reject   func(index int, cause error) error
	done     int
}

// chunk is consecutive events. Those of one stream and one kind are converted in groups.
type chunk struct {
	filling map[groupKey]*group
	latest  *group // of those, which spares most events the map
	groups  []*group
	groupOf []*group // by event
}

type groupKey struct {
	stream  string
	keyless bool
}

type group struct {
	groupKey
	texts     []byte
	addressed []byte
	failure   error // of all its events
}

func (e *emission) run(ctx context.Context, count int, event func(int) hosting.Injected) error {
	for next := 0; next < count; {
		c := &chunk{filling: map[groupKey]*group{}}
		for size := 0; next < count && size < chunkBytes; next++ {
			size += c.add(event(next), e.limit) + 1
		}
		conversions, converting := errgroup.WithContext(ctx)
		conversions.SetLimit(groupsAtOnce)
		for _, g := range c.groups {
			conversions.Go(func() error { return e.convert(converting, g) })
		}
		if err := conversions.Wait(); err != nil {
			return err
		}
		if err := e.queue(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (c *chunk) add(e hosting.Injected, limit int64) (size int) {
	if err := messages.CheckPayload("an event", len(e.JSON), limit); err != nil {
		c.groupOf = append(c.groupOf, &group{failure: err})
		return 0
	}
	key := groupKey{e.Stream, e.Keyless}
	g := c.latest
	if g == nil || g.groupKey != key {
		g = c.filling[key]
	}
	if g == nil || len(g.texts) >= groupBytes {
		full := g
		if g = (&group{groupKey: key}); full != nil { // so it is likely to fill too
			g.texts = make([]byte, 0, groupBytes+groupBytes/16)
		}
		c.filling[key], c.groups = g, append(c.groups, g)
	}
	g.texts, c.groupOf, c.latest = messages.AppendField(g.texts, e.JSON), append(c.groupOf, g), g
	return len(e.JSON)
}

// convert returns only the grid's errors. The group keeps its own.
func (e *emission) convert(ctx context.Context, g *group) error {
	if g.failure = messages.CheckName("stream", g.stream); g.failure != nil {
		return nil
	}
	reader, err := e.sender.readerOf(ctx, g.stream)
	if errors.Is(err, ErrNotFound) {
		g.failure = err
		return nil
	}
	if err == nil {
		g.addressed, err = e.sender.convert(ctx, reader, g.stream, &messages.Conversion{Injected: e.injected, Keyless: g.keyless}, g.texts)
	}
	if _, ofCode := errors.AsType[*conversionError](err); ofCode {
		g.failure = err
		return nil
	}
	return err
}

func (e *emission) queue(ctx context.Context, c *chunk) error {
	for len(c.groupOf) > 0 {
		var failure error
		if err := e.sender.enqueue(ctx, func() (err error) {
			for ; len(c.groupOf) > 0; c.groupOf, e.done = c.groupOf[1:], e.done+1 {
				failure, err = e.queueNext(c.groupOf[0])
				if failure != nil || err != nil {
					break
				}
			}
			return err
		}); err != nil {
			return err
		}
		if failure == nil {
			continue
		}
		if err := e.reject(e.done, failure); err != nil {
			return err
		}
		c.groupOf, e.done = c.groupOf[1:], e.done+1
	}
	return nil
}

// queueNext queues a group's next event whole, or returns the event's failure, or else why it must be tried again.
func (e *emission) queueNext(g *group) (failure, again error) {
	if g.failure != nil {
		return g.failure, nil
	}
	event, rest := messages.Unpack(g.addressed)
	if event[0] == messages.Unaddressed {
		cause := &messages.Error{}
		err := cause.UnmarshalVTUnsafe(event[1:])
		g.addressed = rest
		return cmp.Or(err, cause.Err()), nil
	}
	for shard, d := range deliveriesOf(event[1:]) {
		if messages.ShardIndex(shard) >= messages.KeyShards {
			continue
		}
		if err := e.sender.admit(messages.ShardType(shard), d.Kind == messages.Unkeyed); err != nil {
			return nil, err
		}
	}
	for shard, d := range deliveriesOf(event[1:]) {
		e.sender.deliver(shard, d.Kind, d.Route, string(d.Key), d.Payload)
	}
	g.addressed = rest
	return nil, nil
}

func deliveriesOf(event []byte) iter.Seq2[uint64, messages.Delivery] {
	return func(yield func(uint64, messages.Delivery) bool) {
		for len(event) > 0 {
			shard := binary.BigEndian.Uint64(event)
			var d messages.Delivery
			d, event, _ = messages.CutDelivery(event[8:])
			if !yield(shard, d) {
				return
			}
		}
	}
}

// SubscribeJSON is Subscribe for a program that lacks the stream's type. Each event is valid until the next.
func (c *Client) SubscribeJSON(ctx context.Context, stream string) (iter.Seq2[[]byte, error], error) {
	f, err := c.openFeed(ctx, stream, nil)
	if err != nil {
		return nil, err
	}
	return f.payloads(ctx), nil
}

// AskJSON is Ask for a program that lacks the method's types.
func (c *Client) AskJSON(ctx context.Context, pe, method, key string, in []byte, opts ...AskOption) ([]byte, error) {
	s, err := c.sender()
	if err = cmp.Or(err, messages.CheckPayload("a method's input", len(in), c.limits.Payload)); err != nil {
		return nil, err
	}
	t, err := s.elementType(ctx, pe, false, func(e *messages.ElementSignature) error {
		return agree("method", e, cmp.Or(messages.Named(e.Methods, method), &messages.Signature{Name: method}), e.Methods)
	})
	if err != nil {
		return nil, err
	}
	payload, err := s.convert(ctx, t, method, &messages.Conversion{Kind: messages.Conversion_INPUT}, in)
	if err == nil {
		payload, err = c.ask(ctx, func() (*messages.ElementType, error) { return t, nil }, method, key, payload, opts)
	}
	if err != nil {
		return nil, err
	}
	return s.convert(ctx, t, method, &messages.Conversion{Kind: messages.Conversion_RESULT}, payload)
}
