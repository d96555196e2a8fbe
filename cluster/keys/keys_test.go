package keys

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func newKeys(t *testing.T) (dir string, node *Identity) {
	dir = t.TempDir()
	if _, err := Create(dir); err != nil {
		t.Fatal(err)
	}
	node, err := LoadNode(dir)
	if err != nil {
		t.Fatal(err)
	}
	return dir, node
}

func TestConcurrentFoundersAgreeOnOnePrivateKey(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var founders atomic.Int32
	var creating sync.WaitGroup
	for range 8 {
		creating.Go(func() {
			if founded, err := Create(dir); err != nil {
				t.Error(err)
			} else if founded {
				founders.Add(1)
			}
		})
	}
	creating.Wait()

	node, nodeErr := LoadNode(dir)
	client, clientErr := LoadClient(dir)
	if nodeErr != nil || clientErr != nil || node.Fingerprint() != client.Fingerprint() || founders.Load() != 1 {
		t.Fatalf("%d founders; %v, %v", founders.Load(), nodeErr, clientErr)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, _ := entry.Info(); len(entries) != 2 || (runtime.GOOS != "windows" && info.Mode() != 0o600) {
			t.Errorf("%s, one of %d files, has mode %v", entry.Name(), len(entries), info.Mode())
		}
	}
}

func TestAClientKeyMakesNoNode(t *testing.T) {
	dir, _ := newKeys(t)
	if err := os.Remove(filepath.Join(dir, NodeFile)); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadNode(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("LoadNode: %v", err)
	}
	if _, err := Create(dir); err == nil {
		t.Error("Create put a new grid's node key beside another grid's client key")
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct {
		change func([]byte) []byte
		want   string // in the error; empty if it must load
	}{
		"CRLF":          {func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) }, ""},
		"BOM":           {func(b []byte) []byte { return append([]byte("\uFEFF"), b...) }, ""},
		"no last break": {bytes.TrimSpace, ""},
		"cut short":     {func(b []byte) []byte { return b[:len(b)-40] }, "damaged"},
		"later format":  {func(b []byte) []byte { return bytes.Replace(b, []byte("Version: 1"), []byte("Version: 3"), 1) }, `version "3"`},
	} {
		for file, load := range map[string]func(string) (*Identity, error){NodeFile: LoadNode, ClientFile: LoadClient} {
			dir, original := newKeys(t)
			text, _ := os.ReadFile(filepath.Join(dir, file))
			if err := os.WriteFile(filepath.Join(dir, file), c.change(text), 0o600); err != nil {
				t.Fatal(err)
			}
			id, err := load(dir)
			if c.want == "" && (err != nil || id.Fingerprint() != original.Fingerprint()) {
				t.Errorf("%s, %s: %v", file, name, err)
			}
			if c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), file)) {
				t.Errorf("%s, %s: got %v, want %q", file, name, err, c.want)
			}
		}
	}
}

// A later release must derive the same grid from a stored key.
func TestFormatVersion1StillOpens(t *testing.T) {
	dir := t.TempDir()
	stored := "-----BEGIN ACTORGRID NODE KEY-----\nVersion: 1\n\n" + strings.Repeat("A", 43) + "=\n-----END ACTORGRID NODE KEY-----\n"
	if err := os.WriteFile(filepath.Join(dir, NodeFile), []byte(stored), 0o400); err != nil {
		t.Fatal(err)
	}
	id, err := LoadClient(dir)
	if err != nil {
		t.Fatal(err)
	}
	if id.Fingerprint() != "39bf3fffb22bd85a" {
		t.Errorf("grid %s", id.Fingerprint())
	}
}
