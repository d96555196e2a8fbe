package element

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type order struct {
	Key, Do string
	ID      int
}

type ledger struct {
	IDs  []int
	Junk any
}

var (
	orders   = actors.NewStream[order]("orders")
	receipts = actors.NewStream[int]("receipts")
	ledgers  = actors.NewPE("ledger", actors.On(orders, func(o order) string { return o.Key }, func(l *ledger, ctx *actors.Context, o order) error {
		l.IDs = append(l.IDs, o.ID)
		receipts.Emit(ctx, o.ID)
		switch o.Do {
		case "delete":
			ctx.Delete()
		case "fail":
			return errors.New("no")
		case "panic":
			ctx.Delete()
			panic("no")
		case "spoil": // the handler succeeds, but its state cannot be stored
			l.Junk = make(chan int)
		}
		return nil
	}))
	registry  = must(hosting.NewRegistry(ledgers))
	signature = registry.ElementSignatures()[0]
	shardID   = messages.ShardID(messages.NameHash("ledger"), 0)
)

// rig plays the journal, the client and the reader of receipts around one shard.
type rig struct {
	rapid.TB
	registry   *hosting.Registry // nil for the ledgers
	lane       *lane
	now        time.Time
	pace       time.Duration
	epoch      uint64
	journal    []*messages.Fragment
	committing *messages.Commit
	client     messages.Sequence
	receipts   []int
	received   uint64
	unacked    []*messages.Ack
	ackedTo    []uint64
}

// restart loses all that is not committed, as a crash or a move does.
func (r *rig) restart() {
	r.epoch++
	r.lane, r.committing = newLane(context.Background(), cmp.Or(r.registry, registry), func(uint64) {}, &sync.RWMutex{}), nil
	outlet := &r.lane.batch.outlet
	outlet.Tap = func(_ string, payload []byte) { outlet.Deliver(1, messages.Event, 0, "", payload) }
	r.step(&messages.Setup{Host: 1, PayloadLimit: 1 << 20})
	r.step(&messages.Table{Types: []*messages.ElementType{{Signature: signature, Shards: []*messages.Shard{{Owner: 1, Epoch: r.epoch}}}}})
	r.step(&messages.Load{Shard: shardID, Epoch: r.epoch, Fragments: r.journal})
	r.client.Rewind(true)
}

func (r *rig) step(m messages.Message) {
	out, _ := r.lane.step(m, func() time.Time {
		r.now = r.now.Add(r.pace) // so that slices end within parts
		return r.now
	})
	for _, message := range out {
		switch m := message.(type) {
		case *messages.Commit:
			r.committing = m
		case *messages.Acks:
			r.ackedTo = append(r.ackedTo, m.To)
			for _, ack := range m.Acks {
				r.client.Ack(ack.Number, func(*messages.Part) {})
			}
		case *messages.Events:
			for _, part := range m.Parts {
				r.takeReceipts(part)
			}
		}
	}
}

func (r *rig) takeReceipts(part *messages.Part) {
	if part.Number > r.received+1 {
		r.Fatalf("part %d follows %d", part.Number, r.received)
	}
	for d, rest, ok := messages.CutDelivery(part.Packed); ok && part.Number > r.received; d, rest, ok = messages.CutDelivery(rest) {
		r.receipts = append(r.receipts, must(hosting.Of(receipts).Codec.Decode(d.Payload)))
	}
	r.received = max(r.received, part.Number)
	r.unacked = append(r.unacked, &messages.Ack{Shard: part.Shard, Sender: part.Sender, Number: r.received})
}

func (r *rig) store() {
	for _, f := range r.committing.GetFragments() {
		r.journal = slices.DeleteFunc(append(r.journal, f), func(old *messages.Fragment) bool {
			return f.KeepFrom > 0 && (old.Epoch < f.Epoch || old.Number < f.KeepFrom)
		})
	}
}

func (r *rig) commit() {
	r.store()
	if r.committing != nil {
		r.committing = nil
		r.step(&messages.Committed{})
	}
}

func (r *rig) send() { r.step(&messages.Events{Parts: r.client.Send(nil, r.client.Last())}) }

func TestEachEventTakesEffectOnceOrLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &rig{TB: t, now: time.Unix(1, 0), pace: rapid.SampledFrom([]time.Duration{0, slice / 3}).Draw(t, "pace")}
		r.restart()
		wantStates, wantReceipts, wantLetters, id := map[string][]int{}, []int(nil), 0, 0
		t.Repeat(map[string]func(*rapid.T){
			"emit": func(t *rapid.T) {
				part := &messages.Part{Shard: shardID, Sender: messages.Transient}
				for range rapid.IntRange(1, 30).Draw(t, "events") {
					id++
					o := order{Key: fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "key")), ID: id}
					o.Do = rapid.SampledFrom([]string{"", "", "", "", "", "fail", "panic", "spoil", "delete"}).Draw(t, "do")
					if o.Do == "delete" && len(part.Packed) > 0 {
						o.Do = "" // a state that is deleted before it is stored cannot have spoiled
					}
					part.Packed = messages.AppendDelivery(part.Packed, messages.Event, signature.Inputs[0].Route, o.Key, must(hosting.Of(orders).Codec.Coder().Encode(o)))
					switch o.Do {
					case "":
						wantStates[o.Key], wantReceipts = append(wantStates[o.Key], id), append(wantReceipts, id)
					case "delete":
						delete(wantStates, o.Key)
						wantReceipts = append(wantReceipts, id)
					default:
						wantLetters++
					}
				}
				r.client.Push(part)
				r.send()
			},
			"repeat": func(*rapid.T) {
				r.client.Rewind(true)
				r.send()
			},
			"next slice": func(*rapid.T) { r.step(nil) },
			"commit":     func(*rapid.T) { r.commit() },
			"acknowledge receipts": func(*rapid.T) {
				acks := r.unacked
				r.unacked = nil
				r.step(&messages.Acks{Acks: acks})
			},
			"checkpoint": func(*rapid.T) {
				s := r.lane.shards[shardID]
				s.logged = math.MaxInt32 // so that this record is a full one
				s.write()
			},
			"crash": func(*rapid.T) { r.restart() },
			"crash before it hears of its commit": func(*rapid.T) {
				r.store()
				r.restart()
			},
		})
		for len(r.client.Parts) > 0 || r.committing != nil {
			r.send()
			r.step(nil)
			r.commit()
		}
		r.restart()

		s, states := r.lane.shards[shardID], map[string][]int{}
		for key, e := range s.entries {
			states[key] = e.state.(*ledger).IDs
		}
		if !maps.EqualFunc(states, wantStates, slices.Equal) || !slices.Equal(r.receipts, wantReceipts) || len(s.letters) != wantLetters {
			t.Fatalf("states %v, receipts %v, %d letters; want %v, %v, %d", states, r.receipts, len(s.letters), wantStates, wantReceipts, wantLetters)
		}
	})
}

func TestAVolatileShardAnswersOnlyWithinItsLease(t *testing.T) {
	cache := actors.NewPE[int]("cache").Volatile()
	volatile, now := must(hosting.NewRegistry(cache)), time.Unix(1, 0)
	l := newLane(t.Context(), volatile, func(uint64) {}, &sync.RWMutex{})
	id := messages.ShardID(messages.NameHash("cache"), 0)
	table := func(owner uint64) *messages.Table {
		return &messages.Table{Types: []*messages.ElementType{{Signature: volatile.ElementSignatures()[0], Shards: []*messages.Shard{{Owner: owner, Epoch: owner}}}}}
	}
	read := &messages.Read{Shards: []uint64{id}}
	for i, c := range []struct {
		after   time.Duration
		message messages.Message
		want    string
	}{
		{0, &messages.Setup{Host: 1}, ""},
		{0, table(1), ""},
		{0, &messages.Load{Shard: id, Epoch: 1}, ""},
		{0, read, "commit "},
		{Lease / 4, &messages.Committed{}, "answer "},
		{0, read, "answer "},
		{Lease * 3 / 4, read, "commit "}, // the lease runs from when the commit began
		{0, table(2), ""},
		{0, &messages.Committed{}, "refusal "},
	} {
		now = now.Add(c.after)
		out, _ := l.step(c.message, func() time.Time { return now })
		got := ""
		for _, m := range out {
			switch reading, isReading := m.(*messages.Reading); {
			case !isReading:
				got += "commit "
			case reading.Refused:
				got += "refusal "
			default:
				got += "answer "
			}
		}
		if got != c.want {
			t.Errorf("step %d gave %q, want %q", i, got, c.want)
		}
	}
}
