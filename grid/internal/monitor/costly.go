package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	queuesPause  = 3 * time.Second
	lettersPause = 10 * time.Second
	// A costly read that has listed much is put off for longer, by these for each queue and byte.
	pausePerQueue = time.Millisecond
	pausePerByte  = 10 * time.Microsecond

	// costlyWait is how long a snapshot waits for a costly read that it has begun, and costlyLimit how long that may take.
	costlyWait  = 500 * time.Millisecond
	costlyLimit = 10 * time.Second

	shownLetters = 20
)

// costly is the latest answer of a read that visits every shard. Such a read runs seldom, and holds no snapshot up for long.
type costly[T any] struct {
	mu      sync.Mutex
	value   T
	err     error
	running bool
	due     time.Time
}

// get begins another read if one is due. A read says how long to pause after it.
func (c *costly[T]) get(ctx context.Context, group *sync.WaitGroup, read func(context.Context) (T, time.Duration, error)) (T, error) {
	c.mu.Lock()
	begin := !c.running && time.Now().After(c.due)
	c.running = c.running || begin
	c.mu.Unlock()
	if begin {
		ctx, cancel := context.WithTimeout(ctx, costlyLimit)
		group.Go(func() {
			defer cancel()
			value, pause, err := read(ctx)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.running, c.due, c.err = false, time.Now().Add(pause), err
			if err == nil {
				c.value = value
			}
		})
		select {
		case <-ctx.Done():
		case <-time.After(costlyWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.err
}

func (m *Monitor) readQueues(ctx context.Context) ([]client.QueueStatus, time.Duration, error) {
	queues, err := m.client.Queues(ctx)
	return queues, queuesPause + time.Duration(len(queues))*pausePerQueue, err
}

func (m *Monitor) readLetters(ctx context.Context) (Letters, time.Duration, error) {
	all, total, err := m.client.DeadLetters(ctx)
	letters, bytes := Letters{At: time.Now(), Total: total}, 0
	for _, l := range slices.Backward(all) {
		const overhead = 100
		bytes += overhead + len(l.Event) + len(l.Error) + len(l.Stack)
		if len(letters.Latest) < shownLetters {
			letters.Latest = append(letters.Latest, Letter{
				ID: l.ID, At: l.At, PE: clip(l.PE), Key: clip(l.Key), Stream: clip(l.Stream), Queue: clip(l.Queue), Procedure: clip(l.Procedure),
				Event: clip(string(l.Event)), Error: clip(l.Error), Stack: messages.Clip(l.Stack, 8<<10),
			})
		}
	}
	return letters, lettersPause + time.Duration(bytes)*pausePerByte, err
}

func clip(text string) string { return messages.Clip(text, 1<<10) }
