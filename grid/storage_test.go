//go:build linux

package grid_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/journal/raftlog"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/grid/internal/node"
)

// withNode runs one node on a folder that has its keys and its data.
func withNode(t *testing.T, dir string, pe actors.Definition, use func(*client.Client)) {
	n := must(grid.Start(t.Context(), grid.Config{Listen: "127.0.0.1:0", Keys: dir, Data: dir, MaxPayload: 8 << 20}, pe))
	defer n.Close()
	c := must(client.Dial(t.Context(), n.Address(), client.Keys(dir)))
	use(c)
	must(0, c.Close())
}

type noteV1 struct {
	Text string
	Gone int
}

type noteV2 struct {
	Tags map[string]int
	Text string
}

func notesOf[S any](text func(*S) *string) (*actors.PE[S], *actors.Stream[string], *actors.Method[string, string]) {
	refused := actors.NewStream[string]("refused")
	pe := actors.NewPE("note", actors.On(refused, strings.ToLower, func(*S, *actors.Context, string) error { return errors.New("refused") }))
	return pe, refused, actors.NewMethod(pe, "append", func(s *S, _ *actors.Context, more string) (string, error) {
		*text(s) += more
		return *text(s), nil
	})
}

var rewriteFixture = flag.Bool("rewrite-fixture", false, "write the latest format's folders in testdata anew; never do so for a released format")

const latestFormat = 2

func forEachFormat(t *testing.T, name string, open func(t *testing.T, fixture string, rewrite bool)) {
	t.Parallel()
	for format := 1; format <= latestFormat; format++ {
		t.Run(strconv.Itoa(format), func(t *testing.T) {
			open(t, "testdata/"+name+strconv.Itoa(format)+".zip", *rewriteFixture && format == latestFormat)
		})
	}
}

func saveFixture(dir, fixture string) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(0, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), os.WriteFile(fixture, archive.Bytes(), 0o644)))
}

func unpackFixture(t *testing.T, fixture string) (dir string) {
	dir, archive := t.TempDir(), must(zip.OpenReader(fixture))
	defer archive.Close()
	must(0, os.CopyFS(dir, archive))
	return dir
}

func TestAFolderOpensWithAChangedTypeInEachFormat(t *testing.T) {
	forEachFormat(t, "elements", openElementsFixture)
}

// The fixture has throw-away keys of its own, since a folder opens only with those that it was made with.
func openElementsFixture(t *testing.T, fixture string, rewrite bool) {
	ctx, large := t.Context(), strings.Repeat("large ", 500_000)
	if rewrite {
		dir := t.TempDir()
		pe, refused, write := notesOf(func(n *noteV1) *string { return &n.Text })
		withNode(t, dir, pe, func(c *client.Client) {
			must(client.Ask(ctx, c, write, "large", large))
			for !hasSnapshot(dir) {
				must(client.Ask(ctx, c, write, "large", ""))
			}
			must(client.Ask(ctx, c, write, "small", "kept"))
			must(0, client.Emit(ctx, c, refused, "Letter"))
		})
		saveFixture(dir, fixture)
	}

	dir := unpackFixture(t, fixture)

	// A type that no longer fits gives errors, and loses nothing.
	unfit, _, misread := notesOf(func(n *struct{ Gone string }) *string { return &n.Gone })
	withNode(t, dir, unfit, func(c *client.Client) {
		if _, err := client.Ask(ctx, c, misread, "small", ""); err == nil || !strings.Contains(err.Error(), `state of note "small" does not fit its type`) {
			t.Errorf("got %v", err)
		}
	})

	pe, _, write := notesOf(func(n *noteV2) *string { return &n.Text })
	withNode(t, dir, pe.Prototype(noteV2{Tags: map[string]int{"new": 1}}), func(c *client.Client) {
		if got := fmt.Sprint(must(c.QueryPE(ctx, "note", "small", "Text", "Tags")).Values); got != "map[Tags:map[new:1] Text:kept]" {
			t.Errorf("got %s", got)
		}
		if _, err := client.Ask(ctx, c, write, "large", large+large); !errors.Is(err, client.ErrLimit) {
			t.Errorf("growing past the limit gave %v", err)
		}
		if got := must(client.Ask(ctx, c, write, "large", "")); got != large {
			t.Errorf("the large note has %d bytes", len(got))
		}
		if letters, _, err := c.DeadLetters(ctx); err != nil || len(letters) != 1 || letters[0].Key != "letter" {
			t.Errorf("dead letters %+v, %v", letters, err)
		}
	})
}

func TestADryRunLeavesAFolderInItsFormat(t *testing.T) {
	t.Parallel()
	dir := unpackFixture(t, "testdata/queues1.zip")
	identity := filepath.Join(dir, "actorgrid.journal", "identity.json")
	before := must(os.ReadFile(identity))
	seen := must(node.Recover(dir, dir, true))
	if after := must(os.ReadFile(identity)); !bytes.Equal(before, after) {
		t.Errorf("%s became %s", before, after)
	}
	if kept := must(node.Recover(dir, dir, false)); seen.Index == 0 || kept != seen {
		t.Errorf("the dry run saw %+v, and the real one %+v", seen, kept)
	}
}

func TestANodeThatCrashedWhileFoundingFoundsAtItsNextStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	pe, _, write := notesOf(func(n *noteV1) *string { return &n.Text })
	withNode(t, dir, pe, func(*client.Client) {})

	// Raft stores its first term before its first entry.
	folder := filepath.Join(dir, "actorgrid.journal")
	must(0, os.RemoveAll(folder))
	must(journal.OpenFolder(folder, must(keys.LoadNode(dir)).Origin()))
	log := must(raftlog.Open(filepath.Join(folder, "entries")))
	must(0, errors.Join(log.SetUint64([]byte("CurrentTerm"), 1), log.Close()))

	withNode(t, dir, pe, func(c *client.Client) {
		if got := must(client.Ask(t.Context(), c, write, "k", "stored")); got != "stored" {
			t.Errorf("got %q", got)
		}
	})
}

func hasSnapshot(data string) bool {
	return len(must(filepath.Glob(data+"/*/snapshots/*[0-9]/state.bin"))) > 0
}

func folderSize(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil { // files come and go meanwhile
			size += info.Size()
		}
		return nil
	})
	return size
}

func TestAFullDiskRefusesWritesAndLosesNothing(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=160m"); err != nil {
		t.Skipf("a small disk needs root: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	ctx, h := t.Context(), newElementHosts(t, 0)
	h.add("--listen", freeAddress(), "--data", disk)
	c := h.client()
	must(client.Ask(ctx, c, adjust, "k", 5))
	if err := os.WriteFile(disk+"/filler", make([]byte, 160<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	if _, err := client.Ask(ctx, c, adjust, "k", 1); !errors.Is(err, client.ErrNoQuorum) || !strings.Contains(err.Error(), "the disk is full") {
		t.Errorf("got %v", err)
	}

	must(0, os.Remove(disk+"/filler"))
	if got := must(client.Ask(ctx, c, adjust, "k", 10)); got != 16 { // the refused one was still waiting
		t.Errorf("with room again: %d", got)
	}
	h.restart(0)
	if got := must(client.Ask(ctx, c, adjust, "k", 0)); got != 16 {
		t.Errorf("after a restart: %d", got)
	}
}
