// Package keys holds a grid's secrets and turns them into TLS identities.
//
// The node key is one secret from which the certificate authority and the
// gossip key derive. The client key is a certificate with the client role and
// holds no such secret. The package opens no connection.
package keys

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"time"
)

// Role is what a peer's certificate lets it do.
type Role string

// A node may do anything. A client may only use sessions of its own and read the status.
const (
	Node   Role = "node"
	Client Role = "client"
)

const (
	secretSize = 32
	// nodeHost is in every node's certificate in place of a host name: peers
	// check the grid and the role, so addresses can change and be forwarded.
	nodeHost = "node.actorgrid.invalid"
)

// Certificates are valid at any time, so that a wrong clock splits no grid.
var (
	validFrom  = time.Unix(0, 0)
	validUntil = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// Identity is one party's proof of its grid and role.
type Identity struct {
	authority   *x509.Certificate
	certificate tls.Certificate
	secret      []byte // nil for a client
}

// Fingerprint is a public name that a node key and its client keys share.
func (id *Identity) Fingerprint() string {
	digest := sha256.Sum256(id.authority.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(digest[:8])
}

// GossipKey encrypts a node's gossip packets.
func (id *Identity) GossipKey() []byte { return derive(id.secret, "gossip") }

// Token admits a request to a node's HTTP port. It tells nothing of the node key.
func (id *Identity) Token() string { return hex.EncodeToString(derive(id.secret, "http")) }

// TLS is the configuration for either end of a connection. Only nodes pass as servers.
func (id *Identity) TLS(protocols ...string) *tls.Config {
	pool := x509.NewCertPool()
	pool.AddCert(id.authority)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{id.certificate},
		RootCAs:      pool,
		ServerName:   nodeHost,
		ClientCAs:    pool,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		NextProtos:   protocols,
		// Links are long-lived and carry bulk: full records from the start, no resumption.
		DynamicRecordSizingDisabled: true,
		SessionTicketsDisabled:      true,
	}
}

// RoleOf reads the role of the peer of a completed handshake.
func RoleOf(state tls.ConnectionState) Role {
	if slices.Contains(state.PeerCertificates[0].DNSNames, nodeHost) {
		return Node
	}
	return Client
}

func derive(secret []byte, label string) []byte {
	key, _ := hkdf.Key(sha256.New, secret, nil, "actorgrid v1 "+label, 32) // fails only for absurd lengths
	return key
}

// issue makes an identity with a fresh private key.
func issue(secret []byte, role Role) (*Identity, error) {
	signer := ed25519.NewKeyFromSeed(derive(secret, "authority"))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "actorgrid"},
		NotBefore: validFrom, NotAfter: validUntil,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, signer.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("make the grid's certificate: %w", err)
	}
	id := &Identity{}
	if id.authority, err = x509.ParseCertificate(encoded); err != nil {
		return nil, err
	}

	leaf := &x509.Certificate{
		Subject:   pkix.Name{CommonName: string(role)},
		NotBefore: validFrom, NotAfter: validUntil,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role == Node {
		id.secret = secret
		leaf.DNSNames = []string{nodeHost}
		leaf.ExtKeyUsage = append(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	if encoded, err = x509.CreateCertificate(rand.Reader, leaf, id.authority, public, signer); err != nil {
		return nil, fmt.Errorf("make a %s certificate: %w", role, err)
	}
	id.certificate = tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: private}
	return id, nil
}
