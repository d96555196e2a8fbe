package client_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

type stock struct{ Count int }

var (
	ErrSoldOut = actors.NewError("sold out")

	Sales  = actors.NewStream[string]("sales") // of one item each
	Stocks = actors.NewPE("stock", actors.On(Sales, strings.ToLower, func(s *stock, _ *actors.Context, _ string) error {
		s.Count-- // a failure undoes this
		if s.Count < 0 {
			return ErrSoldOut
		}
		return nil
	}))
	Restock = actors.NewMethod(Stocks, "restock", func(s *stock, _ *actors.Context, more int) (int, error) {
		s.Count += more
		return s.Count, nil
	})
	Below = actors.NewQuery(Stocks, "below",
		func(limit int, all iter.Seq2[string, *stock]) (items []string) {
			for item, s := range all {
				if s.Count < limit {
					items = append(items, item)
				}
			}
			return items
		},
		func(_ int, a, b []string) []string { return append(a, b...) })
)

func ExampleAsk() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Stocks))
	defer c.Close()

	fmt.Println(client.Ask(ctx, c, Restock, "tea", 5))
	for range 2 { // only the first runs
		fmt.Println(client.Ask(ctx, c, Restock, "tea", 10, client.IdempotencyKey("delivery 17")))
	}
	// Output:
	// 5 <nil>
	// 15 <nil>
	// 15 <nil>
}

func ExampleGather() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Stocks))
	defer c.Close()
	for item, count := range map[string]int{"tea": 2, "rice": 50, "salt": 1} {
		must(client.Ask(ctx, c, Restock, item, count))
	}

	low := must(client.Gather(ctx, c, Below, 10))
	slices.Sort(low)
	fmt.Println(low)
	for _, answer := range must(c.QueryPrototypes(ctx, "stock", "count")) {
		fmt.Println(answer.Node, "has", answer.Values["count"], "PEs")
	}
	// Output:
	// [salt tea]
	// local has 3 PEs
}

func ExampleSubscribe() {
	news := actors.NewStream[string]("news").Public()
	ctx := context.Background()
	c := must(grid.Local(ctx, news))
	defer c.Close()

	headlines := client.Subscribe(ctx, c, news) // it misses nothing from here on
	must(0, client.Emit(ctx, c, news, "rain"))
	for headline, err := range headlines {
		fmt.Println(headline, err)
		break
	}
	// Output: rain <nil>
}

func ExampleClient_DeadLetters() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Stocks))
	defer c.Close()

	must(0, client.Emit(ctx, c, Sales, "tea"))
	must(0, c.Flush(ctx))
	letters, total, err := c.DeadLetters(ctx)
	fmt.Println(total, letters[0].Key, letters[0].Error, err)

	must(client.Ask(ctx, c, Restock, "tea", 5))
	must(0, c.Replay(ctx, letters...)) // or Discard
	fmt.Println(must(c.QueryPE(ctx, "stock", "tea", "Count")).Values)
	// Output:
	// 1 tea sold out <nil>
	// map[Count:4]
}

func ExampleClient_EmitJSON() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Stocks))
	defer c.Close()

	for _, pe := range must(c.Catalog(ctx)).PEs {
		fmt.Println(pe.Name, "reads", pe.Streams)
	}
	must(c.AskJSON(ctx, "stock", "restock", "tea", []byte("5")))
	fmt.Println(c.EmitJSON(ctx, "sales", []byte(`"tea"`), []byte(`"Tea"`)))
	fmt.Println(string(must(c.AskJSON(ctx, "stock", "restock", "tea", []byte("0")))))
	// Output:
	// stock reads [sales]
	// 2 <nil>
	// 3
}

func ExampleClient_SubscribeJSON() {
	type quote struct{ Price float64 }
	raw, published := actors.NewStream[quote]("raw"), actors.NewStream[quote]("quotes").Class("com.example.Quote").Public()
	ctx := context.Background()
	c := must(grid.Local(ctx, actors.NewReroute("publisher", raw, published, actors.Unchanged)))
	defer c.Close()

	quotes := must(c.SubscribeJSON(ctx, "quotes"))
	must(0, client.Emit(ctx, c, raw, quote{9.5}))
	for text, err := range quotes {
		fmt.Println(string(text), err)
		break
	}
	// Output: {"Price":9.5} <nil>
}
