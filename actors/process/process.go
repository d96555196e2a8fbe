// Package process starts a node's workers and connects to them. A worker has
// lanes that run side by side, each with a socket of its own, and one more
// socket for control. The package does not know what a worker does.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// Grace is how long a worker may take to wind up once its node has let go.
	Grace = 2 * time.Second

	// startLimit is how long a program may take from its start to grid.Main.
	startLimit = 2 * time.Minute
	pageSuffix = ".running"
)

// Config says how a node runs a worker.
type Config struct {
	Role  string
	Dir   string // has the node's blobs
	Lanes int
	// Serve runs the worker in this process. If it is nil, this program is
	// started again as the worker, which needs grid.Main.
	Serve func(Child)
}

// Exit says that a worker is gone.
type Exit struct {
	Started bool // if not, no code of a user's is to blame
	Cause   *messages.Error
	Notes   map[int]uint64 // the last of each lane
}

// Worker is the node's end of a worker.
type Worker struct {
	config  Config
	links   []*transport.Link // of each lane, then the control link
	ctx     context.Context   // ends when the worker is to stop
	stop    context.CancelFunc
	killed  context.Context
	kill    context.CancelFunc
	stderr  lastWords
	started bool
	page    Page // of a worker in this process
}

// New makes a worker that queues messages until Run has started it.
func New(config Config) *Worker {
	w := &Worker{config: config, page: NewPage(config.Lanes)}
	for range config.Lanes + 1 {
		w.links = append(w.links, transport.NewLink())
	}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.killed, w.kill = context.WithCancel(context.Background())
	return w
}

// Send never blocks.
func (w *Worker) Send(lane int, m messages.Message) { w.links[lane].Send(messages.Frame{Body: m}) }

// Control is Send for the control socket.
func (w *Worker) Control(m messages.Message) { w.Send(w.config.Lanes, m) }

// Stop makes Run return.
func (w *Worker) Stop() {
	for _, link := range w.links {
		link.Close(net.ErrClosed)
	}
	w.stop()
}

// Kill is Stop without the time to wind up. A worker in this process is only left behind.
func (w *Worker) Kill() {
	w.kill()
	w.Stop()
}

// Run starts the worker and passes on what its lanes say until it is gone.
func (w *Worker) Run(deliver func(lane int, m messages.Message)) *Exit {
	err := w.run(deliver)
	w.Stop()
	if err == nil {
		err = errors.New("exit status 0")
	}
	cause := messages.ToError(err)
	cause.Stack = string(w.stderr.text)
	if w.stderr.gist() != "" {
		cause.Message += ": " + w.stderr.gist()
	}
	if w.config.Serve == nil {
		w.page, _ = os.ReadFile(w.pagePath()) // without it there are no notes
	}
	return &Exit{Started: w.started, Cause: cause, Notes: w.page.notes()}
}

func (w *Worker) pagePath() string { return filepath.Join(w.config.Dir, w.config.Role+pageSuffix) }

func (w *Worker) run(deliver func(int, messages.Message)) error {
	// A private folder keeps other users out. A socket's path has about 100 bytes, which rules out the data folder.
	parent := os.TempDir()
	if len(parent) > 64 && runtime.GOOS != "windows" {
		parent = "/tmp"
	}
	private, err := os.MkdirTemp(parent, "actorgrid")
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
	for lane, link := range w.links {
		var conn *transport.Conn
		if conn, err = accept(listener); err != nil {
			w.Stop()
			break
		}
		serving.Go(func() {
			_ = link.Serve(conn, func(frame messages.Frame) error {
				deliver(lane, frame.Body)
				return nil
			})
			w.Stop()
		})
	}
	w.started = err == nil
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
	if c.Serve != nil {
		ended := make(chan error, 1)
		go func() { ended <- connect(socket, Child{Dir: c.Dir, Page: w.page}, c.Serve) }()
		select {
		case err := <-ended:
			return err
		case <-w.killed.Done():
			return errors.New("it was left behind")
		}
	}
	if err := os.WriteFile(w.pagePath(), w.page, 0o600); err != nil {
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
	cmd.Env = append(os.Environ(), socketVariable+"="+socket, pageVariable+"="+w.pagePath())
	cmd.Stdout, cmd.Stderr = os.Stdout, io.MultiWriter(&w.stderr, os.Stderr)
	// The closed link asks it to exit. It is killed only if it does not.
	cmd.Cancel = func() error { return os.ErrProcessDone }
	cmd.WaitDelay = Grace + time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(w.killed, func() { _ = cmd.Process.Kill() })()
	return cmd.Wait()
}
