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
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
	"github.com/actorgrid/actorgrid/examples/pricing/puts"
)

func main() { demo.Main(run, puts.Service) }

func run(ctx context.Context, c *client.Client) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; name nodes with --grid", flag.Arg(0))
	}
	began := time.Now()
	progress := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(50))
	bar := progress.AddBar(int64(len(table)*blocks), mpb.BarRemoveOnComplete(), mpb.AppendDecorators(decor.CountersNoUnit("%d / %d tasks")))
	quotes, err := priceTable(ctx, c, table, bar.Increment)
	bar.Abort(true)
	progress.Wait()
	if err != nil {
		return err
	}
	printQuotes(quotes, time.Since(began))
	return nil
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
