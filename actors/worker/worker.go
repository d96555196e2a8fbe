// Package worker runs users' code, in a process apart from the node's so that
// a crash or a busy loop there costs the node nothing.
//
// A worker decides nothing. It enters, updates and runs what its node's slot
// pool tells it to, and knows no session, client or other node.
package worker

import (
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// leaveGrace is how long instances get to close when the node goes.
const leaveGrace = 2 * time.Second

// worker's fields belong to the goroutine that reads the link.
type worker struct {
	registry  *actors.Registry
	dir       string
	page      page
	log       hclog.Logger
	link      *transport.Link
	instances map[uint64]*instance
	runs      []*run // the latest of each slot
	leaving   sync.WaitGroup
}

// serve works for the node at socket until the link ends.
func serve(socket, dir string, notes page, registry *actors.Registry, log hclog.Logger) error {
	raw, err := net.Dial("unix", socket)
	if err != nil {
		return fmt.Errorf("worker cannot reach its node: %w", err)
	}
	conn, err := transport.Plain(raw)
	if err != nil {
		return err
	}
	w := &worker{
		registry: registry, dir: dir, page: notes, log: log, link: transport.NewLink(),
		instances: map[uint64]*instance{}, runs: make([]*run, notes.slots()),
	}
	log.Debug("worker stops", "cause", w.link.Serve(conn, w.handle))

	for id := range w.instances {
		w.leave(id)
	}
	left := make(chan struct{})
	go func() {
		w.leaving.Wait()
		close(left)
	}()
	select {
	case <-left:
	case <-time.After(leaveGrace):
	}
	return nil
}

func (w *worker) handle(frame messages.Frame) error {
	switch m := frame.Body.(type) {
	case *messages.Run:
		w.runs[m.Slot] = w.start(m)
	case *messages.Cut:
		w.runs[m.Slot].cutShort(m.Cancel)
	case *messages.Prepare:
		w.prepare(m)
	case *messages.Leave:
		w.leave(m.Instance)
	}
	return nil
}

func (w *worker) send(m messages.Message) { w.link.Send(messages.Frame{Body: m}) }

// errGoexit is the failure of code that ends its goroutine, as testing.T.Fatal does.
var errGoexit = &messages.Error{Message: "it called runtime.Goexit"}

// panicked describes a recovered panic. It must be called while that is being recovered, for the stack.
func panicked(reason any) *messages.Error {
	err, ok := reason.(error)
	if !ok {
		err = fmt.Errorf("%v", reason)
	}
	failure := messages.ToError(fmt.Errorf("panic: %w", err))
	failure.Stack = string(debug.Stack())
	return failure
}

// guarded runs users' code on a goroutine of its own, so that it returns whatever the code does.
func guarded(ctx context.Context, f func(context.Context) error) *messages.Error {
	outcome := make(chan *messages.Error)
	go func() {
		failure := &messages.Error{Message: errGoexit.Message}
		defer func() {
			if reason := recover(); reason != nil {
				failure = panicked(reason)
			}
			outcome <- failure
		}()
		failure = messages.ToError(f(ctx))
	}()
	return <-outcome
}
