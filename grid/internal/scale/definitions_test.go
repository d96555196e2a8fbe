//go:build scale && linux

package scale

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

var definitions = []actors.Definition{doubler, sleeper, sizer, nester, counters, visitors, notes}

var (
	doubler = actors.NewFunc("double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	sleeper = actors.NewFunc("sleep", func(_ context.Context, d time.Duration) (actors.None, error) {
		time.Sleep(d)
		return actors.None{}, nil
	})
	sizer = actors.NewService("size", func(_ context.Context, data []byte) (*size, error) { return &size{data, len(data)}, nil })
	// nester doubles its input in a session of its own.
	nester = actors.NewFunc("nest", func(ctx context.Context, n int) (int, error) {
		s, err := client.Open(ctx, client.From(ctx), doubler, actors.None{})
		if err != nil {
			return 0, err
		}
		defer s.Close(ctx)
		return s.Call(ctx, n)
	})
)

// size adds the bytes of its common data and updates to each input.
type size struct {
	data  []byte
	bytes int
}

func (s *size) Update(_ context.Context, update []byte) error {
	s.bytes += len(update)
	return nil
}

func (s *size) Invoke(_ context.Context, n int) (int, error) { return n + s.bytes, nil }

type hit struct {
	Key    string
	Text   []byte
	Delete bool
	// FailUntil makes it a dead letter that can be replayed later.
	FailUntil time.Time
}

func (h hit) key() string { return h.Key }

type counter struct {
	N    int
	Text []byte
}

func (c *counter) add(ctx *actors.Context, h hit) error {
	if ctx.Now().Before(h.FailUntil) {
		return errors.New("too early")
	}
	if c.N, c.Text = c.N+1, h.Text; h.Delete {
		ctx.Delete()
	}
	return nil
}

// visit passes a hit on to a volatile PE and to subscribers.
func (c *counter) visit(ctx *actors.Context, h hit) error {
	echoes.Emit(ctx, h)
	return c.add(ctx, h)
}

var (
	hits     = actors.NewStream[hit]("hits")
	counters = actors.NewPE("counter", actors.On(hits, hit.key, (*counter).add))
	count    = actors.NewMethod(counters, "count", func(c *counter, _ *actors.Context, _ actors.None) (int, error) { return c.N, nil })
	total    = actors.NewQuery(counters, "total", func(_ actors.None, all iter.Seq2[string, *counter]) (sum int) {
		for _, c := range all {
			sum += c.N
		}
		return sum
	}, func(_ actors.None, a, b int) int { return a + b })

	visits   = actors.NewStream[hit]("visits")
	echoes   = actors.NewStream[hit]("echoes").Public()
	visitors = actors.NewPE("visitor", actors.On(visits, hit.key, (*counter).visit)).TTL(20 * time.Second)
	notes    = actors.NewPE("note", actors.On(echoes, hit.key, (*counter).add)).TTL(20 * time.Second).Volatile()

	order = actors.NewProcedure[[]byte]("order")
)

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}
