//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/messages"
)

var counterKeys = strings.Fields("a b c d e f g h i j k l m n o p")

func anyCounter() string { return counterKeys[rand.N(len(counterKeys))] }

func elements(_ context.Context, c *client.Client) []loop {
	with := func(f func(context.Context, *client.Client) bool) step {
		return func(ctx context.Context) bool { return f(ctx, c) }
	}
	loops := []loop{{200 * time.Millisecond, with(fanOut)}, {200 * time.Millisecond, with(askToFail)}, {100 * time.Millisecond, newChains(c, 4).emit}}
	for range 3 { // so that some go on while others wait for a shard
		loops = append(loops,
			loop{40 * time.Millisecond, with(addDurably)}, loop{80 * time.Millisecond, with(readDurably)}, loop{40 * time.Millisecond, with(addInMemory)})
	}
	return loops
}

// addDurably repeats some calls under an idempotency key, which must count as one.
func addDurably(ctx context.Context, c *client.Client) bool {
	a := history.Access{Span: history.Since(history.Now()), Key: anyCounter(), Adds: true, Unknown: true}
	history.Add(a)
	var options []client.AskOption
	if rand.N(8) == 0 {
		options = append(options, client.IdempotencyKey(fmt.Sprint(history.Process, a.Began)))
		_, err := client.Ask(ctx, c, add, a.Key, 1, options...)
		allowed(7, err)
	}
	count, err := client.Ask(ctx, c, add, a.Key, 1, options...)
	return answered(7, a, count, err)
}

func answered(promise int, a history.Access, count history.Count, err error) bool {
	if a.Ended, a.Unknown, a.Count = history.Now(), false, count; err == nil {
		history.Add(a)
	}
	return allowed(promise, err)
}

func readDurably(ctx context.Context, c *client.Client) bool {
	a := history.Access{Span: history.Since(history.Now()), Key: anyCounter()}
	answer, err := c.QueryPE(ctx, counters.Name(), a.Key, "Value")
	value, _ := answer.Values["Value"].(int64) // 0 if there is no such PE
	return answered(7, a, history.Count{Value: value}, err)
}

func addInMemory(ctx context.Context, c *client.Client) bool {
	a := history.Access{Span: history.Since(history.Now()), Key: anyCounter(), Volatile: true, Adds: true, Unknown: true}
	history.Add(a)
	count, err := client.Ask(ctx, c, addVolatile, a.Key, 1)
	if err != nil && strings.Contains(err.Error(), "its state are lost") {
		return false
	}
	return answered(11, a, count, err)
}

// askToFail would leave a counter far ahead of its calls, if it left a trace.
func askToFail(ctx context.Context, c *client.Client) bool {
	_, err := client.Ask(ctx, c, spoil, anyCounter(), actors.None{})
	if errors.Is(err, errOnPurpose) {
		return true
	}
	if allowed(9, err) {
		complain(9, "a method failed, and its Ask did not")
	}
	return false
}

func fanOut(ctx context.Context, c *client.Client) bool {
	began := history.Now()
	list, err := client.Gather(ctx, c, census, actors.None{})
	f := history.FanOut{Span: history.Since(began)}
	for _, one := range list {
		f.Found, f.Values = append(f.Found, one.Key), append(f.Values, one.Value)
	}
	incomplete, names := errors.AsType[*client.IncompleteError](err)
	if err != nil && !names {
		return allowed(10, err)
	}
	for _, key := range counterKeys {
		if names && slices.Contains(incomplete.Shards, messages.ShardIndex(messages.KeyShard(0, key))) {
			f.Named = append(f.Named, key)
		}
	}
	history.Add(f)
	return err == nil
}

// chains are the keys to which one client emits.
type chains struct {
	client  *client.Client
	emitted []history.Emission
}

func newChains(c *client.Client, count int) *chains {
	all := &chains{client: c}
	for at := range count {
		all.emitted = append(all.emitted, history.Emission{Key: fmt.Sprint(history.Process, "-", history.Now(), "-", at)})
	}
	return all
}

func (all *chains) emit(ctx context.Context) bool {
	fates := make([]fate, 25)
	if rand.N(5) == 0 {
		fates[rand.N(len(fates))] = returnsError + rand.N(fate(2))
	}
	return all.send(ctx, fates)
}

func (all *chains) send(ctx context.Context, fates []fate) bool {
	for at := range all.emitted {
		e := &all.emitted[at]
		var batch []event
		for _, f := range fates {
			counted := &e.Good
			if f != succeeds {
				counted = &e.Bad
			}
			*counted++
			batch = append(batch, event{Key: e.Key, Number: *counted, Fate: f})
		}
		e.At = history.Now()
		history.Add(*e)
		for _, next := range batch {
			persist(8, func() error { return client.Emit(ctx, all.client, events, next) })
		}
	}
	if !allowed(8, all.client.Settle(ctx)) {
		return false
	}
	for _, e := range all.emitted {
		e.At, e.Settled = history.Now(), true
		history.Add(e)
	}
	return allowed(8, readTally(ctx, all.client, all.emitted[rand.N(len(all.emitted))].Key, false))
}

func readTally(ctx context.Context, c *client.Client, key string, final bool) error {
	began := history.Now()
	chain, err := client.Ask(ctx, c, tally, key, actors.None{})
	if err == nil {
		history.Add(history.Tally{Span: history.Since(began), Key: key, Final: final, Chain: chain})
	}
	return err
}

// CrashAWorker emits an event whose handler exits, between two good ones. It reports whether they have settled.
func CrashAWorker(ctx context.Context, c *client.Client) bool {
	return newChains(c, 1).send(ctx, []fate{succeeds, exits, succeeds})
}
