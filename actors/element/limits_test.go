package element

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/actorgrid/actorgrid/messages"
)

func TestASubscriberIsToldWhenItHasFallenOutOfTheFeed(t *testing.T) {
	t.Parallel()
	s := soloWithOrders(t).shard
	fromStart := func() error {
		s.lane.out = nil
		s.subscribe(&messages.Read{Argument: binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, s.sender), 0)}, false)
		s.lane.flush()
		s.lane.committed()
		return s.lane.out[len(s.lane.out)-1].(*messages.Reading).Error.Err()
	}
	chunk := make([]byte, 1<<20)
	for range 16 {
		s.feed.add(chunk)
	}
	if err := fromStart(); err != nil {
		t.Errorf("16 MiB behind: %v", err)
	}
	s.feed.add(chunk)
	if err := fromStart(); !errors.Is(err, messages.ErrLimit) {
		t.Errorf("17 MiB behind: %v", err)
	}
}

func TestOpenRepliesEndAtTheirLimit(t *testing.T) {
	t.Parallel()
	b := &soloWithOrders(t).lane.batch
	b.steps, b.replyBytes = make([]step, 2), 256<<20-1
	if err := b.reply(0, []byte{1}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if err := b.reply(1, []byte{1}); !errors.Is(err, messages.ErrLimit) {
		t.Errorf("past the limit: %v", err)
	}
}
