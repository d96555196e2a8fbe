package jsonl

import (
	"context"
	"iter"
	"sync"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	itemBytes = 64
	slabBytes = 64 << 10
)

// Intake joins a goroutine that reads to one that takes whatever has been read,
// so that batches are large when input is plenty, and a pipe's lines are not held back.
type Intake[T any] struct {
	limit       int
	slab        []byte // the reader's
	added, room chan struct{}

	mu     sync.Mutex
	items  []T
	bytes  int
	closed bool
}

// NewIntake makes one in which limit bytes wait for the consumer before the reader does.
func NewIntake[T any](limit int) *Intake[T] {
	return &Intake[T]{limit: limit, added: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

// Keep copies text for an item, without an allocation for each.
func (in *Intake[T]) Keep(text []byte) []byte {
	if len(text) > cap(in.slab)-len(in.slab) {
		in.slab = make([]byte, 0, max(slabBytes, len(text)))
	}
	from := len(in.slab)
	in.slab = append(in.slab, text...)
	return in.slab[from:len(in.slab):len(in.slab)]
}

// Add reports false if ctx has ended while it waited for room.
func (in *Intake[T]) Add(ctx context.Context, item T, size int) bool {
	in.mu.Lock()
	in.items, in.bytes = append(in.items, item), in.bytes+size+itemBytes
	first, full := len(in.items) == 1, in.bytes >= in.limit
	in.mu.Unlock()
	if first {
		messages.Wake(in.added)
	}
	for full {
		select {
		case <-in.room:
		case <-ctx.Done():
			return false
		}
		in.mu.Lock()
		full = in.bytes >= in.limit
		in.mu.Unlock()
	}
	return true
}

// Close says that nothing more will be added.
func (in *Intake[T]) Close() {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	messages.Wake(in.added)
}

// Batches yields all that has been added, until Close or the end of ctx. A batch is valid until the next.
func (in *Intake[T]) Batches(ctx context.Context) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var batch []T
		for closed := false; !closed; {
			select {
			case <-in.added:
			case <-ctx.Done():
				return
			}
			clear(batch)
			in.mu.Lock()
			batch, in.items, in.bytes, closed = in.items, batch[:0], 0, in.closed
			in.mu.Unlock()
			messages.Wake(in.room)
			if len(batch) > 0 && !yield(batch) {
				return
			}
		}
	}
}
