// Command queens counts the solutions of the n-queens puzzle with tasks that start tasks.
//
// By itself it starts a grid in its own process. With --grid it uses nodes
// that run examples/node.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
	"github.com/actorgrid/actorgrid/examples/queens/board"
)

var size = flag.Int("n", 14, "`number` of queens")

func main() { demo.Main(run, board.Service) }

func run(ctx context.Context, c *client.Client) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; give the number of queens with -n", flag.Arg(0))
	}
	began := time.Now()
	count, err := solve(ctx, c, board.Rules{Size: *size, Alone: 12})
	if err == nil {
		fmt.Printf("%d queens have %d solutions (%d tasks in %.2f s)\n", *size, count.Solutions, count.Tasks, time.Since(began).Seconds())
	}
	return err
}

func solve(ctx context.Context, c *client.Client, rules board.Rules) (board.Count, error) {
	s, err := client.Open(ctx, c, board.Service, rules)
	if err != nil {
		return board.Count{}, err
	}
	defer func() { _ = s.Close(ctx) }()
	return s.Call(ctx, board.Position{})
}
