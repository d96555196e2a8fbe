//go:build scale && linux

package scale

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

const httpToken = "the token of the scale tests"

// TestMain makes this binary the node program too, and a client that is to be killed.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "node":
		serveProbe()
		grid.Main(definitions...)
	case len(os.Args) > 1 && os.Args[1] == "doomed":
		doomedClient(os.Args[2])
	}
	os.Exit(m.Run())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// hosts is a grid of node processes, each on a loopback address of its own.
type hosts struct {
	*testing.T
	home  string
	nodes []*node
}

type node struct {
	name, address, http, data, logFile string
	cmd                                *exec.Cmd
}

var lastHost atomic.Int32

// newHosts returns once all nodes have their shards.
func newHosts(t *testing.T, count, slots int) *hosts {
	h := &hosts{T: t, home: t.TempDir()}
	for i := range count { // in turn, since their starts share this host's cores
		h.add(slots)
		h.eventually("a node is up", func() bool { return strings.Contains(h.nodes[i].log(), "node is up") })
	}
	h.awaitBalance(count)
	return h
}

func (h *hosts) add(slots int) {
	pid, name := os.Getpid(), fmt.Sprintf("node%02d", len(h.nodes))
	host := fmt.Sprintf("127.%d.%d.%d", 1+pid>>8%250, pid%256, lastHost.Add(1)%250+1)
	n := &node{name: name, address: host + ":17400", http: host + ":17480", data: filepath.Join(h.home, name), logFile: filepath.Join(h.home, name+".log")}
	n.cmd = h.command("node", "--name", name, "--listen", n.address, "--data", n.data, "--slots", fmt.Sprint(slots), "--http", n.http, "--http-token", httpToken)
	if len(h.nodes) > 0 {
		n.cmd.Args = append(n.cmd.Args, "--join", h.nodes[0].address)
	}
	log := must(os.Create(n.logFile))
	defer log.Close()
	n.cmd.Stderr = log
	must(0, n.cmd.Start())
	h.nodes = append(h.nodes, n)
	h.Cleanup(func() {
		kill(n.cmd)
		if log := n.log(); strings.Contains(log, "panic") || h.Failed() {
			h.Errorf("the end of the log of %s:\n%s", name, log[max(0, len(log)-2000):])
		}
	})
}

func (h *hosts) command(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = []string{"HOME=" + h.home, "TMPDIR=" + os.TempDir(), probesVariable + "=" + h.home}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that panics runs no clean-up
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (n *node) log() string { return string(must(os.ReadFile(n.logFile))) }

func (h *hosts) dial(n *node) (*client.Client, error) {
	return client.Dial(h.Context(), n.address, client.Keys(filepath.Join(h.home, ".config", "actorgrid")))
}

func (h *hosts) client(n *node) *client.Client {
	c := must(h.dial(n))
	h.Cleanup(func() { _ = c.Close() })
	return c
}

func (h *hosts) awaitBalance(count int) {
	c := must(h.dial(h.nodes[0]))
	defer c.Close()
	h.eventually(fmt.Sprintf("%d nodes share the shards", count), func() bool {
		status, err := c.Status(h.Context())
		for _, e := range status.Elements {
			if e.Moving > 0 || (e.Name == counters.Name() && len(e.Shards) != count) {
				return false
			}
		}
		return err == nil && len(status.Elements) > 0 && status.Voters >= min(count-1+count%2, 3)
	})
}

func (h *hosts) eventually(what string, holds func() bool) {
	h.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("still waiting until %s", what)
		}
	}
}
