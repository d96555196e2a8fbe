package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// DeadLetter is an event, or a timer's tick, whose handler failed.
type DeadLetter struct {
	ID     string          `json:"id"`
	PE     string          `json:"pe"`
	Key    string          `json:"key"`
	Stream string          `json:"stream,omitempty"` // empty for a timer
	Event  json.RawMessage `json:"event,omitempty"`
	Error  string          `json:"error"`
	Stack  string          `json:"stack,omitempty"`
	At     time.Time       `json:"at"`

	shard, id uint64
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
		if !t.Defined() {
			continue
		}
		readings, err := s.read(ctx, t, &messages.Read{Kind: messages.Read_LETTERS})
		if err != nil {
			return nil, 0, err
		}
		for _, reading := range readings {
			total += reading.Count
			for _, l := range reading.Letters {
				d, _, _ := messages.CutDelivery(l.Delivery)
				letters = append(letters, DeadLetter{
					ID: fmt.Sprintf("%016x", l.Id), PE: t.Signature.Name, Key: string(d.Key), Stream: l.Stream, Event: l.Json,
					Error: l.Error.GetMessage(), Stack: l.Error.GetStack(), At: time.Unix(0, l.At), shard: l.Shard, id: l.Id,
				})
			}
		}
	}
	// The IDs of one batch are consecutive.
	slices.SortFunc(letters, func(a, b DeadLetter) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.id, b.id)) })
	return letters, total, nil
}

// Replay hands dead letters to their PEs again, in the order given, and waits
// for that. One that fails again stays under its ID, and none takes effect twice.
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
	for _, letter := range letters {
		if letter.shard == 0 {
			return fmt.Errorf("dead letter %q did not come from DeadLetters", letter.ID)
		}
		if err := s.enqueue(ctx, func() error {
			s.deliver(letter.shard, kind, 0, "", binary.BigEndian.AppendUint64(nil, letter.id))
			return nil
		}); err != nil {
			return err
		}
	}
	return s.flush(ctx)
}
