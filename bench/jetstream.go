package main

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// jetStream returns a client of a stream with three replicas in files. It only
// stores, with no consumer, and by its default does not sync before it acknowledges.
func (l *lab) jetStream(ctx context.Context) (jetstream.JetStream, error) {
	if l.stream != nil {
		return l.stream, nil
	}
	var routes, links, servers []string
	for range 3 {
		route, err := freeAddress()
		if err != nil {
			return nil, err
		}
		link, err := l.linkTo(route)
		if err != nil {
			return nil, err
		}
		routes, links = append(routes, route), append(links, link)
	}
	for i, route := range routes {
		folder := filepath.Join(l.dir, "jetstream"+strconv.Itoa(i))
		address, err := l.startServer("nats-server", folder, route, links[i], "nats://"+strings.Join(links, ",nats://"))
		if err == nil {
			address, err = l.linkTo(address)
		}
		if err != nil {
			return nil, err
		}
		servers = append(servers, address)
	}
	connect := func(address string) error {
		conn, err := l.dialNATS(address)
		if err == nil {
			l.stream, err = jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(2*l.widened(natsWindow)))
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

func jetStreamKeys(count, window int) trial {
	return jetStreamRate(count, window, func(i int) []byte { return []byte(scattered(i, fewKeys)) })
}

func jetStreamBytes(size, count int) trial {
	return jetStreamRate(count, windowFor(size), newNumbered(size).at)
}

// jetStreamRate is the acknowledged publications a second with a window of them in flight.
func jetStreamRate(count, window int, payload func(int) []byte) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		stream, err := l.jetStream(ctx)
		if err != nil {
			return 0, err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("acknowledgements are missing"))
		defer cancel()
		window := min(l.widened(window), count)
		keyNames()
		futures := make([]jetstream.PubAckFuture, window)
		began := time.Now()
		for i := range count + window {
			if i >= window {
				select {
				case <-futures[i%window].Ok():
				case err := <-futures[i%window].Err():
					return 0, err
				case <-ctx.Done():
					return 0, context.Cause(ctx)
				}
			}
			if i < count {
				if futures[i%window], err = stream.PublishAsync("e", payload(i)); err != nil {
					return 0, err
				}
			}
		}
		return perSecond(count, began), nil
	}
}
