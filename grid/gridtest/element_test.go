package gridtest_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

type meter struct{ Sum int }

func TestTimersCountsAndTTLByTheFakeClock(t *testing.T) {
	in, out := actors.NewStream[int]("in"), actors.NewStream[string]("out")
	report := func(why string) func(*meter, *actors.Context) error {
		return func(m *meter, ctx *actors.Context) error {
			out.Emit(ctx, why+ctx.Now().UTC().Format(" 04:05 ")+ctx.Key())
			if m.Sum > 100 {
				return errors.New("too much")
			}
			return nil
		}
	}
	meters := actors.NewPE("meter", actors.On(in, func(int) string { return "" }, func(m *meter, _ *actors.Context, n int) error {
		m.Sum += n
		return nil
	})).Prototype(meter{10}).Every(time.Minute, report("tick")).EveryN(2, report("second")).TTL(150 * time.Second)

	e := gridtest.NewElement(t, meters, "k")
	if err := errors.Join(e.Advance(90*time.Second), gridtest.Send(e, in, 1)); err != nil {
		t.Fatal(err)
	}
	if err := gridtest.Send(e, in, 1000); err == nil || e.State().Sum != 11 {
		t.Errorf("an event whose EveryN fails gave %v and left %+v", err, e.State())
	}
	if err := errors.Join(gridtest.Send(e, in, 2), e.Advance(10*time.Minute)); err != nil {
		t.Fatal(err)
	}
	want := []string{"second 01:30 k", "tick 02:00 k", "tick 03:00 k", "tick 04:00 k"}
	if got := gridtest.Emitted(e, out); !slices.Equal(got, want) || e.State() != nil {
		t.Errorf("emitted %q and is %+v", got, e.State())
	}
}
