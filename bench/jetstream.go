package main

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// jetStream returns a client of a stream with three replicas in files. It only
// stores, with no consumer, and by its default does not sync before it acknowledges.
func (l *lab) jetStream(ctx context.Context) (jetstream.JetStream, error) {
	if l.stream != nil {
		return l.stream, nil
	}
	var routes, servers []string
	for range 3 {
		route, err := freeAddress()
		if err != nil {
			return nil, err
		}
		routes = append(routes, "nats://"+route)
	}
	for i, route := range routes {
		address, err := l.startServer("nats-server", filepath.Join(l.dir, "jetstream"+strconv.Itoa(i)), route, strings.Join(routes, ","))
		if err != nil {
			return nil, err
		}
		servers = append(servers, address)
	}
	connect := func(address string) error {
		conn, err := nats.Connect(address)
		if err == nil {
			l.undo = append(l.undo, conn.Close)
			l.stream, err = jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(2*natsWindow))
		}
		return err
	}
	if err := connect(servers[0]); err != nil {
		return nil, err
	}
	var leader int
	if err := eventually(func() error {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		stream, err := l.stream.CreateOrUpdateStream(brief, jetstream.StreamConfig{Name: "events", Subjects: []string{"e"}, Replicas: 3})
		if err == nil {
			leader, err = strconv.Atoi(strings.TrimPrefix(stream.CachedInfo().Cluster.Leader, "jetstream"))
		}
		return err
	}); err != nil {
		return nil, err
	}
	err := connect(servers[leader]) // which saves it a hop
	return l.stream, err
}

// jetStreamRate is the acknowledged publications a second with a window of them in flight.
func jetStreamRate(count, window int) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		stream, err := l.jetStream(ctx)
		if err != nil {
			return 0, err
		}
		futures := make([]jetstream.PubAckFuture, window)
		began := time.Now()
		for i := range count + window {
			if i >= window {
				select {
				case <-futures[i%window].Ok():
				case err := <-futures[i%window].Err():
					return 0, err
				case <-ctx.Done():
					return 0, ctx.Err()
				}
			}
			if i < count {
				if futures[i%window], err = stream.PublishAsync("e", []byte(scattered(i, fewKeys))); err != nil {
					return 0, err
				}
			}
		}
		return perSecond(count, began), nil
	}
}
