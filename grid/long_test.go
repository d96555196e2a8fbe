//go:build linux

package grid_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func TestEverySlotSpinningGetsNoNodeDeclaredDead(t *testing.T) {
	testkit.OnlyIfLong(t)
	h := newHosts(t, 3)
	s := must(client.Open(t.Context(), h.client(), spinner, actors.None{}))
	nodes := map[string]bool{}
	for r, err := range s.Map(t.Context(), sequence(3, func(int) time.Duration { return time.Minute })) {
		nodes[must(r, err).Node] = true
	}
	if len(nodes) != 3 {
		t.Errorf("only %v were busy", nodes)
	}
	for i, n := range h.nodes {
		if strings.Contains(n.log(), "node is gone") {
			t.Errorf("node%d declared a death", i)
		}
	}
}

func TestMemoryStaysFlatAndHoldsOneCopyOfCommonData(t *testing.T) {
	testkit.OnlyIfLong(t)
	ctx, h := t.Context(), newHosts(t, 2)
	c := h.client()
	resident := func() []int {
		return []int{
			residentMiB(os.Getpid()),
			residentMiB(h.nodes[0].Process.Pid), residentMiB(h.nodes[0].worker()),
			residentMiB(h.nodes[1].Process.Pid), residentMiB(h.nodes[1].worker()),
		}
	}

	// Keeping as little as 8 bytes of each of the last 8 million tasks would show.
	const count, allowed = 10_000_000, 48
	payload, ping := make([]byte, 64), actors.Declare[actors.None, actors.None, []byte, []byte]("ping")
	var early, late []int
	for r, err := range must(client.Open(ctx, c, ping, actors.None{})).Map(ctx, sequence(count, func(int) []byte { return payload })) {
		switch must(r, err).Index {
		case count / 4:
			early = resident()
		case count - 1:
			late = resident()
		}
	}
	t.Logf("MiB of client, node, worker, node, worker: %v, then %v", early, late)
	for i := range early {
		if late[i] > early[i]+allowed || late[i] > 150 {
			t.Errorf("process %d grew from %d to %d MiB", i, early[i], late[i])
		}
	}

	const size = 512
	common := randomBytes(size * megabyte)
	expectOnEach(t, must(client.Open(ctx, c, summer, common)), 2, common)
	entered := resident()
	for _, node := range []int{1, 3} {
		if grown := entered[node] + entered[node+1] - late[node] - late[node+1]; grown < size*3/4 || grown > size*5/4 {
			t.Errorf("%d MiB of common data grew a node and its worker by %d", size, grown)
		}
	}
}

func TestABacklogMayBeLargerThanMemoryAndLeavesTheDiskOnceItIsDone(t *testing.T) {
	testkit.OnlyIfLong(t)
	const tasks, size = 4000, 100_000
	ctx, h, data := t.Context(), newDurableHosts(t, 0), t.TempDir()
	h.env = append(h.env, "GOGC=25") // so that the node has little more than it needs
	node := h.add("--data", data)
	c, gate := h.client(), filepath.Join(h.home, "gate")
	s := must(client.Open(ctx, c, gated, course{Gate: gate}, client.Durable("large")))
	for number := range tasks {
		must(s.Submit(ctx, lapInput(number, size)))
	}
	must(0, errors.Join(s.Detach(ctx), os.WriteFile(gate, nil, 0o600)))

	s, seen := must(client.Attach(ctx, c, gated, "large")), map[int64]bool{}
	for r, err := range s.Results(ctx) {
		seen[r.Index] = true
		if err != nil || r.Value.Input != crc32.ChecksumIEEE(lapInput(int(r.Index), size)) {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
	peak := statusField(node.Process.Pid, "VmHWM") << 10
	t.Logf("the node used at most %d MB for %d MB of tasks", peak/1e6, tasks*size/1_000_000)
	if len(seen) != tasks || peak > tasks*size {
		t.Errorf("that is too much, or %d results are too few", len(seen))
	}
	must(0, s.Abort(ctx))
	eventually(t, "the disk is free again", func() bool { return folderSize(data) < tasks*size/2 })
}

func TestALargeStateReachesLateNodesInASnapshot(t *testing.T) {
	testkit.OnlyIfLong(t)
	pe, _, write := notesOf(func(n *noteV1) *string { return &n.Text })
	g := gridtest.New(t, gridtest.Config{Nodes: 1}, pe)
	ctx, c, large := t.Context(), g.Client(), string(randomBytes(60*megabyte))
	must(client.Ask(ctx, c, write, "large", large))
	must(client.Ask(ctx, c, write, "large", "!"))
	eventually(t, "there is a snapshot", func() bool { return hasSnapshot(filepath.Join(g.Keys(), "node0")) })
	g.Add()
	g.Add()
	if !hasSnapshot(filepath.Join(g.Keys(), "node2")) {
		t.Error("the late node has no snapshot")
	}
	g.Kill(0)
	g.Restart(1)
	g.Restart(2)
	if got := outlast(func() (client.Answer, error) { return c.QueryPE(ctx, "note", "large", "Text") }); got.Values["Text"] != large+"!" {
		t.Errorf("the note has changed: %v", got.Errors)
	}
}

func TestUnderSteadyLoadTheDataFolderStopsGrowing(t *testing.T) {
	testkit.OnlyIfLong(t)
	dir, load := t.TempDir(), string(randomBytes(100_000))
	pe := actors.NewPE[noteV1]("note")
	set := actors.NewMethod(pe, "set", func(n *noteV1, _ *actors.Context, text string) (actors.None, error) {
		n.Text = text
		return actors.None{}, nil
	})
	largest := int64(0)
	withNode(t, dir, pe, func(c *client.Client) {
		for i := range 8000 { // 800 MB in all, and 2 MB at a time
			must(client.Ask(t.Context(), c, set, fmt.Sprint(i%20), load))
			if i%100 == 0 {
				largest = max(largest, folderSize(dir))
			}
		}
	})
	t.Logf("at most %d MB", largest/1e6)
	if largest > 300e6 {
		t.Error("that is too much")
	}
}

// This follows the README's steps for several hosts.
func TestThreeHostsRunThePricingExample(t *testing.T) {
	testkit.OnlyIfLong(t) // it builds the examples
	prefix := fmt.Sprintf("actorgrid%d-", os.Getpid())
	ip := func(args string) error {
		if output, err := exec.Command("ip", strings.Fields(strings.ReplaceAll(args, "@", prefix))...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", args, err, output)
		}
		return nil
	}
	if err := ip("netns add @switch"); err != nil {
		t.Skipf("network namespaces need root and iproute2: %v", err)
	}
	t.Cleanup(func() { _ = ip("netns delete @switch") })
	must(0, errors.Join(ip("-n @switch link add lan type bridge"), ip("-n @switch link set lan up")))

	bin, h := t.TempDir(), newHosts(t, 0)
	if output, err := exec.Command("go", "build", "-o", bin, "../examples/node", "../examples/pricing").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	on := func(host int, keyFile, program string, args ...string) *exec.Cmd {
		home := filepath.Join(h.home, fmt.Sprint(host))
		if keyFile != "" {
			must(0, os.MkdirAll(home+"/.config/actorgrid", 0o700))
			must(0, os.Link(h.home+"/1/.config/actorgrid/"+keyFile, home+"/.config/actorgrid/"+keyFile))
		}
		cmd := exec.CommandContext(t.Context(), "ip", slices.Concat([]string{"netns", "exec", fmt.Sprint(prefix, host), filepath.Join(bin, program)}, args)...)
		cmd.Env = []string{"HOME=" + home}
		return cmd
	}
	for host := 1; host <= 4; host++ { // the fourth is the client's
		t.Cleanup(func() { _ = ip(fmt.Sprint("netns delete @", host)) })
		for _, step := range []string{
			"netns add @#", "-n @switch link add port# type veth peer name eth0 netns @#", "-n @switch link set port# master lan up",
			"-n @# address add 10.74.0.#/24 dev eth0", "-n @# link set eth0 up", "-n @# link set lo up",
		} {
			must(0, ip(strings.ReplaceAll(step, "#", fmt.Sprint(host))))
		}
	}

	first := h.start(on(1, "", "node", "node", "--listen", "0.0.0.0"))
	for host := 2; host <= 3; host++ {
		h.start(on(host, "node.key", "node", "node", "--listen", "0.0.0.0", "--join", "10.74.0.1"))
	}
	eventually(t, "both have joined", func() bool { return strings.Count(first.log(), "node joined") == 2 })
	output, err := on(4, "client.key", "pricing", "--grid", "10.74.0.1,10.74.0.2").CombinedOutput()
	for _, want := range []string{"20 options", "node 10.74.0.1:7400 ran", "node 10.74.0.2:7400 ran", "node 10.74.0.3:7400 ran"} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("%v; want %q in:\n%s", err, want, output)
		}
	}
}
