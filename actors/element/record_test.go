package element

import (
	"fmt"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

func TestTheJournalLetsGoOfPEsThatAreDeleted(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		r := &rig{TB: t, now: time.Unix(1, 0)}
		r.restart()
		// Each PE gets its events in one part, and the receipts leave the shard.
		emit := func(do string, events int) (stored int) {
			for key := range 4 {
				part := &messages.Part{Shard: shardID, Sender: messages.Transient}
				payload := must(hosting.Of(orders).Codec.Coder().Encode(order{ID: 1 << 60, Do: do}))
				for range events {
					part.Packed = messages.AppendDelivery(part.Packed, messages.Event, signature.Inputs[0].Route, fmt.Sprint(key), payload)
				}
				r.client.Push(part)
				r.send()
				r.commit()
				r.step(&messages.Acks{Acks: r.unacked})
			}
			for _, f := range r.journal {
				stored += len(f.Data)
			}
			return stored
		}
		emit("", 1000)
		r.lane.shards[shardID].checkpoint()
		before := emit("", 1)
		if restart {
			r.restart()
		}
		if after := emit("delete", 1); before < checkpointBytes || after > 1000 {
			t.Fatalf("%d bytes were stored before the deletions, and %d after", before, after)
		}
	}
}
