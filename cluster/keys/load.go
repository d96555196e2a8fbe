package keys

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// LoadNode reads a node's identity. The error matches fs.ErrNotExist if dir has no node key.
func LoadNode(dir string) (*Identity, error) {
	id, err := load(filepath.Join(dir, NodeFile), Node)
	return id, explainNoNodeKey(err)
}

func explainNoNodeKey(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return Refusef(ErrRefused, "no node key: copy %s from a node of the grid, or name its folder with --keys: %w", NodeFile, err)
	}
	return err
}

// LoadClient reads a client's identity. On a host with only the node key it issues
// one, as it does if dir is the path of a node key itself.
func LoadClient(dir string) (*Identity, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() && filepath.Base(dir) == NodeFile {
		return load(dir, Client)
	}
	id, missing := load(filepath.Join(dir, ClientFile), Client)
	if !errors.Is(missing, fs.ErrNotExist) {
		return id, missing
	}
	id, err := load(filepath.Join(dir, NodeFile), Client)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no client key: copy %s from the grid's first node, or name its folder with ACTORGRID_KEYS: %w", ClientFile, missing)
	}
	return id, err
}

func load(path string, role Role) (*Identity, error) {
	path, err := filepath.Abs(path) // the program may change its directory before a Reload
	if err != nil {
		return nil, err
	}
	id := &Identity{path: path, role: role}
	if _, err := id.Reload(); err != nil {
		return nil, Refusef(ErrRefused, "%w", err)
	}
	return id, nil
}

// Reload reads the key's file again. If that fails, or the file is now
// the node key of another grid, the identity stays as it is.
func (id *Identity) Reload() (changed bool, err error) {
	id.reloading.Lock()
	defer id.reloading.Unlock()
	held := id.ring.Load()
	text, err := os.ReadFile(id.path)
	if err != nil || (held != nil && bytes.Equal(text, held.text)) {
		return false, err
	}
	parse := id.parseNode
	if filepath.Base(id.path) == ClientFile {
		parse = id.parseClient
	}
	next, err := parse(text)
	if err != nil {
		return false, err
	}
	if held != nil && next.origin != held.origin {
		return false, fmt.Errorf("key file %s is now that of another grid (%s, and ours is %s)", id.path, next.origin, held.origin)
	}
	id.ring.Store(next)
	return true, nil
}

func (id *Identity) parseNode(text []byte) (*ring, error) {
	key, err := parseNodeKey(id.path, text)
	if err != nil {
		return nil, err
	}
	r := &ring{text: text}
	for _, secret := range key.secrets() {
		p, err := issue(secret, id.role, ownName, never)
		if err != nil {
			return nil, err
		}
		r.proofs = append(r.proofs, p)
	}
	r.origin = cmp.Or(key.origin, fingerprint(r.proofs[0].authority))
	return r, nil
}

func (id *Identity) parseClient(text []byte) (*ring, error) {
	blocks, err := parseBlocks(id.path, text, clientBlock, firstVersion)
	if err != nil {
		return nil, err
	}
	if len(blocks) < 3 {
		return nil, fmt.Errorf("key file %s is damaged: it has %d of its 3 PEM blocks", id.path, len(blocks))
	}
	leaf, leafErr := x509.ParseCertificate(blocks[1].Bytes)
	authority, err := x509.ParseCertificate(blocks[2].Bytes)
	if err = errors.Join(leafErr, err); err != nil {
		return nil, fmt.Errorf("key file %s is damaged: %w", id.path, err)
	}
	certificate := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: ed25519.NewKeyFromSeed(blocks[0].Bytes), Leaf: leaf}
	return &ring{text: text, proofs: []*proof{{authority: authority, certificate: certificate}}}, nil
}
