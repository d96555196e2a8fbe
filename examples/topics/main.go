// Command topics sends made-up statuses for a while, and prints the top ten hashtags every ten seconds.
//
// By itself it starts a grid in its own process. With --grid it uses nodes
// that run examples/node.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
	"github.com/actorgrid/actorgrid/examples/topics/trending"
)

var reports = flag.Int("reports", 1, "`number` of reports to wait for")

func main() { demo.Main(run, trending.Definitions...) }

func run(ctx context.Context, c *client.Client) error {
	if flag.NArg() > 0 || *reports < 1 {
		return fmt.Errorf("it takes no arguments, and at least one report")
	}
	fmt.Fprintln(os.Stderr, "the first report comes within 20 s")
	group, ctx := errgroup.WithContext(ctx)
	feeding, stopFeeding := context.WithCancel(ctx)
	group.Go(func() error { return feed(feeding, c) })
	group.Go(func() error {
		defer stopFeeding()
		left := *reports
		for report, err := range client.Subscribe(ctx, c, trending.Reports) {
			if err == nil {
				err = json.NewEncoder(os.Stdout).Encode(report)
			}
			left--
			if err != nil || left == 0 {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// feed sends statuses whose tags are as unevenly popular as real ones, until ctx ends.
func feed(ctx context.Context, c *client.Client) error {
	popularity := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.2, 1, 10_000)
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		status := trending.Status{Text: fmt.Sprintf("news of #Topic%d and #topic%d", popularity.Uint64(), popularity.Uint64())}
		if err := client.Emit(ctx, c, trending.Statuses, status); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
