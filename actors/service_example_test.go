package actors_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

// must stands for a program's handling of errors.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// greeter is an instance. Its common data is a greeting, and an update adds a word to that.
type greeter struct{ words []string }

func enterGreeter(_ context.Context, greeting string) (*greeter, error) {
	return &greeter{[]string{greeting}}, nil
}

func (g *greeter) Update(_ context.Context, word string) error {
	g.words = append(g.words, word)
	return nil
}

func (g *greeter) Invoke(_ context.Context, name string) (string, error) {
	return strings.Join(g.words, " ") + " " + name, nil
}

// Reset is optional. It spares a Replace from entering again.
func (g *greeter) Reset(context.Context) error {
	g.words = g.words[:1]
	return nil
}

func ExampleNewService() {
	service := actors.NewService("greeter", enterGreeter)

	ctx := context.Background()
	c := must(grid.Local(ctx, service))
	defer c.Close()
	s := must(client.Open(ctx, c, service, "hello"))
	must(s.Update(ctx, "dear"))
	fmt.Println(s.Call(ctx, "grid"))
	must(s.Replace(ctx, "old"))
	fmt.Println(s.Call(ctx, "grid"))
	// Output:
	// hello dear grid <nil>
	// hello old grid <nil>
}

func ExampleDeclare() {
	declared := actors.Declare[string, string, string, string]("greeter") // all that a client links
	hosted := actors.Implement(declared, enterGreeter).PerSlot().Version("2")

	ctx := context.Background()
	c := must(grid.Local(ctx, hosted))
	defer c.Close()
	fmt.Println(must(client.Open(ctx, c, declared, "hello")).Call(ctx, "grid"))
	_, err := client.Open(ctx, c, declared.Version("1"), "hello")
	fmt.Println(errors.Is(err, client.ErrNotFound))
	// Output:
	// hello grid <nil>
	// true
}

func ExampleNewError() {
	errOdd := actors.NewError("it is odd")
	halve := actors.NewFunc("halve", func(_ context.Context, n int) (int, error) {
		if n%2 != 0 {
			return 0, fmt.Errorf("%d: %w", n, errOdd)
		}
		return n / 2, nil
	})

	ctx := context.Background()
	c := must(grid.Local(ctx, halve))
	defer c.Close()
	for r, err := range must(client.Open(ctx, c, halve, actors.None{})).Map(ctx, slices.Values([]int{3, 4})) {
		fmt.Println(r.Value, errors.Is(err, errOdd))
	}
	// Output:
	// 0 true
	// 2 false
}
