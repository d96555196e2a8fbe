package gridtest_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func ExampleNew() {
	inATest(func(t testing.TB) {
		double := actors.NewFunc("double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
		g := gridtest.New(t, gridtest.Config{Nodes: 2}, double)
		s, err := client.Open(t.Context(), g.Client(), double, actors.None{})
		if err != nil {
			t.Fatalf("%v", err)
		}

		g.Partition(1)
		fmt.Println(s.Call(t.Context(), 1))
		g.Heal()
		g.Kill(0) // the session's own node
		fmt.Println(s.Call(t.Context(), 2))
		g.Restart(0)
	})
	// Output:
	// 2 <nil>
	// 4 <nil>
}

func ExampleNewElement() {
	type sensor struct{ Sum int }
	readings, reports, alarm := actors.NewStream[int]("readings"), actors.NewStream[string]("reports"), actors.NewProcedure[int]("alarm")
	add := func(s *sensor, _ *actors.Context, n int) error {
		s.Sum += n
		return nil
	}
	sensors := actors.NewPE("sensor", actors.On(readings, func(int) string { return "roof" }, add)).
		Every(time.Minute, func(s *sensor, ctx *actors.Context) error {
			reports.Emit(ctx, fmt.Sprint(ctx.Key(), " has ", s.Sum, " at ", ctx.Now().UTC().Format("15:04")))
			ctx.Delete()
			return nil
		}).
		EveryN(2, func(s *sensor, ctx *actors.Context) error {
			alarm.Post(ctx, actors.Address{Queue: "guard"}, s.Sum)
			return nil
		})
	sum := actors.NewMethod(sensors, "sum", func(s *sensor, _ *actors.Context, _ actors.None) (int, error) { return s.Sum, nil })

	inATest(func(t testing.TB) {
		roof := gridtest.NewElement(t, sensors, "roof")
		fmt.Println(gridtest.Send(roof, readings, 3), gridtest.Send(roof, readings, 4))
		fmt.Println(gridtest.Ask(roof, sum, actors.None{}))
		for _, m := range roof.Posted() {
			fmt.Println(m.Procedure, "from", m.From.Instance, "to", m.To.Queue)
		}
		fmt.Println(roof.Advance(time.Hour))
		fmt.Println(gridtest.Emitted(roof, reports), roof.State(), roof.Now().Format("15:04"))
	})
	// Output:
	// <nil> <nil>
	// 7 <nil>
	// alarm from sensor/roof to guard
	// <nil>
	// [roof has 7 at 00:01] <nil> 01:00
}

// inATest gives an example the t that a test has anyway.
func inATest(test func(testing.TB)) {
	t := &exampleT{}
	defer func() {
		for _, cleanUp := range slices.Backward(t.cleanUps) {
			cleanUp()
		}
	}()
	test(t)
}

type exampleT struct {
	testing.TB
	cleanUps []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Output() io.Writer                 { return io.Discard }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(f func())                { t.cleanUps = append(t.cleanUps, f) }

func (t *exampleT) TempDir() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
