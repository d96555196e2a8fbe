//go:build linux

package grid_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/access"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/messages"
)

func (h *hosts) expectExit(code int, want string, args ...string) {
	h.Helper()
	output, err := h.command(args...)
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	}
	if got != code || !strings.Contains(output, want) {
		h.Errorf("%v gave %d and %q; want %d and %q", args, got, output, code, want)
	}
}

// issueKey returns the folder of a new client key, and its ID.
func (h *hosts) issueKey(name string) (dir, id string) {
	dir = h.TempDir()
	var key struct{ ID string }
	must(0, json.Unmarshal([]byte(must(h.command("keygen", "client", name, "--out", dir, "--json"))), &key))
	return dir, key.ID
}

func expectKeyRefused(t *testing.T, address, dir, want string) {
	t.Helper()
	c, err := client.Dial(t.Context(), address, client.Keys(dir))
	if err == nil {
		_ = c.Close()
	}
	if !errors.Is(err, client.ErrKeyRefused) || !strings.Contains(err.Error(), want) {
		t.Errorf("dialling %s gave %v; want %q", address, err, want)
	}
}

// replaceKey is a copy to another host, where the file is read-only.
func replaceKey(from, to, file string) {
	draft := filepath.Join(to, "draft")
	must(0, os.WriteFile(draft, must(os.ReadFile(filepath.Join(from, file))), 0o400))
	must(0, os.Rename(draft, filepath.Join(to, file)))
}

func TestARevokedKeyIsRefusedByEveryNodeForGood(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 0)
	for range 2 {
		h.add("--listen", freeAddress())
	}
	first, second := h.nodes[0].address, h.nodes[1].address
	alice, _ := h.issueKey("alice")
	oldBob, oldBobID := h.issueKey("bob")
	newBob, _ := h.issueKey("bob")

	h.expectExit(4, "no node key", "keygen", "revoke", "--grid", first, "--keys", alice, "bob")
	asAlice := &transport.Endpoint{Identity: must(keys.LoadClient(alice))}
	if _, err := access.Ask(ctx, asAlice, first, &messages.KeyQuestion{Revoked: []string{"bob"}}); err == nil {
		t.Error("a client key could revoke")
	}

	c := must(client.Dial(ctx, second, client.Keys(alice)))
	defer c.Close()
	running := must(must(client.Open(ctx, c, summer, nil)).Submit(ctx, time.Hour))
	listener := c.Listener()
	must(0, listener.Listen(ctx, "orders"))
	h.expectExit(0, "revoked alice on: node0, node1", "keygen", "revoke", "--grid", first, "alice")
	if _, err := running.Wait(ctx); !errors.Is(err, client.ErrKeyRefused) {
		t.Errorf("the open session gave %v", err)
	}
	if _, err := listener.Wait(ctx, client.Filter{}, time.Minute); !errors.Is(err, client.ErrKeyRefused) {
		t.Errorf("the listener gave %v", err)
	}

	h.nodes[1].kill()
	_, _ = h.command("keygen", "revoke", "--grid", first, oldBobID) // it fails unless gossip has noticed the death
	h.restart(1)
	expectKeyRefused(t, second, oldBob, "has been revoked")
	expectKeyRefused(t, h.add().address, oldBob, "has been revoked")

	for _, n := range h.nodes {
		n.kill()
	}
	h.restart(1)
	expectKeyRefused(t, second, oldBob, "has been revoked")
	h.expectExit(4, "has been revoked", "status", "--grid", second, "--keys", alice)
	h.expectExit(0, "node1", "status", "--grid", second, "--keys", newBob)
}

func TestExpiryEndsAnOpenSessionUnlessTheKeyIsRenewed(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	n := must(grid.Start(ctx, grid.Config{Listen: "127.0.0.1:0", Keys: dir}, summer))
	defer n.Close()
	// On a busy machine the key may expire before it has been used. Then a longer life is tried.
	for life := 2 * time.Second; ; life *= 2 {
		lapsing, renewed, fresh := t.TempDir(), t.TempDir(), t.TempDir()
		must(keys.IssueClient(dir, lapsing, "job", time.Now().Add(life)))
		must(keys.IssueClient(dir, fresh, "job", time.Time{}))
		replaceKey(lapsing, renewed, keys.ClientFile)
		open := func(dir string) (*client.Session[[]byte, time.Duration, []uint32], error) {
			c, err := client.Dial(ctx, n.Address(), client.Keys(dir))
			if err != nil {
				return nil, err
			}
			t.Cleanup(func() { _ = c.Close() })
			return client.Open(ctx, c, summer, nil)
		}
		ending, endingErr := open(lapsing)
		lasting, err := open(renewed)
		err = errors.Join(endingErr, err)
		if errors.Is(err, client.ErrKeyRefused) {
			continue
		}
		must(0, err)
		replaceKey(fresh, renewed, keys.ClientFile)
		eventually(t, "the session has ended", func() bool {
			_, err = ending.Call(ctx, 0)
			return err != nil
		})
		if !errors.Is(err, client.ErrKeyRefused) || !strings.Contains(err.Error(), "expired at") {
			t.Errorf("the open session gave %v", err)
		}
		expectKeyRefused(t, n.Address(), lapsing, "expired at")
		must(lasting.Call(ctx, 0))
		must(0, lasting.Close(ctx))
		return
	}
}

func TestTheNodeKeyRotatesUnderLoadWithoutAnError(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 0)
	h.env = append(h.env, "ELEMENTS=1")
	must(keys.Create(h.keys()))
	folders, web := []string{t.TempDir(), t.TempDir(), t.TempDir()}, freeAddress()
	for i, dir := range folders {
		replaceKey(h.keys(), dir, keys.NodeFile)
		h.add("--listen", freeAddress(), "--keys", dir, "--http", []string{web, "", ""}[i])
	}
	first, c := h.nodes[0].address, h.client()
	h.awaitTolerance(c)
	oldKey, _ := h.issueKey("old")
	oldToken := must(keys.LoadNode(h.keys())).Token()
	expectHTTP := func(token string, want int) {
		t.Helper()
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+web+"/v1/status", nil))
		request.Header.Set("Authorization", "Bearer "+token)
		response := must(http.DefaultClient.Do(request))
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("HTTP gave %s, want %d", response.Status, want)
		}
	}
	viewer := &http.Client{Jar: must(cookiejar.New(nil))}
	expectDashboard := func(query string, want int) {
		t.Helper()
		response := must(viewer.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+web+"/"+query, nil))))
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("the dashboard gave %s, want %d", response.Status, want)
		}
	}
	expectDashboard("?token="+url.QueryEscape(oldToken), http.StatusOK)
	expectDashboard("", http.StatusOK)

	var (
		rounds atomic.Int64
		done   atomic.Bool
		load   sync.WaitGroup
	)
	stop := func() { done.Store(true); load.Wait() }
	defer stop()
	s := must(client.Open(ctx, c, doubler, actors.None{}))
	load.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); !done.Load(); <-pace {
			_, taskErr := s.Call(ctx, 1)
			balance, err := client.Ask(ctx, c, adjust, fmt.Sprint(rounds.Load()%8), 1)
			if want := rounds.Load()/8 + 1; taskErr != nil || err != nil || balance != want {
				t.Errorf("task: %v; ask: %v, balance %d, want %d", taskErr, err, balance, want)
				return
			}
			rounds.Add(1)
		}
	})
	awaitRounds := func() {
		until := rounds.Load() + 8
		eventually(t, "the load goes on", func() bool { return rounds.Load() >= until || t.Failed() })
	}

	for i, step := range []string{"add", "switch", "retire"} {
		must(h.command("keygen", "rotate", step))
		for j, dir := range folders {
			replaceKey(h.keys(), dir, keys.NodeFile)
			eventually(t, "the node has read its key", func() bool { return strings.Count(h.nodes[j].log(), "the node key has changed") > i })
			if j == 0 {
				h.expectExit(1, "not every living node", "keygen", "status", "--grid", first)
				awaitRounds()
			}
		}
		if step == "switch" {
			expectHTTP(oldToken, http.StatusOK)
			h.expectExit(0, "node2", "status", "--grid", first, "--keys", oldKey)
		}
	}
	awaitRounds()
	stop()
	h.expectExit(0, "node2", "keygen", "status", "--grid", first)
	expectKeyRefused(t, first, oldKey, "rotation")
	expectHTTP(oldToken, http.StatusUnauthorized)
	expectDashboard("", http.StatusUnauthorized)
	expectHTTP(must(keys.LoadNode(h.keys())).Token(), http.StatusOK)

	// Its default data folder is found and opened again, and gossip takes it back with only the new secret.
	store := func() string {
		_, rest, _ := strings.Cut(h.nodes[2].log(), " data=")
		return strings.Fields(rest)[0]
	}
	before := store()
	h.restart(2)
	eventually(t, "it is back", func() bool { return strings.Count(h.nodes[0].log(), "node joined: name=node2") >= 2 })
	if store() != before {
		t.Errorf("its data was in %s and is in %s", before, store())
	}
}

// Root may write anywhere, so as root the node runs as another user.
func TestANodeAndAClientNeedOnlyReadTheirKeys(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 0)
	dir := must(os.MkdirTemp("", "read-only"))
	keysDir, data := filepath.Join(dir, "keys"), filepath.Join(dir, "data")
	t.Cleanup(func() { must(0, errors.Join(os.Chmod(keysDir, 0o700), os.RemoveAll(dir))) })
	must(keys.Create(keysDir))
	must(0, errors.Join(os.Remove(filepath.Join(keysDir, keys.ClientFile)), os.Mkdir(data, 0o700), os.Chmod(data, 0o777), os.Chmod(dir, 0o755),
		os.Chmod(filepath.Join(keysDir, keys.NodeFile), 0o444), os.Chmod(keysDir, 0o555)))
	program := filepath.Join(dir, "program") // go test's own folder is private
	if os.Link(os.Args[0], program) != nil {
		must(0, exec.Command("cp", os.Args[0], program).Run())
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, append(args, "--keys", keysDir)...)
		cmd.Env = []string{"GORACE=atexit_sleep_ms=0"} // and no home
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
		}
		return cmd
	}
	n := h.start(command("node", "--listen", "127.0.0.1:0", "--data", data, "--http", "127.0.0.1:0"))
	mapping := command("map", "--grid", n.address, "double")
	mapping.Stdin = strings.NewReader("21\n")
	if output, err := mapping.CombinedOutput(); err != nil || string(output) != "42\n" {
		t.Errorf("%v: %s", err, output)
	}
}

func TestExitCodesAndCompletionComeFromTheGrid(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 1, "--label", "gpu")
	h.env = append(h.env, "ACTORGRID_GRID="+h.nodes[0].address)
	h.expectExit(2, "unknown command", "bogus")
	h.expectExit(3, "cannot reach", "status", "--grid", freeAddress())
	h.expectExit(4, "no client key", "status", "--keys", t.TempDir())
	h.expectExit(5, "is on no node", "map", "bogus")
	h.expectExit(5, "no dead letter", "deadletters", "discard", "bogus")
	h.expectExit(0, "spin\nsums\n:4", "__complete", "map", "s")
	h.expectExit(0, "gpu\n", "__complete", "map", "--require", "")
	h.expectExit(0, "debug\ninfo\n", "__complete", "node", "--log-level", "")
}
