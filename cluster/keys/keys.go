// Package keys holds a grid's secrets and turns them into TLS identities.
//
// The node key is a secret from which the certificate authority, the gossip key
// and the HTTP token derive; during a rotation there are two. A client key is a
// certificate with the client role and holds no such secret. The package opens
// no connection.
package keys

import (
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Role is what a peer's certificate lets it do.
type Role string

// A node may do anything. A client may use the grid, but not join or administer it.
const (
	Node   Role = "node"
	Client Role = "client"
)

const secretSize = 32

// ErrRefused matches the errors of a key that is missing, damaged, of another grid, retired, expired or revoked.
var ErrRefused = errors.New("the key is refused")

// ErrWithdrawn matches those of an expired or revoked key, for which no other node will do better.
var ErrWithdrawn = fmt.Errorf("%w for good", ErrRefused)

// Refusef makes an error with a text of its own that matches kind.
func Refusef(kind error, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), kind}
}

type refusal struct{ cause, kind error }

func (r refusal) Error() string   { return r.cause.Error() }
func (r refusal) Unwrap() []error { return []error{r.cause, r.kind} }

// Identity is one party's proof of its grid and role. It changes only with Reload.
type Identity struct {
	path string
	role Role

	reloading sync.Mutex
	ring      atomic.Pointer[ring]
}

// ring is an identity as one version of its file has it.
type ring struct {
	text   []byte
	origin string
	proofs []*proof // the current one first
}

func (id *Identity) current() *proof { return id.ring.Load().proofs[0] }

// Fingerprint is a public name that the current secret and its client keys share.
func (id *Identity) Fingerprint() string { return fingerprint(id.current().authority) }

// Fingerprints names all the secrets that a node accepts, the current one first.
func (id *Identity) Fingerprints() []string {
	var all []string
	for _, p := range id.ring.Load().proofs {
		all = append(all, fingerprint(p.authority))
	}
	return all
}

// Origin is the fingerprint of a node key's first secret, so rotations do not change it.
func (id *Identity) Origin() string { return id.ring.Load().origin }

// Credential is what peers learn of the identity.
func (id *Identity) Credential() Credential {
	p := id.current()
	return credential(p.certificate.Leaf, p.authority)
}

// GossipKeys decrypt a node's gossip packets. The first also encrypts them.
func (id *Identity) GossipKeys() [][]byte {
	var all [][]byte
	for _, p := range id.ring.Load().proofs {
		all = append(all, derive(p.secret, "gossip"))
	}
	return all
}

// Token admits a request to a node's HTTP port. It tells nothing of the node key.
func (id *Identity) Token() string { return id.current().token }

// AcceptsToken reports whether token is that of any of a node's secrets.
func (id *Identity) AcceptsToken(token string) bool {
	return slices.ContainsFunc(id.ring.Load().proofs, func(p *proof) bool {
		return p.token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(p.token)) == 1
	})
}

func derive(secret []byte, label string) []byte {
	key, _ := hkdf.Key(sha256.New, secret, nil, "actorgrid v1 "+label, 32) // fails only for absurd lengths
	return key
}

func digest(public []byte) string {
	hash := sha256.Sum256(public)
	return hex.EncodeToString(hash[:8])
}
