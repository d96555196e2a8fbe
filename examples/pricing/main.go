// Command pricing prices the twenty American puts of Longstaff and Schwartz
// (2001) on a grid, and prints each beside its published value.
//
// By itself it starts a grid in its own process. With --grid it uses nodes
// that run examples/node.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/pricing/puts"
	"github.com/actorgrid/actorgrid/grid"
)

func main() {
	log.SetFlags(0)
	addresses := flag.String("grid", os.Getenv("ACTORGRID_GRID"), "`addresses` of nodes, such as host1,host2 (default: an embedded grid)")
	keys := flag.String("keys", "", "`folder` with the grid's client.key")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("pricing: unexpected argument %q; name nodes with --grid", flag.Arg(0))
	}
	if err := run(*addresses, *keys); err != nil {
		log.Fatalf("pricing: %v", err)
	}
}

func run(addresses, keys string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c, err := connect(ctx, addresses, keys)
	if err != nil {
		return err
	}
	defer c.Close()

	began := time.Now()
	progress := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(50))
	bar := progress.AddBar(int64(len(table)*blocks), mpb.BarRemoveOnComplete(), mpb.AppendDecorators(decor.CountersNoUnit("%d / %d tasks")))
	quotes, err := priceTable(ctx, c, bar.Increment)
	bar.Abort(true)
	progress.Wait()
	if err != nil {
		return err
	}
	printQuotes(quotes, time.Since(began))
	return nil
}

func connect(ctx context.Context, addresses, keys string) (*client.Client, error) {
	if addresses == "" {
		return grid.Local(ctx, puts.Service)
	}
	return client.Dial(ctx, addresses, client.Keys(keys))
}

func printQuotes(quotes []quote, elapsed time.Duration) {
	fmt.Println("spot  volatility  years    price  std.err  published  difference  nodes")
	tasks := map[string]int{}
	for _, q := range quotes {
		fmt.Printf("%4.0f  %10.2f  %5d  %7.3f  %7.3f  %9.3f  %+10.3f  %s\n", q.spot, q.volatility, q.years,
			q.Price(), q.StandardError(), q.published, q.Price()-q.published, strings.Join(slices.Sorted(maps.Keys(q.nodes)), " "))
		for node, count := range q.nodes {
			tasks[node] += count
		}
	}
	fmt.Printf("\n%d options on %d paths each in %.1f s\n", len(quotes), 2*blocks*pathsPerBlock, elapsed.Seconds())
	for _, node := range slices.Sorted(maps.Keys(tasks)) {
		fmt.Printf("  node %s ran %d tasks\n", node, tasks[node])
	}
}
