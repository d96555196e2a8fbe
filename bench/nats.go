package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/actorgrid/actorgrid/messages/codec"
)

// NATS at its best: no TLS, a queue group, one-processor workers, one inbox, a deep window.
const (
	natsWindow      = 4096
	natsWindowBytes = 32 << 20 // past 64 MiB a client drops messages, by default
)

// windowFor leaves each of two workers a payload to work on and one on its way, however large they are.
func windowFor(size int) int { return max(4, min(natsWindow, natsWindowBytes/max(size, 1))) }

// The codec is the one inner package used here, so that the peers carry the very same bytes.
var tradeCodec, _ = codec.For[trade]()

func serveNATS(args []string) error {
	address, err := netip.ParseAddrPort(args[0])
	if err != nil {
		return err
	}
	options := &server.Options{Host: address.Addr().String(), Port: int(address.Port()), MaxPayload: 17 << 20, MaxPending: 256 << 20, NoSigs: true}
	if len(args) > 1 { // JetStream's folder, this server's route, the link to that, and the links to all routes
		options.JetStream, options.StoreDir, options.ServerName = true, args[1], filepath.Base(args[1])
		options.Routes = server.RoutesFromStr(args[4])
		route := netip.MustParseAddrPort(args[2])
		options.Cluster = server.ClusterOpts{Name: "bench", Host: route.Addr().String(), Port: int(route.Port()), Advertise: args[3]}
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.Start()
	s.WaitForShutdown()
	return errors.New("the NATS server has stopped")
}

func workForNATS(args []string) error {
	conn, err := nats.Connect(args[0])
	if err != nil {
		return err
	}
	trades := tradeCodec.Coder()
	work := map[string]func([]byte) []byte{
		"echo": func(in []byte) []byte { return in },
		"spin": spinFor,
		"trade": func(in []byte) []byte { // the driver notices a failure as a wrong result
			t, _ := trades.Decode(in)
			out, _ := trades.Encode(t.revalued())
			return out
		},
	}
	for subject, do := range work {
		if _, err := unlimited(conn.QueueSubscribe(subject, "workers", func(m *nats.Msg) { _ = m.Respond(do(m.Data)) })); err != nil {
			return err
		}
	}
	if _, err := conn.Subscribe("ready."+args[1], func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
		return err
	}
	select {}
}

// unlimited lets a subscription hold a whole window, of any size.
func unlimited(s *nats.Subscription, err error) (*nats.Subscription, error) {
	if err != nil {
		return nil, err
	}
	return s, s.SetPendingLimits(-1, -1)
}

func (l *lab) dialNATS(address string) (*nats.Conn, error) {
	conn, err := nats.Connect(address)
	if err == nil {
		l.undo = append(l.undo, conn.Close)
	}
	return conn, err
}

// natsConn returns a client of a server with two workers, starting them on first use. The workers' links are never delayed.
func (l *lab) natsConn() (*nats.Conn, error) {
	if l.nats != nil {
		return l.nats, nil
	}
	address, err := l.startServer("nats-server")
	if err != nil {
		return nil, err
	}
	link, err := l.linkTo(address)
	if err != nil {
		return nil, err
	}
	if l.nats, err = l.dialNATS(link); err != nil {
		return nil, err
	}
	for _, name := range []string{"a", "b"} {
		if _, err := l.start([]string{"GOMAXPROCS=1"}, "nats-worker", address, name); err != nil {
			return nil, err
		}
		if err := eventually(func() error {
			_, err := l.nats.Request("ready."+name, nil, time.Second)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return l.nats, nil
}

// natsRate is the requests a second with a full window. Index names the task that a right reply is for.
func natsRate(subject string, count, window int, input func(int) []byte, index func([]byte) int) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		conn, err := l.natsConn()
		if err != nil {
			return 0, err
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		defer time.AfterFunc(time.Minute, func() { fail(errors.New("replies are missing")) }).Stop()

		window := l.widened(window)
		inFlight, seen, inbox := make(chan struct{}, window), make([]bool, count), "r"
		replies, err := unlimited(conn.Subscribe(inbox, func(m *nats.Msg) {
			if i := index(m.Data); i < 0 || i >= count || seen[i] {
				fail(errWrongResult)
			} else {
				seen[i] = true
			}
			<-inFlight
		}))
		if err != nil {
			return 0, err
		}
		defer func() { _ = replies.Unsubscribe() }()

		began := time.Now()
		for i := range count + window { // the last window only waits for the replies
			select {
			case inFlight <- struct{}{}:
			default: // a select on two channels for every task would slow the peer
				select {
				case inFlight <- struct{}{}:
				case <-ctx.Done():
					return 0, context.Cause(ctx)
				}
			}
			if i < count {
				if err := conn.PublishRequest(subject, inbox, input(i)); err != nil {
					return 0, fmt.Errorf("publish: %w", err)
				}
			}
		}
		return perSecond(count, began), context.Cause(ctx)
	}
}

func natsBytes(size, count int) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		return natsRate("echo", count, windowFor(size), newNumbered(size).at, echoIndex(size))(ctx, l)
	}
}

// natsPipelined keeps 64 requests in flight from one goroutine, which no blocking call can do.
var natsPipelined = natsRate("echo", 300e3, callers, newNumbered(64).at, echoIndex(64))

func natsSpins(count int, rounds uint64) trial {
	return natsRate("spin", count, natsWindow, spinInput(rounds), spinIndex(rounds))
}

func natsStructs(ctx context.Context, l *lab) (float64, error) {
	out, in := tradeCodec.Coder(), tradeCodec.Coder()
	input := func(i int) []byte {
		payload, _ := out.Encode(tradeAt(i))
		return payload
	}
	return natsRate("trade", 1e6, natsWindow, input, func(reply []byte) int {
		if t, err := in.Decode(reply); err == nil && t == tradeAt(int(t.ID)).revalued() {
			return int(t.ID)
		}
		return -1
	})(ctx, l)
}

func natsEchoStep(conn *nats.Conn) func(int) error {
	return echoStep(func(in []byte) ([]byte, error) {
		reply, err := conn.Request("echo", in, 10*time.Second)
		if err != nil {
			return nil, err
		}
		return reply.Data, nil
	})
}

func natsLatency(q float64) trial {
	return func(_ context.Context, l *lab) (float64, error) {
		conn, err := l.natsConn()
		if err != nil {
			return 0, err
		}
		return roundTrip(q, natsEchoStep(conn))
	}
}

func natsConcurrentCalls(_ context.Context, l *lab) (float64, error) {
	conn, err := l.natsConn()
	if err != nil {
		return 0, err
	}
	return callRate(callers, callers*callsEach, func(int) func(int) error { return natsEchoStep(conn) })
}
