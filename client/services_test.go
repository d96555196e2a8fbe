package client_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func TestMain(m *testing.M) {
	// A probe that is under way when memberlist stops runs to its timeout.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var eventually = testkit.Eventually

func upTo(count int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < count && yield(i); i++ {
		}
	}
}

// openFunc runs f as a service on a new grid.
func openFunc[In, Out any](t *testing.T, config gridtest.Config, f func(context.Context, In) (Out, error), opts ...client.DialOption) (
	*client.Session[actors.None, In, Out], *gridtest.Grid,
) {
	service := actors.NewFunc("f", f)
	g := gridtest.New(t, config, service)
	return must(client.Open(t.Context(), g.Client(opts...), service, actors.None{})), g
}

var errBadUpdate = actors.NewError("bad update")

// recorder is a service whose tasks return the common data and the updates so far, joined by "+".
// A task whose input is true waits at the gate.
type recorder struct {
	enters, resets, closes, updates atomic.Int32
	arrived, gate                   chan struct{}
}

type record struct {
	*recorder
	parts []string
}

type resettableRecord struct{ *record }

func newRecorder() *recorder {
	return &recorder{arrived: make(chan struct{}, 100), gate: make(chan struct{})}
}

func (r *recorder) enter(_ context.Context, initial string) (*record, error) {
	r.enters.Add(1)
	if initial == "bad" {
		return nil, errors.New("no such market")
	}
	return &record{r, []string{initial}}, nil
}

func (r *recorder) service() *actors.Service[string, string, bool, string] {
	return actors.NewService("recorder", r.enter)
}

func (r *record) Update(_ context.Context, update string) error {
	r.updates.Add(1)
	if update == "bad" {
		return errBadUpdate
	}
	r.parts = append(r.parts, update)
	return nil
}

func (r *record) Invoke(ctx context.Context, wait bool) (string, error) {
	if wait {
		r.arrived <- struct{}{}
		select {
		case <-r.gate:
		case <-ctx.Done():
		}
	}
	return strings.Join(r.parts, "+"), nil
}

func (r *record) Close() error {
	r.closes.Add(1)
	return nil
}

func (r resettableRecord) Reset(context.Context) error {
	r.resets.Add(1)
	r.parts = slices.Clone(r.parts[:1])
	return nil
}

func expect(t *testing.T, f *client.Future[string], want string, version uint64) {
	t.Helper()
	if r, err := f.Wait(t.Context()); err != nil || r.Value != want || r.Version != version {
		t.Errorf("got %.80q at version %d, %v; want %.80q at %d", r.Value, r.Version, err, want, version)
	}
}
