package messages

import (
	"runtime"
	"sync/atomic"
)

const (
	batcherIdle int32 = iota
	batcherDraining
	batcherDirty // draining, and more has come since the round began
)

// inlineRounds bounds how long Now borrows its caller, which may be a
// connection's reader with more to read.
const inlineRounds = 4

// Batcher lets batches form by themselves: work goes at once when nothing is
// under way, and gathers while something is. It has no timer. Its owner queues
// work under a lock of its own and then calls Now or Soon.
type Batcher struct {
	// Drain handles what has gathered. Calls never overlap. With borrowed set
	// it runs on a caller of Now and must not block; it returns false to be
	// called again on a goroutine of its own.
	Drain func(borrowed bool) (done bool)

	state atomic.Int32
}

// Now drains on the caller's goroutine if the batcher is idle, which saves a
// wake-up when latency matters.
func (b *Batcher) Now() {
	if !b.claim() {
		return
	}
	for range inlineRounds {
		b.state.Store(batcherDraining)
		if !b.Drain(true) {
			break
		}
		if b.state.CompareAndSwap(batcherDraining, batcherIdle) {
			return
		}
	}
	go b.run()
}

// Soon drains on another goroutine, so that the caller can add more meanwhile.
func (b *Batcher) Soon() {
	if b.claim() {
		go func() {
			runtime.Gosched() // a new goroutine runs next, ahead of others that are about to add theirs
			b.run()
		}()
	}
}

func (b *Batcher) claim() bool {
	return b.state.Load() != batcherDirty && b.state.Swap(batcherDirty) == batcherIdle
}

func (b *Batcher) run() {
	for {
		b.state.Store(batcherDraining)
		if b.Drain(false) && b.state.CompareAndSwap(batcherDraining, batcherIdle) {
			return
		}
	}
}
