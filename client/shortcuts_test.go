package client_test

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestEventsAreExactWhileShortcutsOpenAndBreak(t *testing.T) {
	t.Parallel()
	const keys = 500
	k := newTallies("tally")
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{}, k.PE).Client()
	emitted := 0
	emit := func() {
		for key := range keys {
			must(0, client.Emit(ctx, c, k.stream, strconv.Itoa(key)))
		}
		emitted += keys
	}
	if emit(); c.Shortcuts() > 0 {
		t.Error("a few events have opened a shortcut")
	}
	eventually(t, "both other nodes have a shortcut", func() bool {
		emit()
		return c.Shortcuts() == 2
	})
	must(0, c.Settle(ctx))
	if got := must(c.QueryPE(ctx, "tally", "7", "N")).Values["N"]; got != int64(emitted/keys) {
		t.Errorf("a PE has had %v of %d events", got, emitted/keys)
	}

	emit()
	c.BreakShortcuts()
	emit()
	must(0, c.Flush(ctx))
	k.expect(t, c, keys, int64(emitted))
	eventually(t, "they are closed", func() bool { return c.Shortcuts() == 0 })
}

// slowWayTo is a port forward whose answers lag, so that a shortcut can overtake them.
func slowWayTo(t *testing.T, target string) (address string) {
	port := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = port.Close() })
	pass := func(to, from net.Conn, lag time.Duration) {
		defer to.Close()
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			time.Sleep(lag)
			_, _ = to.Write(buffer[:n])
		}
	}
	go func() {
		for near, err := port.Accept(); err == nil; near, err = port.Accept() {
			far := must(net.Dial("tcp", target))
			go pass(far, near, 0)
			go pass(near, far, 10*time.Millisecond)
		}
	}()
	return port.Addr().String()
}

func TestMessagesKeepTheirOrderWhenAListenerTakesAShortcut(t *testing.T) {
	t.Parallel()
	type parcel struct {
		Number  int64
		Padding []byte
	}
	g, deliver := gridtest.New(t, gridtest.Config{}), actors.NewProcedure[parcel]("deliver")
	for name, flags := range map[string]actors.Flags{"live": actors.Live, "stored": 0} {
		t.Run(name, func(t *testing.T) {
			const queues = 8 // so that some are on other nodes
			var next [queues]atomic.Int64
			ctx, stop := context.WithCancel(t.Context())
			poster, c := g.Client(), must(client.Dial(ctx, slowWayTo(t, g.Address(0)), client.Keys(g.Keys())))
			l := c.Listener(deliver.Handle(func(_ context.Context, m actors.Message, p parcel) error {
				if want := next[must(strconv.Atoi(m.To.Instance))].Add(1) - 1; p.Number != want {
					t.Errorf("queue %s has given %d, want %d", m.To.Queue, p.Number, want)
				}
				return nil
			}))
			for queue := range queues {
				must(0, l.Listen(ctx, name+strconv.Itoa(queue)))
			}
			var serving sync.WaitGroup
			serving.Go(func() { _ = l.Serve(ctx) })

			posted := int64(0)
			post := func() {
				for range 20 {
					for queue := range queues {
						to := actors.Address{Queue: name + strconv.Itoa(queue), Instance: strconv.Itoa(queue)}
						must(0, client.Send(ctx, poster, to, deliver, parcel{posted, make([]byte, 2000)}, flags))
					}
					posted++
				}
				must(0, poster.Flush(ctx))
				eventually(t, "the listener is not far behind", func() bool { return next[0].Load() > posted-100 })
			}
			eventually(t, "both have a shortcut", func() bool {
				post()
				return poster.Shortcuts() > 0 && c.Shortcuts() > 0
			})
			for range 10 {
				post()
			}
			g.Add() // which moves some of the queues
			post()
			if flags != actors.Live { // a broken link may lose those
				poster.BreakShortcuts()
				c.BreakShortcuts()
				post()
			}
			for queue := range queues {
				eventually(t, "all are handled", func() bool { return next[queue].Load() >= posted })
			}
			stop()
			serving.Wait()
			must(0, errors.Join(l.Close(), c.Close()))
		})
	}
}
