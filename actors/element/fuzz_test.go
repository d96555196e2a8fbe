package element

import (
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

func soloWithOrders(t testing.TB) *Solo {
	s := NewSolo(t.Context(), registry, "ledger", "k", time.Unix(1, 0))
	for _, do := range []string{"", "fail"} {
		_, _ = s.Deliver(messages.Event, signature.Inputs[0].Route, must(hosting.Of(orders).Codec.Coder().Encode(order{Key: "k", Do: do})))
	}
	return s
}

// reload gives a new shard a record, and returns the shard's own full record.
func reload(l *lane, record []byte) (*shard, []byte, error) {
	ld := &loader{shard: newShard(l, shardID, 1), states: map[string]stored{}}
	if err := ld.apply(record); err != nil {
		return nil, nil, err
	}
	ld.finish()
	return ld.shard, fullRecord(ld.shard), nil
}

func fullRecord(s *shard) (record []byte) {
	s.lane.fragments = nil
	s.checkpoint()
	for _, f := range s.lane.fragments {
		record = append(record, f.Data...)
	}
	return record
}

func FuzzRecord(f *testing.F) {
	f.Add(fullRecord(soloWithOrders(f).shard))
	f.Add(must((&messages.Record{States: []byte("\x01k\x01\x80")}).MarshalVT()))
	f.Fuzz(func(t *testing.T, record []byte) {
		l := soloWithOrders(t).lane
		first, written, err := reload(l, record)
		if err != nil {
			return
		}
		if second, _, err := reload(l, written); err != nil || len(second.entries) != len(first.entries) || len(second.letters) != len(first.letters) {
			t.Errorf("what it has loaded and written does not load alike: %v", err)
		}
	})
}

func FuzzPart(f *testing.F) {
	event := must(hosting.Of(orders).Codec.Coder().Encode(order{Key: "k", Do: "panic"}))
	for kind := range messages.Reject + 1 {
		f.Add(messages.AppendDelivery(messages.AppendDelivery(nil, kind, signature.Inputs[0].Route, "k", event), kind, 0, "k", make([]byte, 8)))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		const sender = messages.Transient + 1
		s := soloWithOrders(t)
		s.step(&messages.Events{Parts: []*messages.Part{{Shard: shardID, Sender: sender, Number: 1, Packed: packed}}})
		s.step(&messages.Read{Kind: messages.Read_LETTERS, Shards: []uint64{shardID}})
		if _, _, err := reload(s.lane, fullRecord(s.shard)); err != nil || s.shard.rows[sender].GetNumber() != 1 {
			t.Errorf("the part is not handled, or leaves a shard that does not load: %v", err)
		}
	})
}
