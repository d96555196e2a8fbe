// Command bank opens accounts, makes random transfers between them, and audits
// the total. Run it with --grid and kill a node meanwhile: the audit still adds up.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/bank/accounts"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
)

const openingCents = 10_000

var (
	count     = flag.Int("accounts", 1000, "`number` of accounts")
	transfers = flag.Int("transfers", 200_000, "`number` of transfers")
)

func main() { demo.Main(run, accounts.Accounts) }

func run(ctx context.Context, c *client.Client) error {
	if *count < 1 || flag.NArg() > 0 {
		return errors.New("it needs at least one account, and takes only flags")
	}
	branch := fmt.Sprintf("%08x-", rand.Uint32()) // keeps this run's accounts apart from those of earlier ones
	name := func(number int) string { return fmt.Sprint(branch, number) }

	var opening errgroup.Group
	opening.SetLimit(64)
	for number := range *count {
		opening.Go(func() error {
			_, err := client.Ask(ctx, c, accounts.Deposit, name(number), openingCents, client.IdempotencyKey("opening"))
			return err
		})
	}
	if err := opening.Wait(); err != nil {
		return err
	}

	began := time.Now()
	for range *transfers {
		// A few payees do not exist, so their money comes back.
		t := accounts.Transfer{From: name(rand.IntN(*count)), To: name(rand.IntN(*count + *count/50 + 1)), Cents: 1 + rand.Int64N(100)}
		if err := client.Emit(ctx, c, accounts.Debits, t); err != nil {
			return err
		}
	}
	if err := c.Settle(ctx); err != nil {
		return err
	}
	elapsed := time.Since(began)

	totals, err := client.Gather(ctx, c, accounts.Audit, branch)
	if err != nil {
		return err
	}
	fmt.Printf("%d transfers in %.1f s: %d paid, %d declined, %d refunded\n",
		totals.Sent+totals.Declined, elapsed.Seconds(), totals.Sent-totals.Refunded, totals.Declined, totals.Refunded)
	fmt.Printf("%d accounts hold %d cents, and opened with %d\n", totals.Accounts, totals.Cents, *count*openingCents)
	if totals.Cents != int64(*count)*openingCents || totals.Sent+totals.Declined != int64(max(*transfers, 0)) {
		return errors.New("the audit does not add up")
	}
	return nil
}
