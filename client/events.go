package client

import (
	"context"
	"errors"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// Emit sends an event to every PE that reads the stream. It takes effect exactly
// once, and in order with this client's other events for the same PE. Emit waits
// only while too much is unacknowledged; Flush waits for the effect.
func Emit[E any](ctx context.Context, c *Client, s *actors.Stream[E], e E) error {
	sender, err := c.sender()
	if err != nil {
		return err
	}
	return sender.enqueue(ctx, func() error { return hosting.Route(&sender.outlet, hosting.Of(s), e) })
}

// Flush returns once all that this client has emitted has taken effect, or is in
// the dead letters, and all that it has sent is in its queue. It reports the messages that were refused since the last call.
func (c *Client) Flush(ctx context.Context) error { return c.finish(ctx, (*sender).flush) }

// Settle is Flush that also waits for all that the client's events and Asks have
// caused, through any chain of PEs. It does not wait for timers, nor for other
// clients. It may not return while this client goes on emitting.
func (c *Client) Settle(ctx context.Context) error { return c.finish(ctx, (*sender).settle) }

// finish waits for the messages that LimitPosts holds back and then for the sender, and reports what was refused.
func (c *Client) finish(ctx context.Context, wait func(*sender, context.Context) error) (err error) {
	s := c.elements.Load()
	if s == nil {
		return nil
	}
	if p := c.pacer.Load(); p != nil {
		err = p.flush(ctx)
	}
	if err == nil {
		err = wait(s, ctx)
	}
	return errors.Join(err, s.takeRefusals(c.tag))
}

// settle knows that nothing is under way when two waves in a row find every outbox empty, and no shard has emitted between them.
func (s *sender) settle(ctx context.Context) error {
	var (
		busyWaves uint32
		wasQuiet  bool
		previous  uint64
	)
	for {
		if err := s.flush(ctx); err != nil {
			return err
		}
		open, digest, err := s.patientWave(ctx)
		switch {
		case err != nil:
			return err
		case open > 0:
			wasQuiet, busyWaves = false, busyWaves+1
			messages.Sleep(ctx, messages.Backoff(2*time.Millisecond, 50*time.Millisecond, busyWaves))
		case wasQuiet && digest == previous:
			return nil
		default:
			wasQuiet, previous = true, digest
		}
	}
}

// patientWave gives a shard that dead letters have held up the time to try again, since those may be gone.
func (s *sender) patientWave(ctx context.Context) (open int64, digest uint64, err error) {
	open, digest, err = s.wave(ctx)
	if errors.Is(err, ErrLimit) && messages.Sleep(ctx, 2*messages.LongPause) {
		return s.wave(ctx)
	}
	return open, digest, err
}

func (s *sender) wave(ctx context.Context) (open int64, digest uint64, err error) {
	s.mu.Lock()
	types := s.table.GetTypes()
	s.mu.Unlock()
	for _, t := range types {
		if !t.Defined() {
			continue
		}
		readings, err := s.read(ctx, t, &messages.Read{Kind: messages.Read_SETTLED})
		if err != nil {
			return 0, 0, err
		}
		for _, reading := range readings {
			open, digest = open+reading.Count, digest+reading.Digest
		}
	}
	return open, digest, nil
}
