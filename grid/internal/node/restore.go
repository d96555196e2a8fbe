package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/access"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/keys"
)

// offline gives use a data folder that no node is using.
func offline(data, keysDir string, use func(dir, scratch string, identity *keys.Identity) error) error {
	if data == "" {
		return errors.New("name the node's folder with --data")
	}
	dir, err := keys.Folder(keysDir)
	if err != nil {
		return err
	}
	identity, err := keys.LoadNode(dir)
	if err != nil {
		return err
	}
	n := &Node{Config: Config{Data: data, Logger: hclog.Default()}}
	defer n.stop()
	scratch, err := n.lockData(identity)
	if err != nil {
		return fmt.Errorf("--data: %w", err)
	}
	return use(filepath.Join(n.Config.Data, journalFolder), scratch, identity)
}

// Restore makes an empty data folder that of the first node of a new grid, which has all that a backup has.
func Restore(data, keysDir string, backup io.Reader) error {
	return offline(data, keysDir, func(dir, _ string, identity *keys.Identity) error {
		return journal.Restore(dir, identity.Origin(), backup, func(revoked []string) error { return access.Revoke(filepath.Dir(dir), revoked) })
	})
}

// Recover makes a survivor's data folder that of the first node of a new grid, which has all that the folder has.
func Recover(data, keysDir string, dry bool) (reach journal.Reach, err error) {
	if _, err := os.Stat(filepath.Join(data, journalFolder)); data != "" && err != nil {
		return reach, fmt.Errorf("%s is no node's data folder: %w", data, err)
	}
	err = offline(data, keysDir, func(dir, scratch string, identity *keys.Identity) error {
		folder, err := journal.OpenFolder(dir, identity.Origin())
		if err == nil {
			reach, err = journal.Recover(folder, scratch, dry)
		}
		return err
	})
	return reach, err
}
