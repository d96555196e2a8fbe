package journal

import (
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// tail is the end of a leader's log that is written but not yet synced.
//
// Raft syncs an entry before it sends it, so a commit waits for two syncs in a
// row. With a tail the leader's runs beside its followers'. Raft then counts the
// leader's copy too early, so nothing is applied, here or on a follower, before the tail is past it.
type tail struct {
	syncing atomic.Pointer[syncing]
}

type syncing struct {
	first uint64 // of its entries
	done  chan struct{}
}

// begin syncs the entries from first on in the background. The last sync must be over.
func (t *tail) begin(first uint64, sync func()) {
	s := &syncing{first, make(chan struct{})}
	t.syncing.Store(s)
	go func() {
		sync()
		t.syncing.Store(nil)
		close(s.done)
	}()
}

// await returns once the entries up to index are synced.
func (t *tail) await(index uint64) {
	if s := t.syncing.Load(); s != nil && index >= s.first {
		<-s.done
	}
}

// limit lowers an index to the last that is synced.
func (t *tail) limit(index uint64) uint64 {
	if s := t.syncing.Load(); s != nil {
		return min(index, s.first-1)
	}
	return index
}

// behindTail is a state machine that applies only what its own replica has synced.
type behindTail struct {
	raft.FSM
	tail *tail
}

func (b behindTail) Apply(entry *raft.Log) any {
	b.tail.await(entry.Index)
	return b.FSM.Apply(entry)
}
