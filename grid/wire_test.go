//go:build linux

package grid_test

import (
	"crypto/rand"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

type sumsSession = client.Session[[]byte, time.Duration, []uint32]

const megabyte = 1 << 20

func randomBytes(size int) []byte {
	data := make([]byte, size)
	must(rand.Read(data))
	return data
}

// expectOnEach runs tasks until that many nodes have answered, each from exactly these parts.
func expectOnEach(t *testing.T, s *sumsSession, nodes int, parts ...[]byte) {
	t.Helper()
	var want []uint32
	for _, part := range parts {
		want = append(want, crc32.ChecksumIEEE(part))
	}
	answered := map[string]bool{}
	for r, err := range s.MapUnordered(t.Context(), sequence(math.MaxInt, func(int) time.Duration { return 10 * time.Millisecond })) {
		if err != nil || !slices.Equal(r.Value, want) {
			t.Fatalf("%s answered %v, %v; want %v", r.Node, r.Value, err, want)
		}
		answered[r.Node] = true
		if len(answered) == nodes {
			return
		}
	}
}

// addCounted starts a node that other nodes reach only through a forwarder.
func (h *hosts) addCounted() (direct string, counted *forwarder) {
	direct = freeAddress()
	counted = forwardTo(h.T, direct)
	h.add("--listen", direct, "--advertise", counted.address)
	return direct, counted
}

// expectBytes allows for TLS, which adds to each byte, and for tasks, gossip and Raft, which add to each second.
func (h *hosts) expectBytes(what string, got int64, want int) {
	h.Helper()
	chatter := megabyte/4 + int(time.Since(h.began).Seconds()*(64<<10))
	if got < int64(want) || got > int64(want+want/100+chatter) {
		h.Errorf("%s: %d bytes, want about %d", what, got, want)
	}
}

// betweenNodes sums both directions, since a node fetches over a connection that it dials.
func betweenNodes(forwarders ...*forwarder) (total int64) {
	for _, f := range forwarders {
		total += f.in.Load() + f.out.Load()
	}
	return total
}

func TestCommonDataLeavesTheClientOnceAndReachesEachNodeOnce(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 0)
	var doors, counted []*forwarder
	for range 4 {
		direct, f := h.addCounted()
		doors, counted = append(doors, forwardTo(t, direct)), append(counted, f)
	}
	fromClient := func() int64 { return doors[0].in.Load() + doors[1].in.Load() }
	common, update := randomBytes(8*megabyte), randomBytes(4*megabyte)
	s := must(client.Open(ctx, h.dial(doors[0].address+","+doors[1].address), summer, common))
	expectOnEach(t, s, 4, common)
	h.expectBytes("from the client", fromClient(), len(common))
	h.expectBytes("to the other three nodes", betweenNodes(counted...), 3*len(common))

	must(s.Update(ctx, update))
	expectOnEach(t, s, 4, common, update)
	h.nodes[0].kill()
	expectOnEach(t, s, 3, common, update)
	h.expectBytes("from the client, after an update and a rebuild", fromClient(), len(common)+len(update))
	h.expectBytes("to the other three nodes, after both", betweenNodes(counted...), 3*(len(common)+len(update)))
}

func TestReplaceGivesWarmAndColdTheSameAnswer(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 0)
	_, warm := h.addCounted()
	initial, replacement, fifth := randomBytes(megabyte), randomBytes(2*megabyte), randomBytes(100)
	s := must(client.Open(ctx, h.dial(forwardTo(t, warm.target).address), summer, initial))
	parts := [][]byte{initial}
	for range 3 {
		parts = append(parts, randomBytes(megabyte))
		must(s.Update(ctx, parts[len(parts)-1]))
	}
	expectOnEach(t, s, 1, parts...)
	must(s.Replace(ctx, replacement))
	if version := must(s.Update(ctx, fifth)); version != 5 {
		t.Errorf("version %d", version)
	}
	expectOnEach(t, s, 1, initial, replacement, fifth)

	_, late := h.addCounted()
	expectOnEach(t, s, 2, initial, replacement, fifth)
	h.expectBytes("to the late node", betweenNodes(warm, late), len(initial)+len(replacement))

	files := func() int {
		all := must(filepath.Glob(filepath.Join(h.home, ".config/actorgrid/data/*/*/actorgrid.scratch/*")))
		return len(slices.DeleteFunc(all, func(path string) bool { return strings.HasSuffix(path, "running") || strings.HasSuffix(path, "state") }))
	}
	eventually(t, "the first three are freed", func() bool { return files() == 2*2 })
	must(0, s.Close(ctx))
	eventually(t, "the rest is freed", func() bool { return files() == 0 })
}

func TestAClientNeedsOnlyAPortForwardToOneNode(t *testing.T) {
	// Not parallel, since it looks at all of this process's sockets.
	h := newHosts(t, 2)
	door := forwardTo(t, h.nodes[0].address)
	before := listeningSockets()
	common := randomBytes(megabyte)
	expectOnEach(t, must(client.Open(t.Context(), h.dial(door.address), summer, common)), 2, common)
	h.expectBytes("through the forward", door.in.Load(), len(common))
	if after := listeningSockets(); after != before || before == 0 {
		t.Errorf("%d listening sockets before the client, and %d with it", before, after)
	}
}

func listeningSockets() (count int) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		if listening, _ := syscall.GetsockoptInt(must(strconv.Atoi(entry.Name())), syscall.SOL_SOCKET, syscall.SO_ACCEPTCONN); listening == 1 {
			count++
		}
	}
	return count
}
