// Package worker runs users' code, in a process apart from the node's so that
// a crash or a busy loop there costs the node nothing.
//
// A worker decides nothing. It enters, updates and runs what its node's slot
// pool tells it to, and knows no session, client or other node.
package worker

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Role names the task worker among a node's workers.
const Role = "tasks"

type worker struct {
	registry *hosting.Registry
	dir      string
	page     process.Page
	log      hclog.Logger
	control  *transport.Link
	slots    []*slot
	leaving  sync.WaitGroup
	left     chan struct{} // signals that an instance has
	lent     sync.Map      // the runs that have given up their first slots, by number

	hire         *messages.Hire // it comes before any other work
	shared       closer
	logAllowance *rate.Limiter

	mu        sync.Mutex // only the control link's reader changes instances
	instances map[uint64]*instance
}

// Serve works for a node until it goes. Each lane is a slot.
func Serve(child process.Child, registry *hosting.Registry, log hclog.Logger) {
	w := &worker{
		registry: registry, dir: child.Dir, page: child.Page, log: log, control: transport.NewLink(),
		instances: map[uint64]*instance{}, left: make(chan struct{}, 1), logAllowance: rate.NewLimiter(logRate, logBurst),
	}
	for number, conn := range child.Lanes {
		s := &slot{worker: w, number: uint32(number), link: transport.NewLink()}
		w.slots = append(w.slots, s)
		go func() { _ = s.link.Serve(conn, s.handle) }()
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	log.Debug("worker stops", "cause", w.control.Serve(child.Control, func(frame messages.Frame) error {
		w.handle(ctx, frame.Body, child.Isolated)
		return nil
	}))
	// Before the instances leave, or a task that this cancels would be reported as failed.
	for _, s := range w.slots {
		s.link.Close(net.ErrClosed)
	}

	for id := range w.instances {
		w.leave(id)
	}
	left := make(chan struct{})
	go func() {
		w.leaving.Wait()
		_ = w.shared.close() // each task has flushed what was its own
		close(left)
	}()
	select {
	case <-left:
	case <-time.After(process.Grace):
	}
}

func (w *worker) handle(ctx context.Context, message messages.Message, isolated bool) {
	switch m := message.(type) {
	case *messages.Hire:
		w.hire = m
		go w.watchWarmMemory(ctx)
		if isolated {
			go limitMemory(ctx, m.MaxMemory)
		}
	case *messages.Cut:
		// In this order, since a run can move from its slot to those that are lent at any moment.
		if w.slots[m.Slot].cut(m) {
			break
		}
		if r, lent := w.lent.Load(m.Number); lent {
			r.(*run).cutShort(m)
		}
	case *messages.Resume:
		if r, lent := w.lent.Load(m.Number); lent {
			r.(*run).resume()
		}
	case *messages.Prepare:
		w.prepare(m)
	case *messages.Leave:
		w.leave(m.Instance)
	case *messages.Vet:
		go w.vet(ctx, m)
	}
}

func (w *worker) vet(ctx context.Context, m *messages.Vet) {
	answer := &messages.Vetted{Id: m.Id, Unknown: true}
	if service := w.registry.Services[m.Service]; service != nil {
		answer.Unknown, answer.Error = false, guarded(ctx, func(context.Context) error { return service.Vet(m.Json, m.Update) })
	}
	w.control.Send(messages.Frame{Body: answer})
}

// errGoexit is the failure of code that ends its goroutine, as testing.T.Fatal does.
var errGoexit = &messages.Error{Message: "it called runtime.Goexit"}

// guarded runs users' code on a goroutine of its own, so that it returns whatever the code does.
func guarded(ctx context.Context, f func(context.Context) error) *messages.Error {
	outcome := make(chan *messages.Error)
	go func() {
		failure := &messages.Error{Message: errGoexit.Message}
		defer func() {
			if reason := recover(); reason != nil {
				failure = process.Panicked(reason)
			}
			outcome <- failure
		}()
		failure = messages.ToError(f(ctx))
	}()
	return <-outcome
}
