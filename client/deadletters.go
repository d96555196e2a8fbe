package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// DeadLetter is an event, a timer's tick or a message whose handler failed, or a message that had none.
type DeadLetter struct {
	ID     string `json:"id"`
	PE     string `json:"pe,omitempty"`
	Key    string `json:"key,omitempty"`
	Stream string `json:"stream,omitempty"` // empty for a timer
	// A message has these in place of the last three.
	Queue     string `json:"queue,omitempty"`
	Instance  string `json:"instance,omitempty"`
	Procedure string `json:"procedure,omitempty"`

	Event json.RawMessage `json:"event,omitempty"` // or the message's argument
	Error string          `json:"error"`
	Stack string          `json:"stack,omitempty"`
	At    time.Time       `json:"at"`

	shard, id uint64
	message   []byte // as its queue needs it to post it again
	injected  []byte // the text of an event that never reached a PE
}

// DeadLetters lists the grid's dead letters, oldest first, and counts them. The
// list stops at 16 MiB a slot, so it can be shorter than the count.
func (c *Client) DeadLetters(ctx context.Context) (letters []DeadLetter, total int64, err error) {
	s, err := c.sender()
	if err != nil {
		return nil, 0, err
	}
	table, err := s.refresh(ctx)
	if err != nil {
		return nil, 0, err
	}
	for _, t := range table.Types {
		if !t.Defined() && t.ID() != queueType {
			continue
		}
		readings, err := s.read(ctx, t, &messages.Read{Kind: messages.Read_LETTERS})
		if err != nil {
			return nil, 0, err
		}
		for _, reading := range readings {
			total += reading.Count
			for _, l := range reading.Letters {
				letters = append(letters, deadLetter(t.Signature.Name, l))
			}
		}
	}
	// The IDs of one batch are consecutive.
	slices.SortFunc(letters, func(a, b DeadLetter) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.id, b.id)) })
	return letters, total, nil
}

func deadLetter(pe string, l *messages.DeadLetter) DeadLetter {
	letter := DeadLetter{ID: fmt.Sprintf("%016x", l.Id), Error: l.Error.GetMessage(), Stack: l.Error.GetStack(), At: time.Unix(0, l.At), shard: l.Shard, id: l.Id}
	d, _, _ := messages.CutDelivery(l.Delivery)
	if d.Kind != messages.Post {
		letter.PE, letter.Key, letter.Stream, letter.Event = pe, string(d.Key), l.Stream, l.Json
		return letter
	}
	letter.ID, letter.Queue, letter.message = fmt.Sprintf("%x-%x", messages.ShardIndex(l.Shard), l.Id), string(d.Key), d.Payload
	if envelope, ok := messages.OpenEnvelope(d.Payload[8:]); ok { // after the ID of the copy that it failed in
		head := envelope.Head()
		letter.Instance, letter.Procedure = head.Instance, head.Procedure
		letter.Event, _ = codec.ToJSON(&head, envelope.Argument) // one that JSON cannot show is listed without
		if stream, injected := strings.CutPrefix(letter.Queue, messages.InjectedQueue); injected && head.Procedure == "" {
			letter.Stream, letter.Queue, letter.message, letter.injected = stream, "", nil, envelope.Argument
			if !json.Valid(envelope.Argument) {
				letter.Event, _ = json.Marshal(string(envelope.Argument)) // a string always encodes
			}
		}
		if !json.Valid(slices.Concat([]byte("[[[["), letter.Event, []byte("]]]]"))) { // so deep that it would fail a whole list
			letter.Event = nil
		}
	}
	return letter
}

// Replay hands dead letters to their PEs again, in the order given, and waits
// for that. One that fails again stays under its ID, and none takes effect twice.
// A message is posted anew: to the listener or group that it failed in, or to all if that is gone.
func (c *Client) Replay(ctx context.Context, letters ...DeadLetter) error {
	return c.resolve(ctx, messages.Replay, letters)
}

// Discard deletes dead letters.
func (c *Client) Discard(ctx context.Context, letters ...DeadLetter) error {
	return c.resolve(ctx, messages.Discard, letters)
}

func (c *Client) resolve(ctx context.Context, kind messages.DeliveryKind, letters []DeadLetter) error {
	s, err := c.sender()
	if err != nil {
		return err
	}
	// The client's own events may be waiting for room among the letters, and would be ahead of this.
	// A replay still goes with them if it can, so that Settle waits for what it causes.
	if t := s.trouble.Load(); kind == messages.Discard || (t != nil && errors.Is(t.cause, ErrLimit)) {
		s = c.startSender()
		defer func() {
			s.cancel(errClientClosed) // so that close does not wait again for what has failed
			_ = s.close()
		}()
	}
	var refusals error
	for _, letter := range letters {
		if letter.shard == 0 {
			refusals = cmp.Or(refusals, fmt.Errorf("dead letter %q did not come from DeadLetters", letter.ID))
			continue
		}
		kind := kind
		if letter.injected != nil && kind == messages.Replay {
			refusal, err := c.injectAgain(ctx, s, letter)
			if err != nil {
				return fmt.Errorf("dead letter %q: %w", letter.ID, err)
			}
			if refusal != nil { // it stays, and holds up no other
				refusals = cmp.Or(refusals, fmt.Errorf("dead letter %q: %w", letter.ID, refusal))
				continue
			}
			kind = messages.Discard
		}
		if err := s.enqueue(ctx, func() error {
			s.deliver(letter.shard, kind, 0, letter.Queue, append(binary.BigEndian.AppendUint64(nil, letter.id), letter.message...))
			return nil
		}); err != nil {
			return err
		}
	}
	return cmp.Or(s.flush(ctx), refusals)
}

// injectAgain returns once the event has taken effect, so that its letter is not deleted sooner.
func (c *Client) injectAgain(ctx context.Context, s *sender, letter DeadLetter) (refusal, err error) {
	event := hosting.Injected{Stream: letter.Stream, JSON: letter.injected}
	if _, err := c.inject(ctx, []hosting.Injected{event}, func(_ int, cause error) { refusal = cause }); err != nil {
		return nil, err
	}
	return refusal, s.flush(ctx)
}
