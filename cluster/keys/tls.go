package keys

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"
)

// hintPrefix starts an ALPN name that is never agreed. With it a dialler names its
// authority, so that a node with two secrets shows the certificate that the dialler can check.
const hintPrefix = "actorgrid/key/"

// TLS is the configuration for either end of a connection. Only nodes pass as servers.
// A dialler's is of this moment; a server's follows Reload. Neither checks expiry: see Credential.Check.
func (id *Identity) TLS(protocols ...string) *tls.Config {
	current := id.current()
	config := tlsConfig(current, []*proof{current}, slices.Concat(protocols, []string{current.hint()}))
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		proofs := id.ring.Load().proofs
		named := slices.IndexFunc(proofs, func(p *proof) bool { return slices.Contains(hello.SupportedProtos, p.hint()) })
		return tlsConfig(proofs[max(named, 0)], proofs, protocols), nil
	}
	return config
}

func (p *proof) hint() string { return hintPrefix + fingerprint(p.authority) }

func tlsConfig(shown *proof, accepted []*proof, protocols []string) *tls.Config {
	pool := x509.NewCertPool()
	for _, p := range accepted {
		pool.AddCert(p.authority)
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{shown.certificate},
		RootCAs:      pool,
		ServerName:   nodeHost,
		ClientCAs:    pool,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		NextProtos:   protocols,
		// An expired key gets through TLS so that its holder can be told why it is refused.
		Time: func() time.Time { return always },
		// Links are long-lived and carry bulk: full records from the start, no resumption.
		DynamicRecordSizingDisabled: true,
		SessionTicketsDisabled:      true,
	}
}
