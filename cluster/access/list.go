package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/actorgrid/actorgrid/cluster/keys"
)

// The list's file in the data folder; docs/storage.md describes it.
const (
	listFile    = "actorgrid.revoked.json"
	listVersion = 1
)

type storedList struct {
	Format  int      `json:"format"`
	Revoked []string `json:"revoked"`
}

// list is the names and IDs of the revoked keys.
type list struct {
	path string

	storing sync.Mutex // apart from mu, so that no handshake waits for the disk
	stored  int        // how many entries the file has

	mu      sync.Mutex
	entries map[string]bool
}

func openList(dir string) (*list, error) {
	l := &list{path: filepath.Join(dir, listFile), entries: map[string]bool{}}
	text, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	var stored storedList
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s (any other node's copy will do): %w", l.path, err)
	}
	if stored.Format != listVersion {
		return nil, fmt.Errorf("%s has format version %d, and this program reads version %d", l.path, stored.Format, listVersion)
	}
	l.stored = len(l.add(stored.Revoked))
	return l, nil
}

// Revoke adds to the revoked keys of a data folder that no node is using.
func Revoke(dir string, entries []string) error {
	l, err := openList(dir)
	if err != nil {
		return err
	}
	l.add(entries)
	return l.store()
}

func (l *list) has(key keys.Credential) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !key.OfNodeKey() && (l.entries[key.Name] || l.entries[key.ID])
}

func (l *list) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

func (l *list) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.entries))
}

// add returns the entries that are new.
func (l *list) add(entries []string) (added []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		if !l.entries[entry] {
			l.entries[entry] = true
			added = append(added, entry)
		}
	}
	return added
}

// store replaces the file whole and durably, if it is behind.
func (l *list) store() error {
	l.storing.Lock()
	defer l.storing.Unlock()
	if l.size() == l.stored {
		return nil
	}
	entries := l.all()
	draft, err := os.OpenFile(l.path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(draft).Encode(storedList{listVersion, entries}), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), l.path); err != nil {
		return err
	}
	dir, err := vfs.Default.OpenDir(filepath.Dir(l.path))
	if err != nil {
		return err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
		return err
	}
	l.stored = len(entries)
	return nil
}
