package journal

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/messages"
)

// formatVersion covers everything in the journal's folder; docs/storage.md describes it.
const formatVersion = 2

const identityFile = "identity.json"

// Folder is the journal's folder. Its identity is random, so a node that is wiped is a new one.
type Folder struct {
	dir string

	mu       sync.Mutex
	identity identity
}

type identity struct {
	Format int      `json:"format"`
	Store  string   `json:"store"`
	Keys   string   `json:"keys"`
	Grid   string   `json:"grid"`
	Peers  []string `json:"peers"`
}

// OpenFolder makes dir, or checks that this program and these keys can use it. The caller holds its lock.
func OpenFolder(dir, keys string) (*Folder, error) {
	f := &Folder{dir: dir}
	path := filepath.Join(dir, identityFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{logName, pebbleLogName} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return nil, fmt.Errorf("%s is missing beside a log: restore it, or empty the folder to start as a new node", path)
			}
		}
		f.identity = identity{Format: formatVersion, Store: newID(), Keys: keys}
		return f, errors.Join(os.MkdirAll(dir, 0o700), f.change(func(*identity) {}))
	}
	if err == nil {
		err = json.Unmarshal(text, &f.identity)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", path, err)
	case f.identity.Format < 1 || f.identity.Format > formatVersion:
		return nil, fmt.Errorf("%s has format version %d, and this program reads up to version %d", dir, f.identity.Format, formatVersion)
	case f.identity.Keys != keys:
		return nil, fmt.Errorf("%s belongs to a grid with other keys (%s, and ours are %s)", dir, f.identity.Keys, keys)
	}
	return f, nil
}

func newID() string { return rand.Text()[:16] }

// Standing is what gossip says of the folder.
func (f *Folder) Standing() *messages.Standing {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &messages.Standing{Store: f.identity.Store, Grid: f.identity.Grid}
}

// Peers lists where the grid's members were last seen, so that they find each other after a restart of them all.
func (f *Folder) Peers() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.identity.Peers
}

// change replaces the identity file whole and durably.
func (f *Folder) change(edit func(*identity)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := f.identity
	edit(&next)
	path := filepath.Join(f.dir, identityFile)
	draft, err := os.OpenFile(path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(draft).Encode(next), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	f.identity.Format, f.identity.Grid, f.identity.Peers = next.Format, next.Grid, next.Peers
	dir, err := vfs.Default.OpenDir(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (j *Journal) rememberPeers() {
	var seen *gossip.View
	j.every(250*time.Millisecond, nil, func() {
		view := j.config.Gossip.View()
		if view == seen || len(view.Alive)+len(view.Gone) < 2 { // alone, it keeps those of its last run
			return
		}
		var peers []string
		for _, m := range slices.Concat(view.Alive, view.Gone) {
			peers = append(peers, m.Address)
		}
		slices.Sort(peers)
		if slices.Equal(peers, j.config.Folder.Peers()) || j.config.Folder.change(func(id *identity) { id.Peers = peers }) == nil {
			seen = view
		}
	})
}
