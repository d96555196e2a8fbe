package keys

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"
)

// Credential is the public part of a key.
type Credential struct {
	Role Role
	Name string
	// ID is the name, a slash and a digest. It tells keys of one name apart.
	ID string
	// Authority is the fingerprint of the secret that issued it.
	Authority string
	// Expires is zero for a key that does not.
	Expires time.Time
}

// CredentialOf reads that of the peer of a completed handshake.
func CredentialOf(state tls.ConnectionState) Credential {
	chain := state.VerifiedChains[0]
	return credential(chain[0], chain[len(chain)-1])
}

func credential(leaf, authority *x509.Certificate) Credential {
	name := leaf.Subject.CommonName
	c := Credential{Role: Client, Name: name, ID: name + "/" + digest(leaf.RawSubjectPublicKeyInfo), Authority: fingerprint(authority)}
	if slices.Contains(leaf.DNSNames, nodeHost) {
		c.Role = Node
	}
	if leaf.NotAfter.Before(never) {
		c.Expires = leaf.NotAfter
	}
	return c
}

// OfNodeKey reports whether the holder has the node key: it is a node, or a client that has issued its own key.
func (c Credential) OfNodeKey() bool { return c.Name == ownName }

// Check fails once the key has expired.
func (c Credential) Check(now time.Time) error {
	if !c.Expires.IsZero() && now.After(c.Expires) {
		return Refusef(ErrWithdrawn, "client key %s expired at %s: ask for a new one", c.ID, c.Expires.Format(time.RFC3339))
	}
	return nil
}
