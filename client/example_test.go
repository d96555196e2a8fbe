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

type converter struct{ rate float64 }

func enterConverter(_ context.Context, rate float64) (*converter, error) {
	return &converter{rate}, nil
}

func (c *converter) Update(_ context.Context, move float64) error {
	c.rate += move
	return nil
}

func (c *converter) Invoke(_ context.Context, amount float64) (float64, error) {
	return amount * c.rate, nil
}

var Converter = actors.NewService("converter", enterConverter)

func ExampleSession_Map() {
	ctx := context.Background()
	c, err := grid.Local(ctx, Converter) // or client.Dial(ctx, "host1,host2")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	s, err := client.Open(ctx, c, Converter, 1.5)
	if err != nil {
		fmt.Println(err)
		return
	}
	for r, err := range s.Map(ctx, slices.Values([]float64{10, 20})) {
		fmt.Println(r.Index, r.Value, err)
	}
	// Output:
	// 0 15 <nil>
	// 1 30 <nil>
}

func ExampleSession_Replace() {
	ctx := context.Background()
	c, err := grid.Local(ctx, Converter)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	s, err := client.Open(ctx, c, Converter, 1.0)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(s.Update(ctx, 0.5))
	fmt.Println(s.Update(ctx, 0.5))
	fmt.Println(s.Call(ctx, 100))
	fmt.Println(s.Replace(ctx, 0.25))
	fmt.Println(s.Call(ctx, 100))
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 200 <nil>
	// 3 <nil>
	// 125 <nil>
}

type visits struct{ N int }

var (
	Pages  = actors.NewStream[string]("pages")
	Visits = actors.NewPE("visits", actors.On(Pages, strings.ToLower, func(v *visits, _ *actors.Context, _ string) error {
		v.N++
		return nil
	}))
)

func ExampleEmit() {
	ctx := context.Background()
	c, err := grid.Local(ctx, Visits)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	for _, page := range []string{"/home", "/about", "/HOME"} {
		if err := client.Emit(ctx, c, Pages, page); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(c.Flush(ctx))
	answer, err := c.QueryPE(ctx, "visits", "/home", "N")
	fmt.Println(answer.Values["N"], err)
	// Output:
	// <nil>
	// 2 <nil>
}
