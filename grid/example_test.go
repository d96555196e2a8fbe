package grid_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

var shout = actors.NewFunc("shout", func(_ context.Context, text string) (string, error) { return strings.ToUpper(text), nil })

// This is a whole node program. It has the commands node, status, map and all the others.
func ExampleMain() {
	grid.Main(shout)
}

func ExampleLocal() {
	ctx := context.Background()
	c, err := grid.Local(ctx, shout)
	if err != nil {
		panic(err)
	}
	defer c.Close() // which removes the grid

	status, err := c.Status(ctx)
	fmt.Println(status.Nodes[0].Name, status.Nodes[0].Services, err)
	// Output: local [ping shout] <nil>
}

func ExampleStart() {
	keys, err := os.MkdirTemp("", "keys") // without Keys, they are in the user's config folder
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(keys)

	ctx := context.Background()
	n, err := grid.Start(ctx, grid.Config{Listen: "127.0.0.1:0", Name: "first", Labels: []string{"gpu"}, Keys: keys}, shout)
	if err != nil {
		panic(err)
	}
	c, err := client.Dial(ctx, n.Address(), client.Keys(keys), client.Logger(hclog.Default()), client.MaxUnanswered(64<<20))
	if err != nil {
		panic(err)
	}
	s, err := client.Open(ctx, c, shout, actors.None{}, client.Require("gpu"))
	if err != nil {
		panic(err)
	}
	fmt.Println(s.Call(ctx, "hello"))

	fmt.Println(c.Close(), n.Drain(ctx), n.Close())
	<-n.Done()
	// Output:
	// HELLO <nil>
	// <nil> <nil> <nil>
}

func ExampleNode_HTTP() {
	keys, err := os.MkdirTemp("", "keys")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(keys)
	n, err := grid.Start(context.Background(), grid.Config{Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", S4: "127.0.0.1:0", Keys: keys}, shout)
	if err != nil {
		panic(err)
	}
	defer n.Close()

	address, token := n.HTTP() // requests have the header "Authorization: Bearer " + token
	fmt.Println(n.Dashboard() == "http://"+address+"/?token="+token, n.S4() != "")
	// Output: true true
}
