package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actorgrid/actorgrid/client"
)

const elementsVariable = "BENCH_ELEMENTS"

// lab owns the processes and files of one row.
type lab struct {
	dir    string
	undo   []func()
	delay  time.Duration // of each link, each way
	python *pythonPeer   // outlives the lab

	client   *client.Client
	nodes    []*exec.Cmd
	first    string // the first node's address
	http, s4 string // and its other ports
	elements string // which of elementTypes the nodes host in place of the services
	crowd    []*client.Client
	nats     *nats.Conn
	stream   jetstream.JetStream
	remote   *protoActors
}

func newLab() (*lab, error) {
	dir, err := os.MkdirTemp("out", "lab")
	return &lab{dir: dir}, err
}

func (l *lab) close() {
	for _, undo := range slices.Backward(l.undo) {
		undo()
	}
	_ = os.RemoveAll(l.dir)
}

// start runs this program in another role.
func (l *lab) start(env []string, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	l.undo = append(l.undo, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd, nil
}

// startServer runs a role that listens on its first argument, and waits until it does.
func (l *lab) startServer(role string, args ...string) (address string, err error) {
	if address, err = freeAddress(); err != nil {
		return "", err
	}
	if _, err := l.start(nil, append([]string{role, address}, args...)...); err != nil {
		return "", err
	}
	return address, eventually(func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// handedOut keeps the kernel from offering a port again before its first taker has bound it.
var handedOut = map[string]bool{}

func freeAddress() (string, error) {
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		address := listener.Addr().String()
		if err := listener.Close(); err != nil || !handedOut[address] {
			handedOut[address] = true
			return address, err
		}
	}
}

// eventually retries while a process starts up.
func eventually(try func() error) (err error) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if err = try(); err == nil || errors.Is(err, context.Canceled) {
			return err
		}
	}
	return err
}

// grid returns a client of the first of some one-slot nodes, starting them on first use.
func (l *lab) grid(ctx context.Context, nodes int) (*client.Client, error) {
	env := []string{elementsVariable + "=" + l.elements}
	for i := len(l.nodes); i < nodes; i++ {
		address, err := freeAddress()
		if err != nil {
			return nil, err
		}
		advertised, err := l.linkTo(address)
		if err != nil {
			return nil, err
		}
		name := "node" + strconv.Itoa(i)
		args := []string{
			"node", "--listen", address, "--advertise", advertised, "--name", name, "--slots", "1",
			"--keys", l.dir, "--data", filepath.Join(l.dir, name), "--log-level", "error",
		}
		if i == 0 {
			l.first = advertised
			if l.http, err = freeAddress(); err == nil {
				l.s4, err = freeAddress()
			}
			if err != nil {
				return nil, err
			}
			args = append(args, "--http", l.http, "--http-token", token, "--s4", l.s4)
		} else {
			args = append(args, "--join", l.first)
		}
		node, err := l.start(env, args...)
		if err != nil {
			return nil, err
		}
		l.nodes = append(l.nodes, node)
		if err := eventually(func() error { return l.awaitNodes(ctx, i+1) }); err != nil {
			return nil, err
		}
	}
	return l.client, nil
}

// dial returns one more client of the first node.
func (l *lab) dial(ctx context.Context) (*client.Client, error) {
	c, err := client.Dial(ctx, l.first, client.Keys(l.dir))
	if err == nil {
		l.undo = append(l.undo, func() { _ = c.Close() })
	}
	return c, err
}

func (l *lab) awaitNodes(ctx context.Context, want int) error {
	if l.client == nil {
		var err error
		if l.client, err = l.dial(ctx); err != nil {
			return err
		}
	}
	status, err := l.client.Status(ctx)
	if err == nil && len(status.Nodes) < want {
		err = fmt.Errorf("%d of %d nodes have joined", len(status.Nodes), want)
	}
	return err
}

// settledGrid is grid, once the journal has all the voters that so many nodes give it.
func (l *lab) settledGrid(ctx context.Context, nodes int) (*client.Client, error) {
	c, err := l.grid(ctx, nodes)
	if err != nil {
		return nil, err
	}
	return c, eventually(func() error {
		status, err := c.Status(ctx)
		if err == nil && status.Tolerates < (nodes-1)/2 {
			err = fmt.Errorf("the grid has not settled: %+v", status)
		}
		return err
	})
}

var errWrongResult = errors.New("a result is wrong, missing or repeated")
