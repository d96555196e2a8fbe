package main

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

// spinner measures the tasks a second of count tasks that each spin for some rounds.
type spinner func(count int, rounds uint64) trial

// grain is the share of the ideal over two seconds' worth of tasks.
func grain(length time.Duration, through spinner) trial {
	return shareOfIdeal(length, func(rounds uint64) trial { return through(int(4*time.Second/length), rounds) })
}

// briefGrain is the same over a second, however few tasks fit in that.
func briefGrain(length time.Duration, through spinner) trial {
	return shareOfIdeal(length, func(rounds uint64) trial {
		return forASecond(2, func(count int) trial { return through(count, rounds) })
	})
}

// shareOfIdeal is the share, in percent, that a grid reaches of the rate of two bare goroutines.
func shareOfIdeal(length time.Duration, rateOf func(rounds uint64) trial) trial {
	var rounds uint64
	var measure trial
	return func(ctx context.Context, l *lab) (float64, error) {
		if measure == nil {
			rounds = uint64(spinRate() * length.Seconds())
			measure = rateOf(rounds)
		}
		rate, err := measure(ctx, l)
		return 100 * rate * float64(rounds) / (2 * spinRate()), err
	}
}

// spinRate is the rounds a second of each of two goroutines, at best.
var spinRate = sync.OnceValue(func() (best float64) {
	const rounds = 100e6
	for range 5 {
		var both sync.WaitGroup
		began := time.Now()
		for range 2 {
			both.Go(func() { spinFor(spinInput(rounds)(0)) })
		}
		both.Wait()
		best = max(best, perSecond(rounds, began))
	}
	return best
})

func spinInput(rounds uint64) func(int) []byte {
	payload := newNumbered(64)
	binary.LittleEndian.PutUint64(payload[8:], rounds)
	return payload.at
}

// spinIndex returns the index of a right result, or -1.
func spinIndex(rounds uint64) func([]byte) int {
	want := spin(rounds)
	return func(result []byte) int {
		if len(result) != 64 || binary.LittleEndian.Uint64(result[8:]) != want {
			return -1
		}
		return indexOf(result, 64)
	}
}

func mapSpins(count int, rounds uint64) trial {
	index := spinIndex(rounds)
	return mapRate(spinService, count, spinInput(rounds), func(i int, result []byte) bool { return index(result) == i })
}

func tasksOf(count int, length time.Duration) []time.Duration {
	return slices.Repeat([]time.Duration{length}, count)
}

var (
	shortTasks = slices.Concat(tasksOf(20_000, 10*time.Microsecond), tasksOf(2000, 100*time.Microsecond), tasksOf(200, time.Millisecond))
	longTasks  = slices.Concat(tasksOf(20, 10*time.Millisecond), tasksOf(4, 100*time.Millisecond), tasksOf(2, time.Second))

	longLast = slices.Concat(shortTasks, longTasks)
	// The longest come together, with no warning, among the shortest.
	longClumped = slices.Concat(shortTasks[:10_000], longTasks[24:], longTasks[:24], shortTasks[10_000:])
)

func mapSkewed(tasks []time.Duration) trial {
	rate := mapRate(occupyService, len(tasks), func(i int) time.Duration { return tasks[i] }, func(i int, d time.Duration) bool { return d == tasks[i] })
	return func(ctx context.Context, l *lab) (float64, error) {
		tasksPerSecond, err := rate(ctx, l)
		return float64(len(tasks)) / tasksPerSecond, err
	}
}

// greedy computes the time of giving each task, in order and at no cost, to the first of two slots that is free.
func greedy(tasks []time.Duration) trial {
	return func(context.Context, *lab) (float64, error) {
		var sooner, later time.Duration
		for _, length := range tasks {
			sooner, later = min(sooner+length, later), max(sooner+length, later)
		}
		return later.Seconds(), nil
	}
}
