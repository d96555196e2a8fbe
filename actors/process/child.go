package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// These tell a copy of the node program to be a worker.
const (
	socketVariable = "ACTORGRID_WORKER_SOCKET"
	pageVariable   = "ACTORGRID_WORKER_PAGE"
)

// Child is a worker's end of its node.
type Child struct {
	Dir  string // has the node's blobs
	Page Page
	// Isolated is set if the process is the worker's own, and not a program's with a node in it.
	Isolated bool
	Lanes    []*transport.Conn
	Control  *transport.Conn // it ends when the worker is to stop
}

// Role is that of a process that was started as a node's worker, and otherwise empty.
func Role() string {
	if page := os.Getenv(pageVariable); page != "" {
		return strings.TrimSuffix(filepath.Base(page), pageSuffix)
	}
	return ""
}

// ServeParent is the main function of such a process.
func ServeParent(serve func(Child)) error {
	socket, pagePath := os.Getenv(socketVariable), os.Getenv(pageVariable)
	// A task may start this program again, and that copy is no worker.
	if err := errors.Join(os.Unsetenv(socketVariable), os.Unsetenv(pageVariable)); err != nil {
		return err
	}
	// Terminals and service managers signal the whole group, but it is for the
	// node to stop its worker. Ignore would pass on to programs that tasks start.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	// On Linux it was started as "exe", which would tell a reader of top nothing.
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0)
	// If the host runs out of memory, Linux is to end a worker and not its node.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	page, err := mapPage(pagePath)
	if err != nil {
		return err
	}
	return connect(socket, Child{Dir: filepath.Dir(pagePath), Page: page, Isolated: true}, serve)
}

func connect(socket string, child Child, serve func(Child)) error {
	lanes := child.Page.lanes()
	var conns []*transport.Conn
	for range lanes + 1 {
		conn, err := dial(socket)
		if err != nil {
			return fmt.Errorf("worker cannot reach its node: %w", err)
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	child.Lanes, child.Control = conns[:lanes], conns[lanes]
	serve(child)
	return nil
}

// dial waits until the node has accepted, so that it gets the sockets in order and its backlog never fills.
func dial(socket string) (*transport.Conn, error) {
	raw, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	if _, err := messages.Expect[*messages.Heartbeat](raw); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	return transport.Plain(raw)
}

// Panicked describes a panic of users' code. It must be called while that is being recovered, for the stack.
func Panicked(reason any) *messages.Error {
	err, ok := reason.(error)
	if !ok {
		err = fmt.Errorf("%v", reason)
	}
	failure := messages.ToError(fmt.Errorf("panic: %w", err))
	failure.Stack = string(debug.Stack())
	return failure
}
