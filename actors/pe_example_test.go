package actors_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

type counter struct{ N int }

func countEvent(c *counter, _ *actors.Context, _ string) error {
	c.N++
	return nil
}

func ExampleNewPE() {
	lines := actors.NewStream[string]("lines")
	// One type has a PE for each word, and the other one for each node, in memory only.
	words := actors.NewPE("word", actors.OnEach(lines, strings.Fields, countEvent)).
		Prototype(counter{N: 100}).
		Property("even", func(c *counter) any { return c.N%2 == 0 })
	shares := actors.NewPE("share", actors.OnAny(lines, countEvent)).Volatile()

	ctx := context.Background()
	c := must(grid.Local(ctx, words, shares))
	defer c.Close()
	fmt.Println(client.Emit(ctx, c, lines, "to be"), client.Emit(ctx, c, lines, "or not to be"), c.Flush(ctx))
	fmt.Println(must(c.QueryPE(ctx, "word", "be", "N", "even")).Values)
	fmt.Println(must(c.QueryPE(ctx, "share", "local", "N")).Values)
	// Output:
	// <nil> <nil> <nil>
	// map[N:102 even:true]
	// map[N:2]
}

func ExampleNewJoin() {
	type (
		order   struct{ ID, Item string }
		payment struct {
			Order  string
			Amount int
		}
	)
	orders, payments := actors.NewStream[order]("orders"), actors.NewStream[payment]("payments")
	receipts := actors.NewStream[string]("receipts").Public()
	join := actors.NewJoin("paid orders",
		actors.Side[order]{Stream: orders, Key: func(o order) string { return o.ID }},
		actors.Side[payment]{Stream: payments, Key: func(p payment) string { return p.Order }},
		receipts, func(o order, p payment) string { return fmt.Sprint(o.Item, " for ", p.Amount) },
	).TTL(time.Hour)

	ctx := context.Background()
	c := must(grid.Local(ctx, join))
	defer c.Close()
	paid := client.Subscribe(ctx, c, receipts)
	fmt.Println(client.Emit(ctx, c, orders, order{"7", "tea"}), client.Emit(ctx, c, payments, payment{"7", 3}))
	for receipt, err := range paid {
		fmt.Println(receipt, err)
		break
	}
	// Output:
	// <nil> <nil>
	// tea for 3 <nil>
}

func ExampleNewReroute() {
	addresses, domains := actors.NewStream[string]("addresses"), actors.NewStream[string]("domains")
	reroute := actors.NewReroute("by domain", addresses, domains, func(address string) (string, bool) {
		_, domain, found := strings.Cut(address, "@")
		return domain, found
	})

	ctx := context.Background()
	c := must(grid.Local(ctx, reroute, actors.NewPE("domain", actors.On(domains, strings.ToLower, countEvent))))
	defer c.Close()
	for _, address := range []string{"a@example.org", "nonsense", "b@EXAMPLE.org"} {
		must(0, client.Emit(ctx, c, addresses, address))
	}
	must(0, c.Settle(ctx)) // Flush would wait only for the first hop
	fmt.Println(must(c.QueryPE(ctx, "domain", "example.org", "N")).Values)
	// Output: map[N:2]
}

func ExampleNewWindow() {
	hits := actors.NewWindow[int](time.Minute, 2*time.Minute) // usually a field of a PE's prototype
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, after := range []time.Duration{0, 70 * time.Second, 80 * time.Second, 3 * time.Minute} {
		*hits.At(noon.Add(after))++
	}
	for start, count := range hits.All(noon.Add(3 * time.Minute)) {
		fmt.Println(start.Format("15:04"), count)
	}
	// Output:
	// 12:01 2
	// 12:03 1
}
