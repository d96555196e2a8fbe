package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

type tally struct {
	N    int64
	Seen map[string]int
}

// tallies is a PE type that counts events by their text, with a method that adds and a query that sums.
type tallies struct {
	*actors.PE[tally]
	stream *actors.Stream[string]
	add    *actors.Method[int64, int64]
	sum    *actors.Query[actors.None, [2]int64] // PEs, and their events
}

func itself(s string) string { return s }

func count[E any](t *tally, _ *actors.Context, _ E) error {
	t.N++
	return nil
}

var errNegative = actors.NewError("negative")

func newTallies(name string, more ...actors.Input[tally]) tallies {
	k := tallies{stream: actors.NewStream[string](name + "s")}
	k.PE = actors.NewPE(name, append(more, actors.On(k.stream, itself, count))...)
	k.add = actors.NewMethod(k.PE, "add", func(t *tally, _ *actors.Context, n int64) (int64, error) {
		t.N += n
		if n < 0 {
			return 0, errNegative
		}
		return t.N, nil
	})
	k.sum = actors.NewQuery(k.PE, "sum", func(_ actors.None, all iter.Seq2[string, *tally]) (sum [2]int64) {
		for _, t := range all {
			sum = [2]int64{sum[0] + 1, sum[1] + t.N}
		}
		return sum
	}, func(_ actors.None, a, b [2]int64) [2]int64 { return [2]int64{a[0] + b[0], a[1] + b[1]} })
	return k
}

func (k tallies) fill(t *testing.T, c *client.Client, keys int) {
	for key := range keys {
		must(0, client.Emit(t.Context(), c, k.stream, strconv.Itoa(key)))
	}
	must(0, c.Flush(t.Context()))
}

func (k tallies) total(t *testing.T, c *client.Client) [2]int64 {
	return must(client.Gather(t.Context(), c, k.sum, actors.None{}))
}

func (k tallies) expect(t *testing.T, c *client.Client, pes, events int64) {
	t.Helper()
	if got := k.total(t, c); got != [2]int64{pes, events} {
		t.Errorf("%s: %d PEs have had %d events, want %d and %d", k.Name(), got[0], got[1], pes, events)
	}
}

func TestInputsPrototypesAndProperties(t *testing.T) {
	t.Parallel()
	texts := actors.NewStream[string]("texts")
	words := newTallies("word", actors.OnEach(texts, strings.Fields, func(t *tally, ctx *actors.Context, _ string) error {
		t.Seen[ctx.Key()]++
		return count(t, ctx, 0)
	}))
	words.Prototype(tally{N: 100, Seen: map[string]int{"initial": 1}}).Property("twice", func(t *tally) any { return 2 * t.N })
	perNode := actors.NewPE("share", actors.OnAny(texts, count[string]))
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Slots: 2}, words.PE, words.add, perNode).Client()
	for range 30 {
		must(0, client.Emit(ctx, c, texts, "to be or not to be"))
	}
	if got := must(client.Ask(ctx, c, words.add, "be", 0)); got != 130 {
		t.Errorf("an Ask after the events, with no Flush, gave %d", got)
	}
	must(0, c.Flush(ctx))
	words.expect(t, c, 4, 4*130)

	answer := must(c.QueryPE(ctx, "word", "or", "N", "twice", "seen", "nothing"))
	if got := fmt.Sprint(answer.Values); got != "map[N:130 seen:map[initial:1 or:30] twice:260]" || !errors.Is(answer.Errors["nothing"], client.ErrNotFound) {
		t.Errorf("got %s and %v", got, answer.Errors)
	}
	if missing := must(c.QueryPE(ctx, "word", "question", "N")); len(missing.Values) > 0 || !errors.Is(missing.Errors["N"], client.ErrNotFound) {
		t.Errorf("a missing PE gave %+v", missing)
	}
	pes := int64(0)
	for _, a := range must(c.QueryPrototypes(ctx, "word", "count", "N", "nothing")) {
		pes += a.Values["count"].(int64)
		if a.Values["N"] != int64(100) || len(a.Errors) != 1 {
			t.Errorf("a prototype answered %+v", a)
		}
	}
	shares := must(c.QueryPrototypes(ctx, "share", "count"))
	if pes != 4 || len(shares) != 3 {
		t.Fatalf("%d PEs, and answers from %d nodes", pes, len(shares))
	}
	for _, a := range shares {
		if own := must(c.QueryPE(ctx, "share", a.Node, "N")); a.Values["count"] != int64(1) || own.Node != a.Node || own.Values["N"] != int64(10) {
			t.Errorf("%+v has the keyless PE %+v", a, own)
		}
	}
}

func TestWhatTheGridLacksIsAnErrorThatNamesIt(t *testing.T) {
	t.Parallel()
	k, absent := newTallies("tally"), newTallies("absent")
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, k.PE).Client()
	second := func(_ any, err error) error { return err }
	other := actors.NewPE[tally]("tally")
	mistyped := actors.NewMethod(other, "add", func(*tally, *actors.Context, string) (int64, error) { return 0, nil })
	unknown := actors.NewMethod(other, "pop", func(*tally, *actors.Context, string) (int64, error) { return 0, nil })
	var unsubscribed error
	for _, unsubscribed = range client.Subscribe(ctx, c, k.stream) {
		break
	}
	for want, err := range map[string]error{
		`nothing reads stream "absents" (the grid reads: `:      client.Emit(ctx, c, absent.stream, "x"),
		`type mismatch with PE type "tally" on stream "tallys"`: client.Emit(ctx, c, actors.NewStream[int]("tallys"), 1),
		"a key of 4097 bytes": client.Emit(ctx, c, k.stream, strings.Repeat("k", 4097)),
		`PE type "absent" is on no node (the grid has: tally)`: second(client.Ask(ctx, c, absent.add, "x", 1)),
		`PE type "absent" is on no node`:                       second(c.QueryPrototypes(ctx, "absent", "count")),
		`type mismatch with method "add"`:                      second(client.Ask(ctx, c, mistyped, "x", "")),
		`has no method "pop"`:                                  second(client.Ask(ctx, c, unknown, "x", "")),
		`no node has stream "tallys" marked Public`:            unsubscribed,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
	k.expect(t, c, 0, 0)
}

func TestAFailedHandlerLeavesNoTraceAndItsEventCanBeReplayed(t *testing.T) {
	t.Parallel()
	for _, volatile := range []bool{false, true} {
		var mended atomic.Bool
		risky, unread, downstream := actors.NewStream[string]("risky"), actors.NewStream[int]("unread"), newTallies("downstream")
		k := newTallies("tally", actors.On(risky, func(string) string { return "k" }, func(t *tally, ctx *actors.Context, how string) error {
			t.N++
			downstream.stream.Emit(ctx, how)
			switch {
			case how == "fine" || mended.Load():
			case how == "panic":
				panic("boom")
			default:
				unread.Emit(ctx, 1)
			}
			return nil
		}))
		if volatile {
			k.Volatile()
		}
		ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, k.PE, downstream.PE).Client()
		for _, how := range []string{"fine", "panic", "fine", "emit to nobody", "panic", "fine"} {
			must(0, client.Emit(ctx, c, risky, how))
		}
		_, err := client.Ask(ctx, c, k.add, "new", -1)
		if failure, _ := errors.AsType[*client.PEError](err); failure == nil || failure.Key != "new" || !errors.Is(err, errNegative) {
			t.Errorf("a failing Ask gave %v", err)
		}
		must(0, c.Settle(ctx))
		k.expect(t, c, 1, 3)
		downstream.expect(t, c, 1, 3)

		letters, total, err := c.DeadLetters(ctx)
		if err != nil || total != 3 {
			t.Fatalf("%d dead letters, %v", total, err)
		}
		first, second := letters[0], letters[1]
		if first.PE != "tally" || first.Key != "k" || first.Stream != "risky" || string(first.Event) != `"panic"` ||
			!strings.Contains(first.Stack, "elements_test.go") || !strings.Contains(second.Error, `nothing reads stream "unread"`) {
			t.Errorf("dead letters %+v", letters)
		}
		must(0, c.Replay(ctx, letters...)) // they fail again, and stay
		mended.Store(true)
		must(0, errors.Join(c.Discard(ctx, letters[2]), c.Replay(ctx, first, second, first, letters[2]), c.Settle(ctx)))
		k.expect(t, c, 1, 5)
		downstream.expect(t, c, 3, 5)
		if _, total, _ := c.DeadLetters(ctx); total != 0 {
			t.Errorf("%d dead letters are left", total)
		}
	}
}

func TestAnIdempotencyKeyHoldsAcrossClientsAndARestart(t *testing.T) {
	t.Parallel()
	k := newTallies("tally")
	ctx, g := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, k.PE)
	first := g.Client()
	var askers sync.WaitGroup
	for range 20 {
		askers.Go(func() {
			if got := must(client.Ask(ctx, first, k.add, "k", 5, client.IdempotencyKey("once"))); got != 5 {
				t.Errorf("got %d", got)
			}
		})
	}
	askers.Wait()
	must(0, first.Close())
	g.Restart(0)
	c := g.Client()
	got := []int64{
		must(client.Ask(ctx, c, k.add, "k", 1)),
		must(client.Ask(ctx, c, k.add, "k", 5, client.IdempotencyKey("once"))),
		must(client.Ask(ctx, c, k.add, "other", 7, client.IdempotencyKey("once"))),
	}
	if !slices.Equal(got, []int64{6, 5, 7}) {
		t.Errorf("got %v", got)
	}
}

func TestAClientThatLinksOnlyTheStreamReachesEveryReaderInOrder(t *testing.T) {
	t.Parallel()
	type event struct{ Key, Number int }
	hosted := actors.NewStream[event]("events")
	inOrder := func(t *tally, _ *actors.Context, e event) error {
		if t.N == int64(e.Number) {
			t.N++
		}
		return nil
	}
	byKey := newTallies("by key", actors.On(hosted, func(e event) string { return strconv.Itoa(e.Key) }, inOrder))
	twice := newTallies("twice", actors.OnEach(hosted, func(e event) []string { return []string{fmt.Sprint("a", e.Key), fmt.Sprint("b", e.Key)} }, inOrder))
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{}, byKey.PE, twice.Volatile()).Client()

	bare := actors.NewStream[event]("events")
	for i := range 5000 {
		must(0, client.Emit(ctx, c, bare, event{i % 100, i / 100}))
	}
	emitted, err := c.EmitJSON(ctx, "events", []byte(`{"Key":0,"Number":50}`), []byte(`{"Key":1,"Numbr":50}`), []byte(`{}`))
	if emitted != 1 || err == nil || !strings.Contains(err.Error(), `unknown field "Numbr"`) {
		t.Errorf("%d were emitted from JSON, %v", emitted, err)
	}
	if got := must(client.Ask(ctx, c, byKey.add, "0", 0)); got != 51 {
		t.Errorf("an Ask overtook the events, and saw %d", got)
	}
	must(0, c.Flush(ctx)) // not Settle: the grid's own hop is part of the emitting
	byKey.expect(t, c, 100, 5001)
	twice.expect(t, c, 200, 10_002)
}

func TestSubscribersGetEachCommittedEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	numbers, echoes := actors.NewStream[int]("numbers"), actors.NewStream[int]("echoes").Public()
	k := newTallies("echo", actors.On(numbers, func(int) string { return "k" }, func(_ *tally, ctx *actors.Context, n int) error {
		echoes.Emit(ctx, n)
		if n%2 == 1 {
			return errors.New("odd")
		}
		return nil
	}))
	g := gridtest.New(t, gridtest.Config{Nodes: 1}, k.PE)
	ctx, c := t.Context(), g.Client()
	must(0, errors.Join(client.Emit(ctx, c, echoes, -1), c.Flush(ctx))) // before anyone listens
	subscriptions := []iter.Seq2[int, error]{client.Subscribe(ctx, c, echoes), client.Subscribe(ctx, g.Client(), echoes)}
	for n := range 1000 {
		must(0, client.Emit(ctx, c, numbers, n))
		if n%400 == 0 {
			g.Add()
		}
	}
	for _, events := range subscriptions {
		want := 0
		for n, err := range events {
			if err != nil || n != want {
				t.Fatalf("got %d, %v; want %d", n, err, want)
			}
			want += 2
			if want == 1000 {
				break
			}
		}
	}
}

func TestTypesThatFeedEachOtherSettleAndASlowOneHoldsItsSenderBack(t *testing.T) {
	t.Parallel()
	type ball struct {
		Key, Hops int
		Load      []byte
	}
	pings, pongs, sinks := actors.NewStream[ball]("to ping"), actors.NewStream[ball]("to pong"), actors.NewStream[ball]("to sink")
	key := func(b ball) string { return strconv.Itoa(b.Key) }
	pass := func(to *actors.Stream[ball]) func(*tally, *actors.Context, ball) error {
		return func(t *tally, ctx *actors.Context, b ball) error {
			t.N++
			if b.Hops > 0 {
				to.Emit(ctx, ball{(b.Key*7 + 1) % 1000, b.Hops - 1, b.Load})
			} else if b.Load != nil {
				sinks.Emit(ctx, ball{Load: b.Load})
			}
			return nil
		}
	}
	gate := make(chan struct{})
	ping, pong := newTallies("ping", actors.On(pings, key, pass(pongs))), newTallies("pong", actors.On(pongs, key, pass(pings)))
	sink := newTallies("sink", actors.On(sinks, key, func(t *tally, _ *actors.Context, _ ball) error {
		select {
		case <-gate:
		case <-time.After(100 * time.Millisecond):
		}
		t.N++
		return nil
	}))
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 2}, ping.PE, pong.Volatile(), sink.PE).Client()
	for i := range 3000 {
		must(0, client.Emit(ctx, c, pings, ball{Key: i % 1000, Hops: 9}))
	}
	must(0, c.Settle(ctx))
	if got := ping.total(t, c)[1] + pong.total(t, c)[1]; got != 30_000 {
		t.Errorf("Settle returned after %d of 30,000 hops", got)
	}

	// The slow PE is two hops away, so its pressure has to come back through the chain.
	hurried, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	sent := int64(0)
	for load := make([]byte, 64<<10); client.Emit(hurried, c, pings, ball{Key: int(sent), Hops: 1, Load: load}) == nil; {
		sent++
	}
	if sent > 1200 {
		t.Errorf("%d MiB were taken in while about 2 were handled", sent/16)
	}
	close(gate)
	must(0, c.Settle(ctx))
	sink.expect(t, c, 1, sent)
}

func TestAFloodForASlowPEHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	var hurry atomic.Bool
	floods, quick := actors.NewStream[string]("floods"), newTallies("quick")
	slow := newTallies("slow", actors.On(floods, itself, func(t *tally, ctx *actors.Context, _ string) error {
		if !hurry.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		return count(t, ctx, 0)
	}))
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, slow.PE, quick.PE).Client()
	for range 20_000 { // 100 s of work, in a few parts
		must(0, client.Emit(ctx, c, floods, "k"))
	}
	brief, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for range 5 {
		must(client.Ask(brief, c, quick.add, "k", 1))
	}
	hurry.Store(true)
	if got := must(client.Ask(ctx, c, slow.add, "k", 0)); got != 20_000 {
		t.Errorf("the slow PE has had %d events", got)
	}
}

func TestABurstWaitsForAnAttentiveSubscriber(t *testing.T) {
	t.Parallel()
	const count = 600 // of 100 kB, several times what the grid keeps
	bursts := actors.NewStream[[]byte]("bursts").Public()
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{Nodes: 1}, bursts).Client()
	events := client.Subscribe(ctx, c, bursts)
	var emitting sync.WaitGroup
	defer emitting.Wait()
	emitting.Go(func() {
		for range count {
			must(0, client.Emit(ctx, c, bursts, make([]byte, 100_000)))
		}
	})
	seen := 0
	for _, err := range events {
		must(0, err)
		time.Sleep(2 * time.Millisecond)
		if seen == count-1 {
			break
		}
		seen++
	}
}
