package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// watched runs a trial of two nodes while the first has its dashboard open and its metrics scraped, each once a second.
func watched(measure trial) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		if _, err := l.grid(ctx, 2); err != nil {
			return 0, err
		}
		stop, stopped := make(chan struct{}), make(chan error)
		go func() { stopped <- l.watch(ctx, stop) }()
		figure, err := measure(ctx, l)
		close(stop)
		return figure, errors.Join(err, <-stopped)
	}
}

// ofElements starts nodes that host the PE types before the trial can start others.
func ofElements(measure trial) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		if _, err := volatile.ready(ctx, l); err != nil {
			return 0, err
		}
		return measure(ctx, l)
	}
}

func (l *lab) watch(ctx context.Context, stop <-chan struct{}) error {
	for ticks := time.Tick(time.Second); ; {
		err := l.request(ctx, http.MethodGet, "/dashboard/snapshot", nil, io.Discard)
		if err = errors.Join(err, l.request(ctx, http.MethodGet, "/metrics", nil, io.Discard)); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-ticks:
		}
	}
}
