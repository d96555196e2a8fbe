package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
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
	largeKeys = 32 // of PEs with large states
	fewKeys   = 10_000
	manyKeys  = 1_000_000
	idlePEs   = 10_000_000
)

var keyNames = sync.OnceValue(func() (keys []string) {
	for i := range manyKeys {
		keys = append(keys, keyName(i))
	}
	return keys
})

func keyName(i int) string { return "key" + strconv.Itoa(i) }

// scattered visits every key before any again, in no helpful order.
func scattered(i, keys int) string { return keyNames()[scatteredIndex(i, keys)] }

func scatteredIndex(i, keys int) int { return i * 7919 % keys }

// counters is a PE type that counts its events and Asks.
type counters struct {
	name    string
	set     string // of elementTypes
	nodes   int
	stream  *actors.Stream[string]
	trades  *actors.Stream[trade]
	parcels *actors.Stream[parcel]
	add     *actors.Method[actors.None, int64]
	sum     *actors.Query[actors.None, int64]
}

var (
	volatile, volatileType           = newCounters("volatile", 2)
	durable, durableType             = newCounters("durable", 3)
	largeVolatile, largeVolatileType = newLargeCounters("large volatile", 2)
	largeDurable, largeDurableType   = newLargeCounters("large durable", 3)

	elementTypes = map[string][]actors.Definition{
		volatile.set:      {volatileType.Volatile(), durableType},
		largeVolatile.set: {largeVolatileType.Volatile(), largeDurableType},
	}
)

type counter struct{ N int64 }

func newCounters(name string, nodes int) (counters, *actors.PE[counter]) {
	k := counters{
		name: name, set: "small", nodes: nodes,
		stream: actors.NewStream[string](name), trades: actors.NewStream[trade](name + " trades"), parcels: actors.NewStream[parcel](name + " parcels"),
	}
	pe := actors.NewPE(name, actors.On(k.stream, func(key string) string { return key }, func(c *counter, _ *actors.Context, _ string) error {
		c.N++
		return nil
	}), actors.On(k.trades, func(t trade) string { return t.Symbol }, func(c *counter, _ *actors.Context, _ trade) error {
		c.N++
		return nil
	}), actors.On(k.parcels, func(p parcel) string { return p.Key }, func(c *counter, _ *actors.Context, p parcel) error {
		if !p.intact() {
			return errWrongResult
		}
		c.N++
		return nil
	})).Property("heap", func(*counter) any { return liveHeap() })
	k.add = actors.NewMethod(pe, "add", func(c *counter, _ *actors.Context, _ actors.None) (int64, error) {
		c.N++
		return c.N, nil
	})
	k.sum = sumOf(pe, func(c *counter) int64 { return c.N })
	return k, pe
}

// largeCounter has 1 MiB of state that does not compress, of which each event changes a little.
type largeCounter struct {
	N     int64
	Table []byte
}

func (c *largeCounter) add() int64 {
	if c.N == 0 {
		c.Table = make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(c.Table)
	}
	c.N++
	c.Table[scatteredIndex(int(c.N), len(c.Table))]++
	return c.N
}

func newLargeCounters(name string, nodes int) (counters, *actors.PE[largeCounter]) {
	k := counters{name: name, set: "large", nodes: nodes, stream: actors.NewStream[string](name)}
	pe := actors.NewPE(name, actors.On(k.stream, func(key string) string { return key }, func(c *largeCounter, _ *actors.Context, _ string) error {
		c.add()
		return nil
	}))
	k.add = actors.NewMethod(pe, "add", func(c *largeCounter, _ *actors.Context, _ actors.None) (int64, error) { return c.add(), nil })
	k.sum = sumOf(pe, func(c *largeCounter) int64 { return c.N })
	return k, pe
}

func sumOf[S any](pe *actors.PE[S], count func(*S) int64) *actors.Query[actors.None, int64] {
	return actors.NewQuery(pe, "sum", func(_ actors.None, all iter.Seq2[string, *S]) (sum int64) {
		for _, state := range all {
			sum += count(state)
		}
		return sum
	}, func(_ actors.None, a, b int64) int64 { return a + b })
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse)
}

// ready returns a client once the shards have spread and the journal has its voters.
func (k counters) ready(ctx context.Context, l *lab) (*client.Client, error) {
	l.elements = k.set
	c, err := l.settledGrid(ctx, k.nodes)
	if err != nil {
		return nil, err
	}
	return c, eventually(func() error {
		answers, err := c.QueryPrototypes(ctx, k.name)
		if err == nil && len(answers) < k.nodes {
			return fmt.Errorf("only %d of %d nodes have shards", len(answers), k.nodes)
		}
		return err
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

func emit[E any](ctx context.Context, c *client.Client, stream *actors.Stream[E], count int, event func(int) E) error {
	for i := range count {
		if err := client.Emit(ctx, c, stream, event(i)); err != nil {
			return err
		}
	}
	return c.Flush(ctx)
}

func (k counters) events(count, keys int) trial {
	return k.rate(count, func(ctx context.Context, _ *lab, c *client.Client) error {
		return emit(ctx, c, k.stream, count, func(i int) string { return scattered(i, keys) })
	})
}

func (k counters) sizedEvents(size, count int) trial {
	return k.rate(count, func(ctx context.Context, _ *lab, c *client.Client) error {
		return emit(ctx, c, k.parcels, count, parcels(size))
	})
}

// askAll makes count Asks, with 64 in flight.
func (k counters) askAll(ctx context.Context, c *client.Client, count, keys int) error {
	var group errgroup.Group
	var next atomic.Int64
	for range callers {
		group.Go(func() error {
			for i := int(next.Add(1)); i <= count; i = int(next.Add(1)) {
				if n, err := client.Ask(ctx, c, k.add, scattered(i, keys), actors.None{}); err != nil || n < 1 {
					return cmp.Or(err, errWrongResult)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (k counters) asks(count, keys int) trial {
	return k.rate(count, func(ctx context.Context, _ *lab, c *client.Client) error { return k.askAll(ctx, c, count, keys) })
}

// perNode sums a property of the prototypes.
func perNode(ctx context.Context, c *client.Client, property string) (sum int64, err error) {
	answers, err := c.QueryPrototypes(ctx, volatile.name, property)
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
				err = emit(ctx, c, volatile.stream, idlePEs, keyName)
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
		return errors.Join(l.nodes[leader].Process.Kill(), durable.askAll(ctx, c, count, fewKeys))
	})(ctx, l)
	return count / rate, err
}
