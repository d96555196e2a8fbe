package client_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

func ExampleFrom() {
	// A task converts a basket through a session of another service.
	baskets := actors.NewFunc("basket", func(ctx context.Context, amounts []float64) (total float64, err error) {
		s, err := client.Open(ctx, client.From(ctx), Converter, 1.5) // closed when the task returns
		if err != nil {
			return 0, err
		}
		for r, err := range s.Map(ctx, slices.Values(amounts)) { // it lends its slot while it waits
			if err != nil {
				return 0, err
			}
			total += r.Value
		}
		return total, nil
	})

	ctx := context.Background()
	c, err := grid.Local(ctx, baskets, Converter)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	s, err := client.Open(ctx, c, baskets, actors.None{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(s.Call(ctx, []float64{10, 20}))
	// Output: 45 <nil>
}

// A service that calls itself is declared apart from its implementation.
var Vowels = actors.Declare[string, actors.None, [2]int, int]("vowels")

type vowelCounter struct {
	actors.NoUpdates
	text string
}

func (v *vowelCounter) Invoke(ctx context.Context, part [2]int) (count int, err error) {
	from, to := part[0], part[1]
	if to-from == 1 {
		return strings.Count("aeiou", v.text[from:to]), nil
	}
	halves, err := client.Fork(ctx, Vowels) // its tasks have the text already
	if err != nil {
		return 0, err
	}
	middle := (from + to) / 2
	for r, err := range halves.Map(ctx, slices.Values([][2]int{{from, middle}, {middle, to}})) {
		if err != nil {
			return 0, err
		}
		count += r.Value
	}
	return count, nil
}

func ExampleFork() {
	ctx := context.Background()
	c, err := grid.Local(ctx, actors.Implement(Vowels, func(_ context.Context, text string) (*vowelCounter, error) {
		return &vowelCounter{text: text}, nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	const text = "divide and conquer"
	s, err := client.Open(ctx, c, Vowels, text)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(s.Call(ctx, [2]int{0, len(text)}))
	// Output: 7 <nil>
}

func ExampleSession_Logs() {
	solver := actors.NewFunc("solver", func(ctx context.Context, steps int) (actors.None, error) {
		for step := range steps {
			actors.Logger(ctx).Info("solving", "step", step)
		}
		return actors.None{}, nil
	})

	ctx := context.Background()
	c, err := grid.Local(ctx, solver)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	s, err := client.Open(ctx, c, solver, actors.None{})
	if err != nil {
		fmt.Println(err)
		return
	}
	go func() {
		defer s.Close(ctx) // which ends the loop below
		if _, err := s.Call(ctx, 2); err != nil {
			fmt.Println(err)
		}
	}()
	for line := range s.Logs(ctx) {
		fmt.Println(line.Task, line.Level, line.Message, line.Fields)
	}
	// Output:
	// 0 info solving [step 0]
	// 0 info solving [step 1]
}
