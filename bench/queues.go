package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// These keep either side's publisher from so outrunning its subscriber that messages are dropped.
const (
	liveWindow      = 256 << 10
	liveWindowBytes = 32 << 20
)

var note = actors.NewProcedure[[]byte]("note")

// tally checks that numbered messages come once each, and in order unless they have many senders.
type tally struct {
	size    int
	seen    []bool
	ordered bool
	count   atomic.Int64
	done    chan error
}

func newTally(size, count int, ordered bool) *tally {
	return &tally{size: size, seen: make([]bool, count), ordered: ordered, done: make(chan error, 1)}
}

func (t *tally) add(payload []byte) {
	var err error
	i, before := indexOf(payload, t.size), t.count.Load()
	if i < 0 || i >= len(t.seen) || t.seen[i] || (t.ordered && int64(i) != before) {
		err = errWrongResult
	} else {
		t.seen[i] = true
	}
	if t.count.Store(before + 1); (err != nil || int(before)+1 == len(t.seen)) && len(t.done) == 0 {
		t.done <- err
	}
}

// publish sends every message.
func (t *tally) publish(send func(payload []byte) error) error {
	payload, window := newNumbered(t.size), min(liveWindow, liveWindowBytes/t.size)
	allowed, deadline := 0, time.Now().Add(time.Minute)
	for i := range t.seen {
		for i >= allowed && len(t.done) == 0 {
			if allowed = int(t.count.Load()) + window; i < allowed {
				break
			}
			if time.Sleep(time.Millisecond); time.Now().After(deadline) {
				return t.missing()
			}
		}
		if err := send(payload.at(i)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) wait() error {
	select {
	case err := <-t.done:
		return err
	case <-time.After(time.Minute):
		return t.missing()
	}
}

func (t *tally) missing() error {
	return fmt.Errorf("only %d of %d messages have come", t.count.Load(), len(t.seen))
}

// queueRate is the messages a second from one client to a listener of another. Each round has a new queue, on whichever node that falls.
func queueRate(nodes, size, count int, ordered bool, post func(context.Context, *client.Client, actors.Address, *tally) error) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		sender, err := l.settledGrid(ctx, nodes)
		if err != nil {
			return 0, err
		}
		receiver, err := client.Dial(ctx, l.first, client.Keys(l.dir))
		if err != nil {
			return 0, err
		}
		defer receiver.Close()
		t, to := newTally(size, count, ordered), actors.Address{Queue: rand.Text()[:8]}
		listener := receiver.Listener(note.Handle(func(_ context.Context, _ actors.Message, payload []byte) error {
			t.add(payload)
			return nil
		}))
		if err := listener.Listen(ctx, to.Queue); err != nil {
			return 0, err
		}
		go func() {
			if err := listener.Serve(ctx); !errors.Is(err, client.ErrClosed) {
				fmt.Fprintln(os.Stderr, "the listener stops:", err)
			}
		}()
		began := time.Now()
		if err := errors.Join(post(ctx, sender, to, t), sender.Flush(ctx)); err != nil {
			return 0, err
		}
		err = t.wait()
		return perSecond(count, began), err
	}
}

func liveMessages(size, count int) trial {
	return queueRate(2, size, count, true, func(ctx context.Context, c *client.Client, to actors.Address, t *tally) error {
		return t.publish(func(payload []byte) error { return client.Post(ctx, c, to, note, payload, actors.Live) })
	})
}

func storedMessages(size, count int) trial {
	return queueRate(3, size, count, true, func(ctx context.Context, c *client.Client, to actors.Address, t *tally) error {
		return t.publish(func(payload []byte) error { return client.Send(ctx, c, to, note, payload) })
	})
}

// postedMessages has as many goroutines wait in Post as the peer has publications in flight.
var postedMessages = queueRate(3, 64, 128*natsWindow, false, func(ctx context.Context, c *client.Client, to actors.Address, t *tally) error {
	var posters errgroup.Group
	for first := range natsWindow {
		posters.Go(func() (err error) {
			for i, payload := first, newNumbered(t.size); i < len(t.seen) && err == nil; i += natsWindow {
				err = client.Post(ctx, c, to, note, payload.at(i))
			}
			return err
		})
	}
	return posters.Wait()
})

func natsMessages(size, count int) trial {
	return func(_ context.Context, l *lab) (float64, error) {
		sender, err := l.natsConn()
		if err != nil {
			return 0, err
		}
		receiver, err := nats.Connect(sender.ConnectedUrl())
		if err != nil {
			return 0, err
		}
		defer receiver.Close()
		t := newTally(size, count, true)
		if _, err := receiver.Subscribe("q", func(m *nats.Msg) { t.add(m.Data) }); err != nil {
			return 0, err
		}
		if err := receiver.Flush(); err != nil {
			return 0, err
		}
		began := time.Now()
		if err := errors.Join(t.publish(func(payload []byte) error { return sender.Publish("q", payload) }), sender.Flush()); err != nil {
			return 0, err
		}
		err = t.wait()
		return perSecond(count, began), err
	}
}
