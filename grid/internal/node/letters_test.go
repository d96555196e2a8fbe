package node_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

const letterLimit = 4 << 10

// untilLimit repeats a call that waits until it says why. Left alone it would say so after 8 s.
func untilLimit(t *testing.T, call func(context.Context) error) {
	t.Helper()
	var err error
	testkit.Eventually(t, "the limit is named", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		err = call(ctx)
		return errors.Is(err, client.ErrLimit)
	})
	wantLimit(t, "dead letters", err, "--max-dead-letters")
}

func discardOne(t *testing.T, c *client.Client) {
	t.Helper()
	letters, count, err := c.DeadLetters(t.Context())
	if err != nil || count != 1 {
		t.Fatalf("%d dead letters, %v", count, err)
	}
	must(0, c.Discard(t.Context(), letters...))
}

func TestTooManyDeadLettersHoldEventsUpAndLoseNone(t *testing.T) {
	t.Parallel()
	for name, stream := range map[string]*actors.Stream[order]{"from a client": orders, "from a PE": forwarded} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, c := t.Context(), newSite(t, node.Config{MaxDeadLetters: letterLimit}).client()
			must(0, errors.Join(client.Emit(ctx, c, stream, order{Key: "k", Fail: true, Data: make([]byte, letterLimit)}), c.Settle(ctx)))
			for range 100 {
				must(0, client.Emit(ctx, c, stream, order{Key: "k"}))
			}
			untilLimit(t, c.Settle)
			if stream == forwarded { // until they pile up between the shards
				untilLimit(t, func(ctx context.Context) error {
					return errors.Join(client.Emit(ctx, c, stream, order{Key: "other", Data: make([]byte, 1<<20)}), c.Flush(ctx))
				})
			}
			discardOne(t, c)
			testkit.Eventually(t, "the events go on", func() bool { return c.Settle(ctx) == nil })
			if got := must(client.Ask(ctx, c, fill, "k", 0)); got != 100 {
				t.Errorf("%d of 100 have taken effect", got)
			}
		})
	}
}

func TestAQueueWithTooManyDeadLettersTakesNoMore(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newSite(t, node.Config{MaxDeadLetters: letterLimit}).client()
	to, failing := actors.Address{Queue: "q"}, c.Listener(actors.Fallback(func(context.Context, actors.Message) error { return errors.New("no") }))
	must(0, errors.Join(failing.Listen(ctx, to.Queue), client.Post(ctx, c, to, note, make([]byte, letterLimit))))
	_, _ = failing.Wait(ctx, client.Filter{}, time.Minute)
	must(0, failing.Close())
	wantLimit(t, "a post", client.Post(ctx, c, to, note, nil), "--max-dead-letters")
	discardOne(t, c)
	must(0, client.Post(ctx, c, to, note, nil))

	rejected := hosting.Injected{Stream: "s", JSON: make([]byte, letterLimit)}
	must(0, errors.Join(hosting.Of(c).Reject(ctx, rejected, errors.New("first")), c.Flush(ctx), hosting.Of(c).Reject(ctx, rejected, errors.New("second"))))
	untilLimit(t, c.Flush)
	discardOne(t, c)
	testkit.Eventually(t, "the second is taken", func() bool { return c.Flush(ctx) == nil })
	discardOne(t, c)
}

func TestEventsThatAreHeldUpFailNoDurableSession(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newSite(t, node.Config{MaxDeadLetters: letterLimit}).client()
	s := must(client.Open(ctx, c, sleeper, actors.None{}, client.Durable("slow")))
	must(0, errors.Join(client.Emit(ctx, c, orders, order{Key: "k", Fail: true, Data: make([]byte, letterLimit)}), c.Settle(ctx)))
	must(0, client.Emit(ctx, c, orders, order{Key: "k"}))
	untilLimit(t, c.Flush)
	must(s.Submit(ctx, 9*time.Second)) // longer than a call waits for a grid in trouble
	must(0, s.Detach(ctx))
	results := 0
	for _, err := range must(client.Attach(ctx, c, sleeper, "slow")).Results(ctx) {
		results += must(1, err)
	}
	if results != 1 {
		t.Errorf("%d results", results)
	}
	discardOne(t, c)
}

func TestALetterThatCannotBeInjectedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), newSite(t, node.Config{}).client()
	for _, text := range []string{`{"Key":"k"}`, `{`, `{"Key":"k"}`} {
		must(0, errors.Join(hosting.Of(c).Reject(ctx, hosting.Injected{Stream: "orders", JSON: []byte(text)}, errors.New("too early")), c.Flush(ctx)))
	}
	letters, _, err := c.DeadLetters(ctx)
	if must(0, err); c.Replay(ctx, letters...) == nil {
		t.Error("the replay has succeeded")
	}
	if got := must(client.Ask(ctx, c, fill, "k", 0)); got != 2 {
		t.Errorf("%d of 2 have taken effect", got)
	}
	discardOne(t, c)
}
