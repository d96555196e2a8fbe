//go:build linux

package grid_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

func TestADrainWithoutAQuorumSaysSoAtOnceAndTheNodeStops(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 3)
	h.awaitTolerance(h.client())
	spare := h.add()
	eventually(t, "the spare has joined", func() bool { return strings.Contains(spare.log(), "belongs to a grid") })
	h.nodes[1].kill()
	h.nodes[2].kill()
	h.expectExit(3, "cannot hand over its part in the journal: no quorum", "drain", "--grid", h.nodes[0].address, "--timeout", "1h")
	<-h.nodes[0].exited
}

func TestAStalledBackupHoldsUpNeitherWritesNorAStop(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 1)
	c, node := h.client(), h.nodes[0]
	to, ballast := actors.Address{Queue: "ballast"}, actors.NewProcedure[[]byte]("ballast")
	must(0, client.Post(ctx, c, to, ballast, make([]byte, 12*megabyte))) // more than the sockets and the pipe hold
	backup := h.prepare("backup", "--grid", node.address, "-")
	output := must(backup.StdoutPipe())
	must(0, backup.Start())
	must(output.Read(make([]byte, 1)))

	must(0, client.Post(ctx, c, to, ballast, nil))
	must(0, c.Close())
	must(0, node.Process.Signal(syscall.SIGTERM))
	<-node.exited
	// Whether or not it all fitted into the buffers, the exit code must tell the truth.
	size := must(io.Copy(io.Discard, output))
	if err := backup.Wait(); (err == nil) != (size > 12*megabyte) || !node.ProcessState.Success() {
		t.Errorf("the node ended with %v, and the backup with %v after %d bytes", node.ProcessState, err, size)
	}
}

func TestASignalEndsARestoreAndLeavesAFolderThatCanBeRestoredInto(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 1)
	file, data := filepath.Join(h.home, "grid.backup"), filepath.Join(h.home, "restored")
	must(0, client.Post(t.Context(), h.client(), actors.Address{Queue: "kept"}, serial, 7))
	h.succeed("backup", "--grid", h.nodes[0].address, file)
	backup := must(os.ReadFile(file))

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		must(0, os.RemoveAll(data))
		restore := h.prepare("restore", "--data", data, "-")
		input := must(restore.StdinPipe())
		must(0, restore.Start())
		must(input.Write(backup[:len(backup)/2]))
		eventually(t, "it has begun", func() bool { return must(filepath.Glob(data+"/*.draft")) != nil })
		must(0, restore.Process.Signal(signal))
		if err := restore.Wait(); restore.ProcessState.Sys().(syscall.WaitStatus).Signal() != signal {
			t.Errorf("after %v it ended with %v", signal, err)
		}
	}

	h.succeed("restore", "--data", data, file)
	restored := h.start(exec.Command(os.Args[0], "node", "--listen", "127.0.0.1:0", "--data", data))
	if output := h.succeed("listen", "--grid", restored.address, "kept", "--count", "1"); !strings.Contains(output, `"argument":7`) {
		t.Errorf("the queue has %s", output)
	}
}

func TestAnInterruptEndsAPostWhoseInputStaysOpen(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 1)
	c, post := h.client(), h.prepare("post", "--grid", h.nodes[0].address, "orders", "place", "-")
	input := must(post.StdinPipe())
	must(0, post.Start())
	var ended atomic.Bool
	go func() {
		_ = post.Wait()
		ended.Store(true)
	}()
	must(io.WriteString(input, "1000\n"))
	eventually(t, "the first line is posted", func() bool {
		queues, _ := c.Queues(t.Context())
		return len(queues) == 1 && queues[0].Waiting == 1
	})
	must(0, post.Process.Signal(os.Interrupt))
	eventually(t, "it has ended", ended.Load)
	if post.ProcessState.ExitCode() != 1 {
		t.Errorf("it ended with %v", post.ProcessState)
	}
}
