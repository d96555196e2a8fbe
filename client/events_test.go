package client

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

func TestSettleWaitsForAShardThatWasHeldUpToTryAgain(t *testing.T) {
	for name, c := range map[string]struct {
		heldUp time.Duration
		want   error
	}{
		"the dead letters are gone": {messages.LongPause, nil}, // which it learns only when it sends again
		"the dead letters stay":     {time.Hour, ErrLimit},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tally := &messages.ElementType{Signature: &messages.ElementSignature{Name: "tally"}, Shards: []*messages.Shard{{Owner: 1}}, Stores: []string{"a"}}
				s := &sender{ctx: t.Context(), table: &messages.Table{Types: []*messages.ElementType{tally}}, reads: map[uint64]*read{}}
				began := time.Now()
				s.batcher.Drain = func(bool) bool { // plays the shard
					for _, p := range s.outbox {
						m := p.message.(*messages.Read)
						reading := &messages.Reading{Id: m.Id, Shards: m.Shards}
						if time.Since(began) <= c.heldUp {
							reading.Error = messages.LettersFull("tally", 1)
						}
						s.takeReading(reading)
					}
					s.outbox = nil
					return true
				}
				if err := s.settle(t.Context()); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}
