package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

const (
	fewKeys  = 10_000
	manyKeys = 1_000_000
	idlePEs  = 10_000_000
)

var keyNames = sync.OnceValue(func() (keys []string) {
	for i := range manyKeys {
		keys = append(keys, keyName(i))
	}
	return keys
})

func keyName(i int) string { return "key" + strconv.Itoa(i) }

// scattered visits every key before any again, in no helpful order.
func scattered(i, keys int) string { return keyNames()[i*7919%keys] }

type counter struct{ N int64 }

// counters is a PE type that counts its events and Asks.
type counters struct {
	*actors.PE[counter]
	nodes  int
	stream *actors.Stream[string]
	trades *actors.Stream[trade]
	add    *actors.Method[actors.None, int64]
	sum    *actors.Query[actors.None, int64]
}

func newCounters(name string, nodes int) counters {
	k := counters{nodes: nodes, stream: actors.NewStream[string](name), trades: actors.NewStream[trade](name + " trades")}
	k.PE = actors.NewPE(name, actors.On(k.stream, func(key string) string { return key }, func(c *counter, _ *actors.Context, _ string) error {
		c.N++
		return nil
	}), actors.On(k.trades, func(t trade) string { return t.Symbol }, func(c *counter, _ *actors.Context, _ trade) error {
		c.N++
		return nil
	})).Property("heap", func(*counter) any { return liveHeap() })
	k.add = actors.NewMethod(k.PE, "add", func(c *counter, _ *actors.Context, _ actors.None) (int64, error) {
		c.N++
		return c.N, nil
	})
	k.sum = actors.NewQuery(k.PE, "sum", func(_ actors.None, all iter.Seq2[string, *counter]) (sum int64) {
		for _, c := range all {
			sum += c.N
		}
		return sum
	}, func(_ actors.None, a, b int64) int64 { return a + b })
	return k
}

var volatile, durable = newCounters("volatile", 2), newCounters("durable", 3)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse)
}

// ready returns a client once the shards have spread and the journal has its voters.
func (k counters) ready(ctx context.Context, l *lab) (*client.Client, error) {
	l.elements = true
	c, err := l.grid(ctx, k.nodes)
	if err != nil {
		return nil, err
	}
	return c, eventually(func() error {
		answers, err := c.QueryPrototypes(ctx, k.Name())
		status, statusErr := c.Status(ctx)
		if err == nil && statusErr == nil && (len(answers) < k.nodes || status.Tolerates < (k.nodes-1)/2) {
			return fmt.Errorf("the grid has not settled: %+v", status)
		}
		return errors.Join(err, statusErr)
	})
}

// rate times work, which must add count to the counters in all.
func (k counters) rate(count int, work func(context.Context, *lab, *client.Client) error) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		c, err := k.ready(ctx, l)
		if err != nil {
			return 0, err
		}
		keyNames()
		before, err := client.Gather(ctx, c, k.sum, actors.None{})
		if err != nil {
			return 0, err
		}
		began := time.Now()
		if err := work(ctx, l, c); err != nil {
			return 0, err
		}
		rate := perSecond(count, began)
		after, err := client.Gather(ctx, c, k.sum, actors.None{})
		if err == nil && after != before+int64(count) {
			err = errWrongResult
		}
		return rate, err
	}
}

func (k counters) emit(ctx context.Context, c *client.Client, count int, key func(int) string) error {
	for i := range count {
		if err := client.Emit(ctx, c, k.stream, key(i)); err != nil {
			return err
		}
	}
	return c.Flush(ctx)
}

func (k counters) events(count, keys int) trial {
	return k.rate(count, func(ctx context.Context, _ *lab, c *client.Client) error {
		return k.emit(ctx, c, count, func(i int) string { return scattered(i, keys) })
	})
}

// askAll makes count Asks, with 64 in flight.
func (k counters) askAll(ctx context.Context, c *client.Client, count int) error {
	var group errgroup.Group
	var next atomic.Int64
	for range callers {
		group.Go(func() error {
			for i := int(next.Add(1)); i <= count; i = int(next.Add(1)) {
				if n, err := client.Ask(ctx, c, k.add, scattered(i, fewKeys), actors.None{}); err != nil || n < 1 {
					return errors.Join(errWrongResult, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (k counters) asks(count int) trial {
	return k.rate(count, func(ctx context.Context, _ *lab, c *client.Client) error { return k.askAll(ctx, c, count) })
}

// perNode sums a property of the prototypes.
func perNode(ctx context.Context, c *client.Client, property string) (sum int64, err error) {
	answers, err := c.QueryPrototypes(ctx, volatile.Name(), property)
	for _, a := range answers {
		value, _ := a.Values[property].(int64)
		sum += value
	}
	return sum, err
}

// withIdlePEs fills the row's grid on first use, and passes on the workers' heaps from before that.
func withIdlePEs(measure func(ctx context.Context, c *client.Client, emptyHeap int64) (float64, error)) trial {
	var emptyHeap int64
	return func(ctx context.Context, l *lab) (float64, error) {
		c, err := volatile.ready(ctx, l)
		if err == nil && emptyHeap == 0 {
			if emptyHeap, err = perNode(ctx, c, "heap"); err == nil {
				err = volatile.emit(ctx, c, idlePEs, keyName)
			}
		}
		if err != nil {
			return 0, err
		}
		return measure(ctx, c, emptyHeap)
	}
}

var bytesPerPE = withIdlePEs(func(ctx context.Context, c *client.Client, emptyHeap int64) (float64, error) {
	heap, err := perNode(ctx, c, "heap")
	return float64(heap-emptyHeap) / idlePEs, err
})

var countTime = withIdlePEs(func(ctx context.Context, c *client.Client, _ int64) (float64, error) {
	began := time.Now()
	count, err := perNode(ctx, c, "count")
	if err == nil && count != idlePEs {
		err = errWrongResult
	}
	return time.Since(began).Seconds() * 1000, err
})

// elementRecovery kills the journal's leader, and is the seconds until PEs in every shard have answered an Ask.
func elementRecovery(ctx context.Context, _ *lab) (float64, error) {
	l, err := newLab()
	if err != nil {
		return 0, err
	}
	defer l.close()
	const count = 2000
	if _, err := durable.events(fewKeys, fewKeys)(ctx, l); err != nil {
		return 0, err
	}
	rate, err := durable.rate(count, func(ctx context.Context, l *lab, c *client.Client) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		leader, err := strconv.Atoi(strings.TrimPrefix(status.Leader, "node"))
		if err != nil {
			return err
		}
		return errors.Join(l.nodes[leader].Process.Kill(), durable.askAll(ctx, c, count))
	})(ctx, l)
	return count / rate, err
}
