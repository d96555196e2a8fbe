package keys

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	// defaultName is that of the client key that is written with a new grid's node key.
	defaultName = "client"
	// ownName is that of whoever has the node key. It cannot be revoked, since its holder could take any other.
	ownName = "node"
)

var (
	namePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)
	digestPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// CheckName reports why a client key cannot have a name.
func CheckName(name string) error {
	if name == ownName {
		return fmt.Errorf("the name %q stands for the node key, which can only be rotated", name)
	}
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.100q is no name for a key: use a letter or digit, and then up to 63 of those or of . _ @ -", name)
	}
	return nil
}

// CheckNameOrID is CheckName that also takes the ID of a key.
func CheckNameOrID(text string) error {
	name, digest, isID := strings.Cut(text, "/")
	if isID && !digestPattern.MatchString(digest) {
		return fmt.Errorf("%.100q is no ID of a key, which is its name, a slash and 16 hexadecimal digits", text)
	}
	return CheckName(name)
}

// IssueClient writes a client key to the folder out, from the node key in dir.
// With a zero time the key does not expire. It never replaces a key.
func IssueClient(dir, out, name string, expires time.Time) (Credential, error) {
	if err := CheckName(name); err != nil {
		return Credential{}, err
	}
	key, err := readNodeKey(dir)
	if err != nil {
		return Credential{}, err
	}
	client, err := issue(key.current, Client, name, cmp.Or(expires, never))
	if err != nil {
		return Credential{}, err
	}
	path := filepath.Join(out, ClientFile)
	written, err := writeOnce(path, client.blocks()...)
	if err == nil && !written {
		err = fmt.Errorf("%s exists, and a key is never overwritten: name another folder with --out", path)
	}
	return credential(client.certificate.Leaf, client.authority), err
}

// blocks are those of a client key's file.
func (p *proof) blocks() []*pem.Block {
	return []*pem.Block{
		versioned(clientBlock, p.certificate.PrivateKey.(ed25519.PrivateKey).Seed()),
		{Type: "CERTIFICATE", Bytes: p.certificate.Leaf.Raw},
		{Type: "CERTIFICATE", Bytes: p.authority.Raw},
	}
}
