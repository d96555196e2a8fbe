package main

import (
	"context"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// A crowd is many clients, each with a connection of its own.
const crowdSize = 200

// gatherCrowd connects the crowd on first use.
func (l *lab) gatherCrowd(ctx context.Context) error {
	for len(l.crowd) < crowdSize {
		c, err := l.dial(ctx)
		if err != nil {
			return err
		}
		l.crowd = append(l.crowd, c)
	}
	return nil
}

// crowdCalls has each client make one Call at a time, in a warm session of its own.
func crowdCalls(count int) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		if _, err := l.grid(ctx, 2); err != nil {
			return 0, err
		}
		if err := l.gatherCrowd(ctx); err != nil {
			return 0, err
		}
		var sessions []*echoSession
		for _, c := range l.crowd {
			s, err := client.Open(ctx, c, echoService, actors.None{})
			if err != nil {
				return 0, err
			}
			defer func() { _ = s.Close(ctx) }()
			if err := callStep(ctx, s)(0); err != nil {
				return 0, err
			}
			sessions = append(sessions, s)
		}
		return callRate(crowdSize, count, func(i int) func(int) error { return callStep(ctx, sessions[i]) })
	}
}

func natsCrowdCalls(count int) trial {
	return func(_ context.Context, l *lab) (float64, error) {
		first, err := l.natsConn()
		if err != nil {
			return 0, err
		}
		var conns []*nats.Conn
		for range crowdSize {
			conn, err := nats.Connect(first.ConnectedUrl())
			if err != nil {
				return 0, err
			}
			defer conn.Close()
			if err := natsEchoStep(conn)(0); err != nil {
				return 0, err
			}
			conns = append(conns, conn)
		}
		return callRate(crowdSize, count, func(i int) func(int) error { return natsEchoStep(conns[i]) })
	}
}

// crowdEvents has each client emit an equal share of count events.
func (k counters) crowdEvents(count int) trial {
	each := count / crowdSize
	measure := k.rate(each*crowdSize, func(ctx context.Context, l *lab, _ *client.Client) error {
		var emitters errgroup.Group
		for n, c := range l.crowd {
			emitters.Go(func() error {
				return emit(ctx, c, k.stream, each, func(i int) string { return scattered(n*each+i, fewKeys) })
			})
		}
		return emitters.Wait()
	})
	return func(ctx context.Context, l *lab) (float64, error) {
		if _, err := k.ready(ctx, l); err != nil {
			return 0, err
		}
		if err := l.gatherCrowd(ctx); err != nil {
			return 0, err
		}
		return measure(ctx, l)
	}
}
