//go:build linux

package grid_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// chore is a task that does what its fields say, in their order.
type chore struct {
	Log  string
	Mark mark
	// Only the run that made the mark does the rest.
	Once bool
	// It waits until this is set. Unless it is Stubborn, the end of its context sets Mark.stopped and ends it.
	Gate     mark
	Stubborn bool
	Sleep    time.Duration
	Vice     string // "fail", "exit", "overflow" or "hoard"
	Deposit  string // the account that it emits to and asks
	Double   int    // by the session that enter has opened

	Children     []chore
	ChildTimeout time.Duration
	Apart        bool // the children have common data of their own
}

type report struct {
	Data     string // the common data and the updates, joined by "+"
	Enters   int64  // with that common data, in its worker
	Worker   int
	Took     time.Duration
	Number   int64
	Children []report
	Failures []string // of children
}

// mark is a file by which a task and its test signal to each other.
type mark string

func newMark(t *testing.T) mark { return mark(filepath.Join(t.TempDir(), "mark")) }

func (m mark) stopped() mark { return m + ".stopped" }

func (m mark) set() (first bool) { return os.Mkdir(string(m), 0o700) == nil }

func (m mark) isSet() bool {
	_, err := os.Stat(string(m))
	return err == nil
}

func (m mark) await(t *testing.T) {
	t.Helper()
	eventually(t, string(m)+" is set", m.isSet)
}

const never = mark("/no/such/mark")

var (
	declaredChores = actors.Declare[string, string, chore, report]("chores")
	chores         = actors.Implement(actors.Declare[string, string, chore, report]("chores"), enterChores(declaredChores))

	declaredSolo = actors.Declare[string, string, chore, report]("solo")
	soloChores   = actors.Implement(actors.Declare[string, string, chore, report]("solo"), enterChores(declaredSolo)).PerSlot()

	errChore = actors.NewError("the chore failed")
	enters   = map[string]*atomic.Int64{"counted": {}, "large0": {}, "large1": {}, "large2": {}}
)

type choreSession = client.Session[string, chore, report]

type doer struct {
	self    *actors.Service[string, string, chore, report]
	data    []string
	enters  int64
	ballast []byte
	doubles *client.Session[actors.None, int, int]
}

func enterChores(self *actors.Service[string, string, chore, report]) func(context.Context, string) (*doer, error) {
	return func(ctx context.Context, data string) (d *doer, err error) {
		d = &doer{self: self, data: []string{data}}
		if count := enters[data]; count != nil {
			d.enters = count.Add(1)
		}
		switch nodes, picky := strings.CutPrefix(data, "not on "); {
		case picky && slices.ContainsFunc(strings.Fields(nodes), func(name string) bool { return slices.Contains(os.Args, name) }):
			return nil, errChore
		case strings.HasPrefix(data, "large"):
			d.ballast = occupy(ballastMiB)
		case data == "with doubles":
			if d.doubles, err = client.Open(ctx, client.From(ctx), doubler, actors.None{}); err == nil {
				_, err = d.doubles.Call(ctx, 1)
			}
		}
		return d, err
	}
}

const ballastMiB = 200

// occupy takes memory outside Go's heap, which the race detector would multiply.
func occupy(mib int) []byte {
	return must(syscall.Mmap(-1, 0, mib<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_POPULATE))
}

func (d *doer) Close() error {
	if d.ballast == nil {
		return nil
	}
	return syscall.Munmap(d.ballast)
}

func (d *doer) Update(_ context.Context, update string) error {
	d.data = append(d.data, update[:min(len(update), 8)])
	return nil
}

func (d *doer) Invoke(ctx context.Context, c chore) (r report, err error) {
	began := time.Now()
	r = report{Data: strings.Join(d.data, "+"), Enters: d.enters, Worker: os.Getpid()}
	if c.Log != "" {
		actors.Logger(ctx).Info(c.Log, "data", r.Data)
	}
	if c.Mark != "" && !c.Mark.set() && c.Once {
		return r, nil
	}
	for c.Gate != "" && !c.Gate.isSet() {
		time.Sleep(2 * time.Millisecond)
		if ctx.Err() != nil && !c.Stubborn {
			c.Mark.stopped().set()
			return r, ctx.Err()
		}
	}
	time.Sleep(c.Sleep)
	if err = indulge(c.Vice); err == nil {
		err = d.useGrid(ctx, c, &r)
	}
	r.Took = time.Since(began)
	return r, err
}

func indulge(vice string) error {
	switch vice {
	case "fail":
		return errChore
	case "exit":
		fmt.Fprintln(os.Stderr, "the licence has expired")
		os.Exit(7)
	case "overflow":
		overflow()
	case "hoard":
		occupy(2 * ballastMiB)
		time.Sleep(time.Hour)
	}
	return nil
}

func (d *doer) useGrid(ctx context.Context, c chore, r *report) (err error) {
	switch {
	case c.Deposit != "":
		if err := client.Emit(ctx, client.From(ctx), credits, transfer{To: c.Deposit, Amount: 1}); err != nil {
			return err
		}
		if r.Number, err = client.Ask(ctx, client.From(ctx), adjust, c.Deposit, 0); err != nil {
			return err
		}
		return client.Emit(ctx, client.From(ctx), credits, transfer{To: c.Deposit, Amount: 1})
	case c.Double > 0:
		doubled, err := d.doubles.Call(ctx, c.Double)
		r.Number = int64(doubled)
		return err
	case len(c.Children) > 0:
		return d.delegate(ctx, c, r)
	}
	return nil
}

func (d *doer) delegate(ctx context.Context, c chore, r *report) (err error) {
	var children *choreSession
	if c.Apart {
		children, err = client.Open(ctx, client.From(ctx), d.self, "apart", client.Timeout(c.ChildTimeout))
	} else {
		children, err = client.Fork(ctx, d.self, client.Timeout(c.ChildTimeout))
	}
	if err != nil {
		return err
	}
	for child, err := range children.Map(ctx, slices.Values(c.Children)) {
		switch _, failed := errors.AsType[*client.TaskError](err); {
		case failed:
			r.Failures = append(r.Failures, err.Error())
		case err != nil:
			return err
		default:
			r.Children = append(r.Children, child.Value)
		}
	}
	return nil
}

// newChoreHosts starts a node for each list of flags.
func newChoreHosts(t *testing.T, flags ...[]string) (*hosts, *client.Client) {
	h := newHosts(t, 0)
	h.env = append(h.env, "CHORES=1", "ELEMENTS=1")
	for _, flags := range flags {
		h.add(flags...)
	}
	return h, h.client()
}

func openChores(t *testing.T, c *client.Client, data string, opts ...client.SessionOption) *choreSession {
	s := must(client.Open(t.Context(), c, chores, data, opts...))
	t.Cleanup(func() { _ = s.Close(context.Background()) })
	return s
}

// begin returns once the chore runs.
func begin(t *testing.T, s *choreSession, c chore) (*client.Future[report], mark) {
	t.Helper()
	c.Mark = newMark(t)
	f := must(s.Submit(t.Context(), c))
	c.Mark.await(t)
	return f, c.Mark
}
