package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Subscribe yields the events of a public stream, from when it returns. Each
// comes once, in order per sender, and only when the state that emitted it has
// committed. Any error ends the loop, and one says so if events were missed.
func Subscribe[E any](ctx context.Context, c *Client, s *actors.Stream[E]) iter.Seq2[E, error] {
	f, failure := c.openFeed(ctx, s.Name(), hosting.Of(s).Codec.Shape())
	return func(yield func(E, error) bool) {
		var e E
		if failure != nil {
			yield(e, failure)
			return
		}
		events := hosting.Of(s).Codec.Coder()
		defer events.Release()
		for payload, err := range f.payloads(ctx) {
			e = *new(E)
			if err == nil {
				e, err = events.Decode(payload)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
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

func (f *feed) payloads(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var err error
		for ; err == nil; err = f.poll(ctx) {
			for len(f.unread) > 0 {
				var payload []byte
				payload, f.unread = messages.Unpack(f.unread)
				if !yield(payload, nil) {
					return
				}
			}
		}
		yield(nil, err)
	}
}

func (f *feed) poll(ctx context.Context) error {
	readings, err := f.sender.read(ctx, f.elements, &messages.Read{Kind: messages.Read_FEED, Name: f.name, Argument: f.cursor, Conversion: f.asJSON})
	if err == nil {
		f.unread = readings[0].Value
		f.cursor = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, readings[0].Digest), uint64(readings[0].Count))
	}
	return err
}
