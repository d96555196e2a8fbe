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
