package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Emit sends an event to every PE that reads the stream. It takes effect exactly
// once, and in order with this client's other events for the same PE. Emit waits
// only while too much is unacknowledged; Flush waits for the effect.
func Emit[E any](ctx context.Context, c *Client, s *actors.Stream[E], e E) error {
	sender, err := c.sender()
	if err != nil {
		return err
	}
	return sender.enqueue(ctx, func() error { return hosting.Route(&sender.outlet, s.Wire(), e) })
}

// Flush returns once all that this client has emitted has taken effect, or is in
// the dead letters, and all that it has sent is in its queue. It reports the messages that were refused since the last call.
func (c *Client) Flush(ctx context.Context) error {
	s := c.elements.Load()
	if s == nil {
		return nil
	}
	err := c.flushPaced(ctx)
	if err == nil {
		err = s.flush(ctx)
	}
	return errors.Join(err, s.takeRefusals(c.tag))
}

// Settle is Flush that also waits for all that the client's events and Asks have
// caused, through any chain of PEs. It does not wait for timers, nor for other
// clients. It may not return while this client goes on emitting.
func (c *Client) Settle(ctx context.Context) error {
	s := c.elements.Load()
	if s == nil {
		return nil
	}
	err := c.flushPaced(ctx)
	if err == nil {
		err = s.settle(ctx)
	}
	return errors.Join(err, s.takeRefusals(c.tag))
}

// flushPaced waits for the messages that LimitPosts holds back.
func (c *Client) flushPaced(ctx context.Context) error {
	if p := c.pacer.Load(); p != nil {
		return p.flush(ctx)
	}
	return nil
}

// settle knows that nothing is under way when two waves in a row find every outbox empty, and no shard has emitted between them.
func (s *sender) settle(ctx context.Context) error {
	var (
		busyWaves uint32
		wasQuiet  bool
		previous  uint64
	)
	for {
		if err := s.flush(ctx); err != nil {
			return err
		}
		open, digest, err := s.wave(ctx)
		switch {
		case err != nil:
			return err
		case open > 0:
			wasQuiet, busyWaves = false, busyWaves+1
			messages.Sleep(ctx, messages.Backoff(2*time.Millisecond, 50*time.Millisecond, busyWaves))
		case wasQuiet && digest == previous:
			return nil
		default:
			wasQuiet, previous = true, digest
		}
	}
}

func (s *sender) wave(ctx context.Context) (open int64, digest uint64, err error) {
	s.mu.Lock()
	types := s.table.GetTypes()
	s.mu.Unlock()
	for _, t := range types {
		if !t.Defined() {
			continue
		}
		readings, err := s.read(ctx, t, &messages.Read{Kind: messages.Read_SETTLED})
		if err != nil {
			return 0, 0, err
		}
		for _, reading := range readings {
			open, digest = open+reading.Count, digest+reading.Digest
		}
	}
	return open, digest, nil
}

// Subscribe yields the events of a public stream, from when it returns. Each
// comes once, in order per sender, and only when the state that emitted it has
// committed. Any error ends the loop, and one says so if events were missed.
func Subscribe[E any](ctx context.Context, c *Client, s *actors.Stream[E]) iter.Seq2[E, error] {
	f, failure := c.openFeed(ctx, s.Name(), s.Wire().Codec.Shape())
	return func(yield func(E, error) bool) {
		var e E
		if failure != nil {
			yield(e, failure)
			return
		}
		events := s.Wire().Codec.Coder()
		defer events.Release()
		for payload, err := range f.payloads(ctx) {
			if e = *new(E); err == nil {
				e, err = events.Decode(payload)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (f *feed) payloads(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var err error
		for ; err == nil; err = f.poll(ctx) {
			for len(f.unread) > 0 {
				var payload []byte
				if payload, f.unread = messages.Unpack(f.unread); !yield(payload, nil) {
					return
				}
			}
		}
		yield(nil, err)
	}
}

type feed struct {
	sender   *sender
	elements *messages.ElementType
	name     string
	cursor   []byte
	unread   []byte
	asJSON   *messages.Conversion
}

// openFeed without a shape gets JSON.
func (c *Client) openFeed(ctx context.Context, stream string, shape *messages.Shape) (*feed, error) {
	s, err := c.sender()
	if err != nil {
		return nil, err
	}
	t, err := s.elementType(ctx, messages.FeedName(stream), false, func(feed *messages.ElementSignature) error {
		if err := codec.Compatible(&messages.Signature{Input: shape}, &messages.Signature{Input: feed.Inputs[0].Shape}); shape != nil && err != nil {
			return fmt.Errorf("type mismatch on stream %q: %w", stream, err)
		}
		return nil
	})
	if errors.Is(err, ErrNotFound) {
		return nil, messages.Errorf(messages.ErrNotFound, "no node has stream %q marked Public", stream)
	}
	if err != nil {
		return nil, err
	}
	f := &feed{sender: s, elements: t, name: strconv.FormatUint(rand.Uint64(), 36)}
	if shape == nil {
		f.asJSON = &messages.Conversion{}
	}
	return f, f.poll(ctx)
}

func (f *feed) poll(ctx context.Context) error {
	readings, err := f.sender.read(ctx, f.elements, &messages.Read{Kind: messages.Read_FEED, Name: f.name, Argument: f.cursor, Conversion: f.asJSON})
	if err == nil {
		f.unread = readings[0].Value
		f.cursor = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, readings[0].Digest), uint64(readings[0].Count))
	}
	return err
}
