package keys

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files in a keys folder. Each is a series of PEM blocks; docs/security.md has the format.
const (
	NodeFile   = "node.key"
	ClientFile = "client.key"

	nodeBlock   = "ACTORGRID NODE KEY"
	clientBlock = "ACTORGRID CLIENT KEY"

	firstVersion = "1"
	// rotatedVersion is written only once a rotation has begun, so that earlier programs read all other keys.
	rotatedVersion = "2"
)

// Folder resolves where keys are: dir, else $ACTORGRID_KEYS, else in the user's config folder.
func Folder(dir string) (string, error) {
	if dir == "" {
		dir = os.Getenv("ACTORGRID_KEYS")
	}
	if dir != "" {
		return dir, nil
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("no folder for keys (set --keys or ACTORGRID_KEYS): %w", err)
	}
	return filepath.Join(config, "actorgrid"), nil
}

// Create writes whichever keys dir lacks, and reports whether it began a new
// grid. It never replaces a key, and of concurrent callers one wins.
func Create(dir string) (founded bool, err error) {
	nodePath, clientPath := filepath.Join(dir, NodeFile), filepath.Join(dir, ClientFile)
	// In this order, because a concurrent founder writes the node key first.
	_, clientErr := os.Stat(clientPath)
	_, nodeErr := os.Stat(nodePath)
	if errors.Is(nodeErr, fs.ErrNotExist) {
		if clientErr == nil {
			return false, fmt.Errorf("%s has the client key of a grid but not its node key: copy %s there, or name another folder with --keys", dir, NodeFile)
		}
		if founded, err = writeOnce(nodePath, versioned(nodeBlock, newSecret())); err != nil {
			return false, err
		}
	}
	if clientErr == nil {
		return false, nil
	}

	key, err := readNodeKey(dir)
	if err != nil {
		return false, err
	}
	client, err := issue(key.current, Client, defaultName, never)
	if err != nil {
		return false, err
	}
	_, err = writeOnce(clientPath, client.blocks()...)
	return founded, err
}

func versioned(blockType string, content []byte) *pem.Block {
	return &pem.Block{Type: blockType, Headers: map[string]string{"Version": firstVersion}, Bytes: content}
}

// writeOnce writes path unless it exists.
func writeOnce(path string, blocks ...*pem.Block) (written bool, err error) {
	err = write(path, blocks, os.Link) // unlike a rename, it never overwrites
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

// write makes path appear whole, with mode 0600.
func write(path string, blocks []*pem.Block, publish func(draft, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return fmt.Errorf("write keys: %w", err)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return fmt.Errorf("write keys: %w", err)
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	for _, block := range blocks {
		err = errors.Join(err, pem.Encode(draft, block))
	}
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = publish(draft.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write keys: %w", err)
	}
	return nil
}

// parseBlocks checks the first block, which in both files holds 32 secret bytes.
func parseBlocks(path string, text []byte, firstType string, versions ...string) ([]*pem.Block, error) {
	var blocks []*pem.Block
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	switch {
	case len(blocks) == 0:
		return nil, fmt.Errorf("key file %s is damaged or not plain PEM text: copy it again, byte for byte", path)
	case blocks[0].Type != firstType:
		return nil, fmt.Errorf("key file %s starts with %q and should start with %q", path, blocks[0].Type, firstType)
	case !slices.Contains(versions, blocks[0].Headers["Version"]):
		return nil, fmt.Errorf("key file %s has format version %q, and this program reads version %s",
			path, blocks[0].Headers["Version"], strings.Join(versions, " or "))
	case len(blocks[0].Bytes) != secretSize:
		return nil, fmt.Errorf("key file %s is damaged: its key has %d bytes, not %d", path, len(blocks[0].Bytes), secretSize)
	}
	return blocks, nil
}
