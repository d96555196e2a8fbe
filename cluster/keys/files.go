package keys

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The files in a keys folder. Each is a series of PEM blocks; docs/hosts.md has the format.
const (
	NodeFile   = "node.key"
	ClientFile = "client.key"

	nodeBlock     = "ACTORGRID NODE KEY"
	clientBlock   = "ACTORGRID CLIENT KEY"
	formatVersion = "1"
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

// LoadNode reads a node's identity. The error matches fs.ErrNotExist if dir has no node key.
func LoadNode(dir string) (*Identity, error) {
	secret, err := readSecret(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no node key: copy %s from a node of the grid, or name its folder with --keys: %w", NodeFile, err)
	}
	if err != nil {
		return nil, err
	}
	return issue(secret, Node)
}

// LoadClient reads a client's identity. On a host with only the node key it issues one.
func LoadClient(dir string) (*Identity, error) {
	path := filepath.Join(dir, ClientFile)
	blocks, missing := readBlocks(path, clientBlock)
	if missing == nil {
		return parseClient(path, blocks)
	}
	if !errors.Is(missing, fs.ErrNotExist) {
		return nil, missing
	}
	secret, err := readSecret(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no client key: copy %s from the grid's first node, or name its folder with ACTORGRID_KEYS: %w", ClientFile, missing)
	}
	if err != nil {
		return nil, err
	}
	return issue(secret, Client)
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
		secret := make([]byte, secretSize)
		_, _ = rand.Read(secret) // never fails
		if founded, err = writeOnce(nodePath, versioned(nodeBlock, secret)); err != nil {
			return false, err
		}
	}
	if clientErr == nil {
		return false, nil
	}

	secret, err := readSecret(dir)
	if err != nil {
		return false, err
	}
	client, err := issue(secret, Client)
	if err != nil {
		return false, err
	}
	_, err = writeOnce(clientPath,
		versioned(clientBlock, client.certificate.PrivateKey.(ed25519.PrivateKey).Seed()),
		&pem.Block{Type: "CERTIFICATE", Bytes: client.certificate.Certificate[0]},
		&pem.Block{Type: "CERTIFICATE", Bytes: client.authority.Raw})
	return founded, err
}

func versioned(blockType string, content []byte) *pem.Block {
	return &pem.Block{Type: blockType, Headers: map[string]string{"Version": formatVersion}, Bytes: content}
}

// writeOnce makes path appear whole, with mode 0600, unless it exists.
func writeOnce(path string, blocks ...*pem.Block) (written bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return false, fmt.Errorf("write keys: %w", err)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return false, fmt.Errorf("write keys: %w", err)
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	for _, block := range blocks {
		err = errors.Join(err, pem.Encode(draft, block))
	}
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Link(draft.Name(), path) // unlike a rename, it never overwrites
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return false, fmt.Errorf("write keys: %w", err)
	}
	return err == nil, nil
}

func readSecret(dir string) ([]byte, error) {
	blocks, err := readBlocks(filepath.Join(dir, NodeFile), nodeBlock)
	if err != nil {
		return nil, err
	}
	return blocks[0].Bytes, nil
}

// readBlocks checks the first block, which in both files holds 32 secret bytes.
func readBlocks(path, firstType string) ([]*pem.Block, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var blocks []*pem.Block
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	switch {
	case len(blocks) == 0:
		return nil, fmt.Errorf("key file %s is damaged or not plain PEM text: copy it again, byte for byte", path)
	case blocks[0].Type != firstType:
		return nil, fmt.Errorf("key file %s starts with %q and should start with %q", path, blocks[0].Type, firstType)
	case blocks[0].Headers["Version"] != formatVersion:
		return nil, fmt.Errorf("key file %s has format version %q, and this program reads version %s", path, blocks[0].Headers["Version"], formatVersion)
	case len(blocks[0].Bytes) != secretSize:
		return nil, fmt.Errorf("key file %s is damaged: its key has %d bytes, not %d", path, len(blocks[0].Bytes), secretSize)
	}
	return blocks, nil
}

func parseClient(path string, blocks []*pem.Block) (*Identity, error) {
	if len(blocks) < 3 {
		return nil, fmt.Errorf("key file %s is damaged: it has %d of its 3 PEM blocks", path, len(blocks))
	}
	authority, err := x509.ParseCertificate(blocks[2].Bytes)
	if err != nil {
		return nil, fmt.Errorf("key file %s is damaged: %w", path, err)
	}
	certificate := tls.Certificate{Certificate: [][]byte{blocks[1].Bytes}, PrivateKey: ed25519.NewKeyFromSeed(blocks[0].Bytes)}
	return &Identity{authority: authority, certificate: certificate}, nil
}
