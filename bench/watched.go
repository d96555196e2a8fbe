package main

import (
	"context"
	"errors"
	"fmt"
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
		if err := errors.Join(l.fetch(ctx, "/dashboard/snapshot"), l.fetch(ctx, "/metrics")); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-ticks:
		}
	}
}

func (l *lab) fetch(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+l.http+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
