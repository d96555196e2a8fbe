// Package worker runs users' code, in a process apart from the node's so that
// a crash or a busy loop there costs the node nothing.
//
// A worker decides nothing. It enters, updates and runs what its node's slot
// pool tells it to, and knows no session, client or other node.
package worker

import (
	"context"
	"errors"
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

type worker struct {
	registry *actors.Registry
	dir      string
	page     page
	log      hclog.Logger
	control  *transport.Link
	slots    []*slot
	leaving  sync.WaitGroup

	mu        sync.Mutex // only the control link's reader changes instances
	instances map[uint64]*instance
}

// serve works for the node at socket until the control link ends.
func serve(socket, dir string, notes page, registry *actors.Registry, log hclog.Logger) error {
	w := &worker{registry: registry, dir: dir, page: notes, log: log, control: transport.NewLink(), instances: map[uint64]*instance{}}
	for number := range notes.slots() {
		conn, err := dial(socket)
		if err != nil {
			return err
		}
		s := &slot{worker: w, number: uint32(number), link: transport.NewLink()}
		w.slots = append(w.slots, s)
		defer s.link.Close(net.ErrClosed)
		go s.serve(conn)
	}
	conn, err := dial(socket)
	if err != nil {
		return err
	}
	log.Debug("worker stops", "cause", w.control.Serve(conn, w.handle))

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

// dial waits until the node has accepted, so that it gets the sockets in order and its backlog never fills.
func dial(socket string) (*transport.Conn, error) {
	raw, err := net.Dial("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("worker cannot reach its node: %w", err)
	}
	if _, err := messages.Read[*messages.Heartbeat](raw); err != nil {
		return nil, errors.Join(fmt.Errorf("worker cannot reach its node: %w", err), raw.Close())
	}
	return transport.Plain(raw)
}

func (w *worker) handle(frame messages.Frame) error {
	switch m := frame.Body.(type) {
	case *messages.Cut:
		w.slots[m.Slot].cut(m)
	case *messages.Prepare:
		w.prepare(m)
	case *messages.Leave:
		w.leave(m.Instance)
	}
	return nil
}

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
