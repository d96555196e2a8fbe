package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// These tell a copy of the node program to be a worker.
const (
	socketVariable = "ACTORGRID_WORKER_SOCKET"
	dirVariable    = "ACTORGRID_WORKER_DIR"
)

// startLimit is how long a program may take from its start to grid.Main.
const startLimit = 2 * time.Minute

// IsChild reports whether this process was started as a node's worker.
func IsChild() bool { return os.Getenv(socketVariable) != "" }

// ServeParent is the main function of such a process. It returns when the node goes, however that happens.
func ServeParent(registry *actors.Registry, log hclog.Logger) error {
	socket, dir := os.Getenv(socketVariable), os.Getenv(dirVariable)
	// A task may start this program again, and that copy is no worker.
	if err := errors.Join(os.Unsetenv(socketVariable), os.Unsetenv(dirVariable)); err != nil {
		return err
	}
	// Terminals and service managers signal the whole group, but it is for the
	// node to stop its worker. Ignore would pass on to programs that tasks start.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	// On Linux it was started as "exe", which would tell a reader of top nothing.
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0)
	notes, err := mapPage(dir)
	if err != nil {
		return err
	}
	return serve(socket, dir, notes, registry, log)
}

// Config says how a node runs its worker.
type Config struct {
	Registry *actors.Registry
	Dir      string // has the node's blobs
	Slots    int
	// Isolate starts this program again as the worker, which needs grid.Main.
	// Otherwise the worker runs in this process.
	Isolate bool
	Log     hclog.Logger
}

// Exit tells the slot pool that its worker is gone.
type Exit struct {
	Cause   *messages.Error
	Running map[uint32]int64 // the task that each slot began last
}

// Worker is the node's end of a worker.
type Worker struct {
	config Config
	links  []*transport.Link // of each slot, then the control link
	ctx    context.Context   // ends when the worker is to stop
	stop   context.CancelFunc
	stderr tail
}

// New makes a worker that queues messages until Run has started it.
func New(config Config) *Worker {
	w := &Worker{config: config}
	for range config.Slots + 1 {
		w.links = append(w.links, transport.NewLink())
	}
	w.ctx, w.stop = context.WithCancel(context.Background())
	return w
}

// Send never blocks.
func (w *Worker) Send(m messages.Message) {
	link := w.links[w.config.Slots]
	if run, ok := m.(*messages.Run); ok {
		link = w.links[run.Slot]
	}
	link.Send(messages.Frame{Body: m})
}

// Stop makes Run return, after the instances have had a moment to close.
func (w *Worker) Stop() {
	for _, link := range w.links {
		link.Close(net.ErrClosed)
	}
	w.stop()
}

// Run starts the worker and passes on what it says until it is gone.
func (w *Worker) Run(deliver func(messages.Message)) *Exit {
	err := w.run(deliver)
	w.Stop()
	if err == nil {
		err = errors.New("exit status 0")
	}
	cause := messages.ToError(err)
	cause.Stack = string(w.stderr)
	return &Exit{Cause: cause, Running: readPage(w.config.Dir)}
}

func (w *Worker) run(deliver func(messages.Message)) error {
	// A private folder keeps other users out. It is not in the data folder, since a socket's path must be short.
	private, err := os.MkdirTemp("", "actorgrid")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(private) }()
	socket := filepath.Join(private, "worker")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return err
	}

	exited := make(chan error, 1)
	go func() {
		exited <- w.execute(socket)
		_ = listener.Close()
	}()
	_ = listener.SetDeadline(time.Now().Add(startLimit))
	var serving sync.WaitGroup
	for _, link := range w.links {
		var conn *transport.Conn
		if conn, err = accept(listener); err != nil {
			w.Stop()
			break
		}
		serving.Go(func() {
			_ = link.Serve(conn, func(frame messages.Frame) error {
				deliver(frame.Body)
				return nil
			})
			w.Stop()
		})
	}
	_ = listener.Close()
	_ = os.RemoveAll(private) // now, so that nothing is left if the node is killed
	serving.Wait()

	exit := <-exited
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the program did not reach grid.Main within %v", startLimit)
	case err != nil && !errors.Is(err, net.ErrClosed):
		return errors.Join(err, exit)
	}
	return exit
}

func accept(listener net.Listener) (*transport.Conn, error) {
	raw, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	_ = messages.Write(raw, &messages.Heartbeat{}) // if it fails, so will the link
	return transport.Plain(raw)
}

// execute returns when the worker has ended.
func (w *Worker) execute(socket string) error {
	c := w.config
	if !c.Isolate {
		return serve(socket, c.Dir, newPage(c.Slots), c.Registry, c.Log)
	}
	if err := createPage(c.Dir, c.Slots); err != nil {
		return err
	}
	program, err := os.Executable()
	if runtime.GOOS == "linux" { // the running binary, even if an upgrade has replaced its file
		program, err = "/proc/self/exe", nil
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(w.ctx, program)
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), socketVariable+"="+socket, dirVariable+"="+c.Dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, io.MultiWriter(&w.stderr, os.Stderr)
	// The closed link asks it to exit. It is killed only if it does not.
	cmd.Cancel = func() error { return os.ErrProcessDone }
	cmd.WaitDelay = leaveGrace + time.Second
	return cmd.Run()
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const size = 16 << 10
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-size, 0):]
	return len(p), nil
}
