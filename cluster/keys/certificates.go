package keys

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"math/big"
	"time"
)

// nodeHost is in every node's certificate in place of a host name: peers
// check the grid and the role, so addresses can change and be forwarded.
const nodeHost = "node.actorgrid.invalid"

// Only named client keys expire, so that a wrong clock splits no grid.
var (
	always = time.Unix(0, 0)
	never  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// proof is a certificate with its private key and its authority.
type proof struct {
	authority   *x509.Certificate
	certificate tls.Certificate
	secret      []byte // nil for a client
	token       string // empty for a client
}

func fingerprint(authority *x509.Certificate) string {
	return digest(authority.RawSubjectPublicKeyInfo)
}

// issue makes a proof with a fresh private key.
func issue(secret []byte, role Role, name string, expires time.Time) (*proof, error) {
	signer := ed25519.NewKeyFromSeed(derive(secret, "authority"))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "actorgrid"},
		NotBefore: always, NotAfter: never,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	authority, err := sign(template, template, signer, signer)
	if err != nil {
		return nil, fmt.Errorf("make the grid's certificate: %w", err)
	}

	p := &proof{authority: authority}
	template = &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: always, NotAfter: expires,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role == Node {
		p.secret, p.token = secret, hex.EncodeToString(derive(secret, "http"))
		template.DNSNames = []string{nodeHost}
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	private := ed25519.NewKeyFromSeed(newSecret())
	leaf, err := sign(template, authority, private, signer)
	if err != nil {
		return nil, fmt.Errorf("make a %s certificate: %w", role, err)
	}
	p.certificate = tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: private, Leaf: leaf}
	return p, nil
}

func sign(template, parent *x509.Certificate, holder, signer ed25519.PrivateKey) (*x509.Certificate, error) {
	encoded, err := x509.CreateCertificate(rand.Reader, template, parent, holder.Public(), signer)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(encoded)
}

func newSecret() []byte {
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // never fails
	return secret
}
