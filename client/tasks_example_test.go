package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

func ExampleSession_Submit() {
	sleeper := actors.NewFunc("sleeper", func(ctx context.Context, d time.Duration) (string, error) {
		select {
		case <-time.After(d):
			return "awake", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})

	ctx := context.Background()
	c := must(grid.Local(ctx, sleeper))
	defer c.Close()
	s := must(client.Open(ctx, c, sleeper, actors.None{}))
	short, long := must(s.Submit(ctx, time.Millisecond)), must(s.Submit(ctx, time.Hour))
	r := must(short.Wait(ctx))
	fmt.Println(r.Value, "on", r.Node)
	long.Cancel()
	_, err := long.Wait(ctx)
	fmt.Printf("%v %+v\n", errors.Is(err, context.Canceled), s.Progress())
	// Output:
	// awake on local
	// true {Submitted:2 Running:0 Done:1 Failed:1}
}

func ExampleSession_MapUnordered() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Converter))
	defer c.Close()

	amounts := []float64{10, 20, 30}
	converted := make([]float64, len(amounts))
	for r, err := range must(client.Open(ctx, c, Converter, 2.0)).MapUnordered(ctx, slices.Values(amounts)) {
		converted[r.Index] = must(r.Value, err)
	}
	fmt.Println(converted)
	// Output: [20 40 60]
}

func ExamplePinned() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Converter))
	defer c.Close()

	s := must(client.Open(ctx, c, Converter, 1.0, client.Pinned()))
	before := must(s.Submit(ctx, 100))
	must(s.Update(ctx, 0.5)) // without Pinned, the first task might see this too
	after := must(s.Submit(ctx, 100))
	for _, f := range []*client.Future[float64]{before, after} {
		r := must(f.Wait(ctx))
		fmt.Println(r.Value, "at version", r.Version)
	}
	// Output:
	// 100 at version 0
	// 150 at version 1
}

func ExampleRetries() {
	stuck := actors.NewFunc("stuck", func(ctx context.Context, _ actors.None) (actors.None, error) {
		<-ctx.Done()
		return actors.None{}, ctx.Err()
	})

	ctx := context.Background()
	c := must(grid.Local(ctx, stuck))
	defer c.Close()
	s := must(client.Open(ctx, c, stuck, actors.None{}, client.Timeout(10*time.Millisecond), client.Retries(1)))
	_, err := s.Call(ctx, actors.None{})
	if failure, ok := errors.AsType[*client.TaskError](err); ok {
		fmt.Println(failure.Attempts, errors.Is(err, context.DeadlineExceeded))
	}
	// Output: 2 true
}

func ExampleClient_Sessions() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Converter))
	defer c.Close()

	urgent := must(client.Open(ctx, c, Converter, 1.0, client.Priority(5), client.Preempt(time.Second)))
	must(client.Open(ctx, c, Converter, 1.0, client.Weight(3), client.RerunStragglers()))
	sessions := must(c.Sessions(ctx)) // those of every client
	for _, s := range sessions {
		fmt.Println(s.Service, "priority", s.Priority, "weight", s.Weight)
	}
	must(0, c.CancelSession(ctx, sessions[0].ID))
	_, err := urgent.Call(ctx, 1)
	fmt.Println(errors.Is(err, client.ErrClosed))
	// Output:
	// converter priority 5 weight 1
	// converter priority 0 weight 3
	// true
}

func ExampleOpenJSON() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Converter))
	defer c.Close()

	s := must(client.OpenJSON(ctx, c, "converter", []byte("1.5")))
	fmt.Println(string(must(s.Call(ctx, []byte("10")))))
	// Output: 15
}
