package actors_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

var (
	blockNames   = actors.NewStream[string]("names")
	blockNumbers = actors.NewStream[int]("numbers")
	blockOutput  = actors.NewStream[string]("output")
)

func oneKey[E any](E) string { return "k" }

func feed[S, E any](t *testing.T, pe *gridtest.Element[S], stream *actors.Stream[E], events ...E) {
	t.Helper()
	for _, e := range events {
		if err := gridtest.Send(pe, stream, e); err != nil {
			t.Fatal(err)
		}
	}
}

func advance[S any](t *testing.T, pe *gridtest.Element[S], d time.Duration) {
	t.Helper()
	if err := pe.Advance(d); err != nil {
		t.Fatal(err)
	}
}

func wantOutput[S any](t *testing.T, pe *gridtest.Element[S], want string) {
	t.Helper()
	if got := strings.Join(gridtest.Emitted(pe, blockOutput), " "); got != want {
		t.Fatalf("it has emitted %q, want %q", got, want)
	}
}

func TestAJoinEmitsForEachEventOnceItHasBothSides(t *testing.T) {
	join := gridtest.NewElement(t, actors.NewJoin("join",
		actors.Side[string]{Stream: blockNames, Key: oneKey[string]}, actors.Side[int]{Stream: blockNumbers, Key: oneKey[int]},
		blockOutput, func(name string, n int) string { return fmt.Sprint(name, n) }).TTL(time.Minute), "k")
	feed(t, join, blockNumbers, 1, 0) // a zero is an event too
	wantOutput(t, join, "")
	feed(t, join, blockNames, "a", "b")
	feed(t, join, blockNumbers, 2)
	wantOutput(t, join, "a0 b0 b2")
	advance(t, join, 2*time.Minute)
	feed(t, join, blockNumbers, 3)
	wantOutput(t, join, "")
}

func TestARerouteEmitsWhatItsTransformKeeps(t *testing.T) {
	odd := gridtest.NewElement(t, actors.NewReroute("odd", blockNumbers, blockOutput, func(n int) (string, bool) { return fmt.Sprint(n), n%2 == 1 }), "node")
	feed(t, odd, blockNumbers, 1, 2, 3)
	wantOutput(t, odd, "1 3")
	same := gridtest.NewElement(t, actors.NewReroute("same", blockNames, blockOutput, actors.Unchanged), "node")
	feed(t, same, blockNames, "a", "b")
	wantOutput(t, same, "a b")
}

type recent struct{ Sums actors.Window[int] }

func (r *recent) add(ctx *actors.Context, n int) error {
	*r.Sums.At(ctx.Now()) += n
	return nil
}

func (r *recent) report(ctx *actors.Context) error {
	sum := 0
	for _, n := range r.Sums.All(ctx.Now()) {
		sum += n
	}
	blockOutput.Emit(ctx, fmt.Sprint(sum))
	return nil
}

func newRecent() *actors.PE[recent] {
	return actors.NewPE("recent", actors.On(blockNumbers, oneKey[int], (*recent).add)).Prototype(recent{actors.NewWindow[int](time.Minute, 2*time.Minute)})
}

func TestAWindowSlidesBetweenOutputsOnTheClocksBoundaries(t *testing.T) {
	pe := gridtest.NewElement(t, newRecent().Every(time.Minute, (*recent).report), "k")
	advance(t, pe, 50*time.Second)
	feed(t, pe, blockNumbers, 1, 2)
	advance(t, pe, 10*time.Second)
	wantOutput(t, pe, "3")
	feed(t, pe, blockNumbers, 10)
	advance(t, pe, 3*time.Minute)
	wantOutput(t, pe, "13 10 0")
}

func TestOutputByCountFollowsEveryNthEvent(t *testing.T) {
	pe := gridtest.NewElement(t, newRecent().EveryN(2, (*recent).report), "k")
	feed(t, pe, blockNumbers, 1, 2, 3, 4, 5)
	wantOutput(t, pe, "3 10")
}

func TestAWindowTakesLateEventsOnlyForTheSlotsThatItHas(t *testing.T) {
	w := actors.NewWindow[int](7*time.Second, 14*time.Second) // seven does not divide the time from the year 1 to 1970
	for _, second := range []int64{-1, 20, 6, 22, 7, 13, 0} {
		*w.At(time.Unix(second, 0))++
	}
	got := ""
	for start, count := range w.All(time.Unix(22, 0)) {
		got += fmt.Sprintf("%d:%d ", start.Unix(), count)
	}
	if want := "7:2 14:1 21:1 "; got != want || len(w.Slots) != 3 {
		t.Fatalf("got %q of %d slots, want %q", got, len(w.Slots), want)
	}
}
