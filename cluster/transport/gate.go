package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/actorgrid/actorgrid/cluster/keys"
)

// ErrUnreachable matches the error of a dial that no node has answered.
var ErrUnreachable = errors.New("cannot reach")

// Gate decides about keys that TLS has accepted, and ends their connections once it no longer does.
type Gate interface {
	// Admit says why a key is refused. Its holder is told.
	Admit(context.Context, keys.Credential) error
	// Watch is given each connection that was admitted.
	Watch(*Conn)
}

// judge completes TLS, and returns why the peer's key is refused if it is.
func (e *Endpoint) judge(ctx context.Context, secure *tls.Conn) (refusal, err error) {
	if err := secure.Handshake(); err != nil {
		return nil, err
	}
	key := keys.CredentialOf(secure.ConnectionState())
	if refusal = key.Check(time.Now()); refusal == nil && e.Gate != nil {
		refusal = e.Gate.Admit(ctx, key)
	}
	if refusal != nil && !errors.Is(refusal, keys.ErrWithdrawn) {
		return nil, refusal
	}
	return refusal, nil
}

// OnClose has Close call f, which must not use the connection.
func (c *Conn) OnClose(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ties = append(c.ties, func() bool { f(); return true })
}

// unanswered is the error of a dial that has reached something other than a node.
type unanswered struct{ error }

func (u unanswered) Unwrap() []error { return []error{u.error, ErrUnreachable} }
