package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

func ExampleDurable() {
	ctx := context.Background()
	c, err := grid.Local(ctx, Converter)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	evening, err := client.Open(ctx, c, Converter, 1.5, client.Durable("nightly"))
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, amount := range []float64{10, 20} {
		if _, err := evening.Submit(ctx, amount); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(evening.Detach(ctx)) // now the program may end, and the nodes restart

	morning, err := client.Attach(ctx, c, Converter, "nightly")
	if err != nil {
		fmt.Println(err)
		return
	}
	total := 0.0
	for r, err := range morning.Results(ctx) {
		if err != nil {
			fmt.Println(err)
		}
		total += r.Value
	}
	fmt.Println(total, morning.Close(ctx)) // all is collected, so this frees the name
	// Output:
	// <nil>
	// 45 <nil>
}

func ExampleClient_ResultsJSON() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Converter))
	defer c.Close()
	s := must(client.Open(ctx, c, Converter, 1.5, client.Durable("nightly")))
	must(s.Submit(ctx, 10))
	must(0, s.Flush(ctx))

	for r, err := range c.ResultsJSON(ctx, "nightly") { // any client may look
		fmt.Println(string(r.Value), err)
	}
	fmt.Println(must(c.FindSession(ctx, "nightly")).Service == Converter.Name())
	fmt.Println(s.Abort(ctx)) // which discards the result too
	// Output:
	// 15 <nil>
	// true
	// <nil>
}
