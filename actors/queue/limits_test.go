package queue

import (
	"testing"

	"github.com/actorgrid/actorgrid/messages"
)

func TestLiveMessagesPastTheirLimitAreCounted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.add("")
	w.commit()
	q, packed := w.shard.queues["q"], make([]byte, 1<<20)
	for posted := range int64(66) {
		q.broadcast(&messages.Span{First: w.shard.number(1), Count: 1, Version: messages.FlagLive, Packed: packed})
		if want := max(posted+1-64, 0); q.missed != want || q.copies[0].listeners[0].missed != want {
			t.Fatalf("of %d MiB it has missed %d", posted+1, q.missed)
		}
	}
}
