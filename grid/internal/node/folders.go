package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/keys"
)

// loadKeys writes new keys if a node that founds a grid alone finds none.
func loadKeys(config Config) (identity *keys.Identity, isNew bool, err error) {
	dir := config.Keys
	identity, err = keys.LoadNode(dir)
	if !errors.Is(err, os.ErrNotExist) || len(config.Join) > 0 || config.Expect > 1 {
		return identity, false, err
	}
	if isNew, err = keys.Create(dir); err != nil {
		return nil, false, err
	}
	if isNew {
		config.Logger.Info("wrote the keys of a new grid; other nodes need node.key, and clients client.key", "folder", dir)
	}
	identity, err = keys.LoadNode(dir)
	return identity, isNew, err
}

func (c Config) picksPort() bool { return strings.HasSuffix(c.Listen, ":0") }

type dataFolder struct {
	journal *journal.Folder
	scratch string // for what does not outlive the node
}

// claimData locks the data folder and opens it.
func (n *Node) claimData(identity *keys.Identity) (data dataFolder, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("--data: %w", err)
		}
	}()
	if data.scratch, err = n.lockData(identity); err == nil {
		data.journal, err = journal.OpenFolder(filepath.Join(n.Config.Data, journalFolder), identity.Origin())
	}
	return data, err
}

const journalFolder = "actorgrid.journal"

// lockData makes the data folder if need be, and returns an empty one in it.
func (n *Node) lockData(identity *keys.Identity) (scratch string, err error) {
	dir, err := n.dataDir(identity)
	if err == nil {
		dir, err = filepath.Abs(dir) // a task may change the worker's directory
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	n.Config.Data = dir
	lock := flock.New(filepath.Join(dir, "actorgrid.lock"))
	if locked, err := lock.TryLock(); err != nil {
		return "", err
	} else if !locked {
		return "", fmt.Errorf("another node is using %s; each needs a folder of its own", dir)
	}

	scratch = filepath.Join(dir, "actorgrid.scratch")
	n.onStop(func() {
		if err := errors.Join(os.RemoveAll(scratch), lock.Unlock()); err != nil {
			n.Config.Logger.Warn("cannot clear the data folder", "error", err)
		}
	})
	return scratch, errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700))
}

// dataDir is by default one that the same command finds again. With port 0 there is no such folder.
func (n *Node) dataDir(identity *keys.Identity) (string, error) {
	switch c := n.Config; {
	case c.Data != "":
		return c.Data, nil
	case c.picksPort():
		dir, err := os.MkdirTemp("", "actorgrid-node")
		n.onStop(func() { _ = os.RemoveAll(dir) })
		return dir, err
	default:
		config, err := os.UserConfigDir()
		return filepath.Join(config, "actorgrid", "data", identity.Origin(), strings.ReplaceAll(c.Listen, ":", "_")), err
	}
}
