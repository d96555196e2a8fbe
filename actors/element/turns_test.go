package element

import (
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

func TestAPartThatIsSentAgainWhileItWaitsIsAcknowledgedTheNewWay(t *testing.T) {
	const sender, events = messages.Transient + 1, 30
	const oldWay, newWay = sender | messages.Direct, sender
	r := &rig{TB: t, now: time.Unix(1, 0), pace: slice / 2}
	r.restart()
	event := must(must(codec.For[order]()).Coder().Encode(order{Key: "k"}))
	part := &messages.Part{Shard: shardID, Sender: sender}
	for range events {
		part.Packed = messages.AppendDelivery(part.Packed, messages.Event, signature.Inputs[0].Route, "k", event)
	}
	r.client.Push(part)
	r.step(&messages.Events{From: oldWay, Parts: []*messages.Part{part}})
	if len(r.lane.waiting) == 0 {
		t.Fatal("the part was handled in one slice")
	}
	r.step(&messages.Events{From: newWay, Parts: []*messages.Part{part}})
	for len(r.lane.waiting) > 0 || r.committing != nil {
		r.step(nil)
		r.commit()
	}
	if !slices.Equal(r.ackedTo, []uint64{newWay}) || len(r.receipts) != events {
		t.Errorf("%d of %d events took effect, and it acknowledged to %x, want %x", len(r.receipts), events, r.ackedTo, uint64(newWay))
	}
}
