package main

import (
	"context"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

const (
	latencyCalls = 5500
	fewestCalls  = 20
	callers      = 64
	callsEach    = 2000
)

// withSession runs a measurement in a new session on two nodes.
func withSession[In, Out any](
	service *actors.Service[actors.None, actors.None, In, Out], measure func(context.Context, *client.Session[actors.None, In, Out]) (float64, error),
) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		c, err := l.grid(ctx, 2)
		if err != nil {
			return 0, err
		}
		s, err := client.Open(ctx, c, service, actors.None{})
		if err != nil {
			return 0, err
		}
		defer func() { _ = s.Close(ctx) }()
		return measure(ctx, s)
	}
}

func sequence[T any](count int, at func(int) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < count && yield(at(i)); i++ {
		}
	}
}

// mapRate is the tasks a second of one Map, from a cold session to its last result.
func mapRate[In, Out any](service *actors.Service[actors.None, actors.None, In, Out], count int, input func(int) In, right func(int, Out) bool) trial {
	return withSession(service, func(ctx context.Context, s *client.Session[actors.None, In, Out]) (float64, error) {
		return timeMap(ctx, s, count, input, right)
	})
}

func timeMap[In, Out any](
	ctx context.Context, s *client.Session[actors.None, In, Out], count int, input func(int) In, right func(int, Out) bool,
) (float64, error) {
	began, next := time.Now(), 0
	for r, err := range s.Map(ctx, sequence(count, input)) {
		if err != nil {
			return 0, err
		}
		if !right(next, r.Value) {
			return 0, errWrongResult
		}
		next++
	}
	if next != count {
		return 0, errWrongResult
	}
	return perSecond(count, began), nil
}

func perSecond(count int, began time.Time) float64 {
	return float64(count) / time.Since(began).Seconds()
}

func mapBytes(size, count int) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		index := echoIndex(size)
		return mapRate(echoService, count, newNumbered(size).at, func(i int, echo []byte) bool { return index(echo) == i })(ctx, l)
	}
}

var mapStructs = mapRate(tradeService, 2e6, tradeAt, func(i int, t trade) bool { return t == tradeAt(i).revalued() })

type echoSession = client.Session[actors.None, []byte, []byte]

var submitBytes = withSession(echoService, func(ctx context.Context, s *echoSession) (float64, error) {
	const count, window = 3_000_000, 1 << 16
	payload := newNumbered(64)
	futures := make([]*client.Future[[]byte], window)
	began := time.Now()
	for i := range count + window {
		if i >= window {
			r, err := futures[i%window].Wait(ctx)
			if err != nil {
				return 0, err
			}
			if indexOf(r.Value, 64) != i-window {
				return 0, errWrongResult
			}
		}
		if i < count {
			var err error
			if futures[i%window], err = s.Submit(ctx, payload.at(i)); err != nil {
				return 0, err
			}
		}
	}
	return perSecond(count, began), nil
})

// roundTrip is a quantile, in microseconds, of the time that step takes, after a warm-up. Slow steps end after a second.
func roundTrip(q float64, step func(i int) error) (float64, error) {
	var times []float64
	for i, end := 0, time.Now().Add(time.Second); i < latencyCalls && (i < fewestCalls || time.Now().Before(end)); i++ {
		began := time.Now()
		if err := step(i); err != nil {
			return 0, err
		}
		times = append(times, float64(time.Since(began).Nanoseconds())/1000)
	}
	return quantile(times[len(times)/10:], q), nil
}

// echoStep checks one call of an echo.
func echoStep(call func([]byte) ([]byte, error)) func(i int) error {
	payload := newNumbered(64)
	return func(i int) error {
		echo, err := call(payload.at(i))
		if err == nil && indexOf(echo, 64) != i {
			return errWrongResult
		}
		return err
	}
}

func callStep(ctx context.Context, s *echoSession) func(i int) error {
	return echoStep(func(in []byte) ([]byte, error) { return s.Call(ctx, in) })
}

func callLatency(q float64) trial {
	return withSession(echoService, func(ctx context.Context, s *echoSession) (float64, error) {
		return roundTrip(q, callStep(ctx, s))
	})
}

// callRate is the calls a second of many goroutines that each make one at a time.
func callRate(goroutines, count int, stepOf func(goroutine int) func(i int) error) (float64, error) {
	var group errgroup.Group
	each, began := count/goroutines, time.Now()
	for goroutine := range goroutines {
		step := stepOf(goroutine)
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = step(i)
			}
			return err
		})
	}
	err := group.Wait()
	return perSecond(goroutines*each, began), err
}

var concurrentCalls = withSession(echoService, func(ctx context.Context, s *echoSession) (float64, error) {
	return callRate(callers, callers*callsEach, func(int) func(int) error { return callStep(ctx, s) })
})

// sessionRecovery kills the client's own node in mid-stream, and is the longest wait for a result from then on.
func sessionRecovery(ctx context.Context, _ *lab) (float64, error) {
	l, err := newLab() // each round needs a whole grid
	if err != nil {
		return 0, err
	}
	defer l.close()
	const count = 40_000
	var longest time.Duration
	var last time.Time
	_, err = mapRate(occupyService, count, func(int) time.Duration { return 20 * time.Microsecond }, func(i int, _ time.Duration) bool {
		if i > count/4 {
			longest = max(longest, time.Since(last))
		}
		last = time.Now()
		return i != count/4 || l.nodes[0].Process.Kill() == nil
	})(ctx, l)
	return longest.Seconds(), err
}
