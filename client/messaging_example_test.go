package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

var Ship = actors.NewProcedure[string]("ship")

func ExamplePost() {
	ctx := context.Background()
	c, err := grid.Local(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	warehouse := actors.Address{Queue: "warehouse"} // nobody listens there yet
	fmt.Println(client.Post(ctx, c, warehouse, Ship, "books"), client.Post(ctx, c, warehouse, Ship, "milk", actors.Priority))

	l := c.Listener(Ship.Handle(func(_ context.Context, _ actors.Message, goods string) error {
		fmt.Println("shipping", goods)
		return nil
	}))
	if err := l.Listen(ctx, warehouse.Queue, client.Group("packers")); err != nil {
		fmt.Println(err)
	}
	fmt.Println(l.Wait(ctx, client.Filter{}, time.Minute))
	// Output:
	// <nil> <nil>
	// shipping milk
	// shipping books
	// 2 <nil>
}

var (
	Offer  = actors.NewProcedure[int]("offer")
	Accept = actors.NewProcedure[bool]("accept")

	Haggler = actors.NewFunc("haggler", func(ctx context.Context, price int) (int, error) {
		c, task, accepted := client.From(ctx), client.Task(ctx), false
		inbox := c.Listener(Accept.Handle(func(_ context.Context, _ actors.Message, yes bool) error {
			accepted = yes
			return nil
		}))
		err := inbox.Listen(ctx, task.Inbox)
		for err == nil && !accepted {
			price -= 10
			if err = client.Post(ctx, c, actors.Address{Queue: task.Queues.Client}, Offer, price); err == nil {
				_, err = inbox.Wait(ctx, client.Filter{}, time.Minute)
			}
		}
		return price, err
	})
)

func ExampleTask() {
	ctx := context.Background()
	c, err := grid.Local(ctx, Haggler)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	s, err := client.Open(ctx, c, Haggler, actors.None{})
	if err != nil {
		fmt.Println(err)
		return
	}

	l := c.Listener(Offer.Handle(func(ctx context.Context, m actors.Message, price int) error {
		fmt.Println("offered", price)
		return client.Post(ctx, c, m.From, Accept, price <= 80)
	}))
	if err := l.Listen(ctx, s.Queues().Client); err != nil {
		fmt.Println(err)
	}
	go func() { _ = l.Serve(ctx) }() // it ends when c is closed
	fmt.Println(s.Call(ctx, 100))
	// Output:
	// offered 90
	// offered 80
	// 80 <nil>
}

func ExampleListener_Instance() {
	ctx := context.Background()
	c := must(grid.Local(ctx))
	defer c.Close()

	l := c.Listener(actors.Fallback(func(_ context.Context, m actors.Message) error {
		fmt.Printf("nobody at %q for %s(%s)\n", m.To.Instance, m.Procedure, must(m.JSON()))
		return nil
	}))
	l.Instance("dock 1", Ship.Handle(func(_ context.Context, m actors.Message, goods string) error {
		fmt.Println("dock 1 ships", goods, "for", m.From.Queue)
		return nil
	}))
	must(0, l.Listen(ctx, "warehouse", client.Exclusive()))

	asShop := client.PostingAs(ctx, actors.Address{Queue: "shop"})
	must(0, client.Post(asShop, c, actors.Address{Queue: "warehouse", Instance: "dock 1"}, Ship, "books"))
	must(0, c.PostJSON(asShop, actors.Address{Queue: "warehouse", Instance: "dock 2"}, "ship", []byte(`"milk"`)))
	must(l.Wait(ctx, client.Filter{}, time.Minute))
	// Output:
	// dock 1 ships books for shop
	// nobody at "dock 2" for ship("milk")
}

func ExampleListener_Wait() {
	const fragile = actors.User
	ctx := context.Background()
	c := must(grid.Local(ctx))
	defer c.Close()

	l := c.Listener(Ship.Handle(func(_ context.Context, _ actors.Message, goods string) error {
		fmt.Println("shipping", goods)
		return nil
	}))
	must(0, l.Listen(ctx, "warehouse", client.Confirming()))
	warehouse := actors.Address{Queue: "warehouse"}
	must(0, client.Post(ctx, c, warehouse, Ship, "books"))
	must(0, client.Post(ctx, c, warehouse, Ship, "glass", fragile|actors.SyncOnly))

	fmt.Println(l.Wait(ctx, client.Filter{Flags: fragile}, time.Minute))
	fmt.Println(l.Wait(ctx, client.Filter{}, time.Minute))
	l.Confirm() // until now, both would have gone to another listener if this one had died
	// Output:
	// shipping glass
	// 1 <nil>
	// shipping books
	// 1 <nil>
}

func ExampleSend() {
	ctx := context.Background()
	c := must(grid.Local(ctx))
	defer c.Close()

	must(0, c.LimitPosts(1000))
	for _, goods := range []string{"books", "milk", "tea"} {
		must(0, client.Send(ctx, c, actors.Address{Queue: "warehouse"}, Ship.Expiring(time.Hour), goods))
	}
	must(0, c.Flush(ctx))
	for _, q := range must(c.Queues(ctx)) {
		fmt.Println(q.Name, "has", q.Waiting)
	}
	must(0, c.Purge(ctx, "warehouse", ""))
	fmt.Println(len(must(c.Queues(ctx))), "queues")
	// Output:
	// warehouse has 3
	// 0 queues
}

func ExampleSession_Queues() {
	ctx := context.Background()
	c := must(grid.Local(ctx, Converter))
	defer c.Close()

	s := must(client.Open(ctx, c, Converter, 1.5))
	l := c.Listener(actors.Notices.Handle(func(_ context.Context, _ actors.Message, n actors.Notice) error {
		fmt.Println(n.Event, "with", n.Done, "done")
		return nil
	}))
	must(0, l.Listen(ctx, s.Queues().Client))
	must(s.Submit(ctx, 10))
	must(l.Wait(ctx, client.Filter{Flags: actors.Response}, time.Minute))
	// Output: completed with 1 done
}

func ExampleListener_Missed() {
	ctx := context.Background()
	c := must(grid.Local(ctx))
	defer c.Close()
	l := c.Listener(actors.Fallback(func(_ context.Context, m actors.Message) error {
		var goods string
		err := m.Decode(&goods)
		fmt.Println(m.Procedure, goods)
		return err
	}))
	must(0, l.Listen(ctx, "ticker"))
	must(0, client.Post(ctx, c, actors.Address{Queue: "ticker"}, Ship, "tea", actors.Live))
	must(l.Wait(ctx, client.Filter{}, time.Minute))
	fmt.Println(l.Missed(), "missed")
	// Output:
	// ship tea
	// 0 missed
}
