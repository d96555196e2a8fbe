//go:build linux

package grid_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

// TestMain makes this binary the node program of the tests too, and a client program.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "long-job" {
		longJobClient(os.Args[2:]...)
	}
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		grid.Main(definitions()...)
	}
	os.Exit(m.Run())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var eventually = testkit.Eventually

// hosts is a grid of node processes.
type hosts struct {
	*testing.T
	home  string // has the keys, in their default place
	env   []string
	nodes []*process
	began time.Time
}

type process struct {
	*exec.Cmd
	address, logFile string
	exited           chan struct{}
}

func newHosts(t *testing.T, count int, flags ...string) *hosts {
	h := &hosts{T: t, home: t.TempDir(), began: time.Now()}
	h.env = []string{"HOME=" + h.home, "TMPDIR=" + os.TempDir(), "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	for range count {
		h.add(flags...)
	}
	return h
}

func (h *hosts) keys() string { return filepath.Join(h.home, ".config", "actorgrid") }

// add starts a one-slot node, and waits until the first node knows it.
func (h *hosts) add(flags ...string) *process {
	name := fmt.Sprint("node", len(h.nodes))
	args := []string{"node", "--listen", "127.0.0.1:0", "--name", name, "--slots", "1"}
	if !slices.Contains(flags, "--listen") { // with port 0 it would be temporary, and a killed node leaves that behind
		args = append(args, "--data", filepath.Join(h.home, name))
	}
	if len(h.nodes) > 0 {
		args = append(args, "--join", h.nodes[0].address)
	}
	p := h.start(exec.Command(os.Args[0], append(args, flags...)...))
	h.nodes = append(h.nodes, p)
	eventually(h.T, name+" has joined", func() bool { return len(h.nodes) == 1 || strings.Contains(h.nodes[0].log(), "node joined: name="+name) })
	return p
}

// start runs a node until the test ends, and waits until it is up.
func (h *hosts) start(cmd *exec.Cmd) *process {
	logFile := must(os.CreateTemp(h.home, "log"))
	defer logFile.Close()
	p := &process{Cmd: cmd, logFile: logFile.Name(), exited: make(chan struct{})}
	cmd.Env, cmd.Stderr = append(h.env, cmd.Env...), logFile
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that panics runs no clean-up
	}
	must(0, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	h.Cleanup(func() {
		p.kill()
		if log := p.log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "an actor panicked") || h.Failed() {
			h.Errorf("log of %v:\n%.20000s", cmd.Args, log)
		}
	})
	eventually(h.T, "the node is up", func() bool {
		_, rest, up := strings.Cut(p.log(), "node is up")
		if up {
			p.address = strings.TrimPrefix(strings.Fields(rest)[2], "address=")
		}
		return up
	})
	return p
}

func (p *process) log() string { return string(must(os.ReadFile(p.logFile))) }

func (p *process) kill() {
	_ = p.Process.Signal(syscall.SIGKILL)
	<-p.exited
}

// worker returns the process ID of the node's child, or 0.
func (p *process) worker() int {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/status")) {
		if pid := must(strconv.Atoi(strings.Split(path, "/")[2])); statusField(pid, "PPid") == p.Process.Pid {
			return pid
		}
	}
	return 0
}

// statusField reads a number from /proc; it is 0 if the process is gone.
func statusField(pid int, name string) (value int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

func residentMiB(pid int) int { return statusField(pid, "VmRSS") >> 10 }

func (h *hosts) dial(address string) *client.Client {
	c := must(client.Dial(h.Context(), address, client.Keys(h.keys())))
	h.Cleanup(func() { _ = c.Close() })
	return c
}

func (h *hosts) client() *client.Client { return h.dial(h.nodes[0].address) }

// command runs the command line to its end, and returns all that it printed.
func (h *hosts) command(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(h.Context(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = h.env
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (h *hosts) states(c *client.Client) string {
	var states []string
	for _, n := range must(c.Status(h.Context())).Nodes {
		states = append(states, n.Name+" "+n.State)
	}
	return strings.Join(states, ", ")
}

var lastHost atomic.Int32

// freeAddress is on a loopback address of its own, so nothing takes the port before it is used.
func freeAddress() string {
	pid, host := os.Getpid(), lastHost.Add(1)
	return fmt.Sprintf("127.%d.%d.%d:17400", 1+pid>>8%250, pid%256, host%250+1)
}

// forwarder is a port forward, for TCP and UDP, that counts the bytes of its streams.
type forwarder struct {
	address string
	target  string
	in, out atomic.Int64 // towards the target, and back
}

func forwardTo(t *testing.T, target string) *forwarder {
	f := &forwarder{address: freeAddress(), target: target}
	streams, packets := must(net.Listen("tcp", f.address)), must(net.ListenPacket("udp", f.address))
	var running sync.WaitGroup
	t.Cleanup(func() {
		_, _ = streams.Close(), packets.Close()
		running.Wait()
	})
	running.Go(func() {
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			go f.forward(conn)
		}
	})
	running.Go(func() {
		buffer := make([]byte, 64<<10)
		for n, _, err := packets.ReadFrom(buffer); err == nil; n, _, err = packets.ReadFrom(buffer) {
			_, _ = packets.WriteTo(buffer[:n], must(net.ResolveUDPAddr("udp", f.target)))
		}
	})
	return f
}

func (f *forwarder) forward(from net.Conn) {
	defer from.Close()
	to, err := net.Dial("tcp", f.target)
	if err != nil {
		return
	}
	go func() {
		defer to.Close()
		_, _ = io.Copy(counting{to, &f.in}, from)
	}()
	_, _ = io.Copy(counting{from, &f.out}, to)
}

type counting struct {
	io.Writer
	count *atomic.Int64
}

func (c counting) Write(p []byte) (int, error) {
	c.count.Add(int64(len(p)))
	return c.Writer.Write(p)
}
