package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/messages"
)

// Protocol is what a connection carries, agreed by ALPN.
type Protocol string

// Blobs have connections of their own so that they never delay a task.
const (
	Actors Protocol = "actorgrid/actors"
	Blobs  Protocol = "actorgrid/blobs"
	Gossip Protocol = "actorgrid/gossip"
	Raft   Protocol = "actorgrid/raft"
	Leader Protocol = "actorgrid/leader" // requests to the journal's leader
	Admin  Protocol = "actorgrid/admin"
)

const (
	connectTimeout = 5 * time.Second
	// writePiece is encrypted and sent while it is still in the processor's cache.
	writePiece = 128 << 10
)

// ErrRefused marks a peer that was reached and does not belong with us. Trying again will not help.
var ErrRefused = errors.New("refused")

// Peer is the other end of a connection.
type Peer struct {
	Role keys.Role
	Key  keys.Credential
	Node string // its ID, if it is a node
	Grid string // empty while it knows none
}

// Conn is an established stream. One goroutine may read while one writes.
type Conn struct {
	net.Conn
	Peer Peer
	// Handshake is how long that took, which on a long link is a round trip or two.
	Handshake time.Duration

	socket  *socket
	blocked func() bool // set only in a grid that a test can partition

	mu   sync.Mutex
	ties []func() bool
}

// Plain adopts a Unix socket between a node and its worker, which needs no TLS.
func Plain(conn net.Conn) (*Conn, error) {
	s, err := newSocket(conn)
	s.established = true
	return &Conn{Conn: s, socket: s}, err
}

func (c *Conn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, writePiece) {
		if _, err := c.send(piece, true); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// send takes all of p. If it may not wait, some may be left for a later send.
func (c *Conn) send(p []byte, wait bool) (done bool, err error) {
	if c.blocked != nil && c.blocked() {
		return false, errors.Join(errors.New("partitioned away"), c.Close())
	}
	if c.Conn == c.socket && c.socket.sent == len(c.socket.sending) && len(p) > 0 { // plain and idle: no need to hold it
		p = p[c.socket.writeWithoutWaiting(p):]
	}
	if _, err := c.Conn.Write(p); err != nil {
		return false, err
	}
	return c.socket.flush(wait)
}

// Close skips TLS's closing alert, which could block. Frames carry their own lengths.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, untie := range c.ties {
		untie()
	}
	c.ties = nil
	return c.socket.Close()
}

// CloseWith closes the connection when ctx ends.
func (c *Conn) CloseWith(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ties = append(c.ties, context.AfterFunc(ctx, func() { _ = c.Close() }))
}

// Endpoint is one party's side of its connections.
type Endpoint struct {
	Identity *keys.Identity
	Node     string // its ID; empty for a client
	// Blocked, if set, names addresses to treat as unreachable. Tests partition a grid with it.
	Blocked func(address string) bool
	Gate    Gate // nil for a client

	grid, met atomic.Pointer[string]
}

// Grid is the ID of the grid that the party belongs to. Grids that share keys
// still have IDs of their own. While it is empty, a peer of any is accepted.
func (e *Endpoint) Grid() string { return valueOf(&e.grid) }

// Met is the grid of the last node that had one and that this party has exchanged Hellos with, or empty.
func (e *Endpoint) Met() string { return valueOf(&e.met) }

func valueOf(p *atomic.Pointer[string]) string {
	if s := p.Load(); s != nil {
		return *s
	}
	return ""
}

// SetGrid refuses the peers of other grids from now on.
func (e *Endpoint) SetGrid(grid string) { e.grid.Store(&grid) }

// Reaches reports whether address is not blocked.
func (e *Endpoint) Reaches(address string) bool { return e.Blocked == nil || !e.Blocked(address) }

// Dial connects to the node at address.
func (e *Endpoint) Dial(ctx context.Context, address string, protocol Protocol) (*Conn, error) {
	if !e.Reaches(address) {
		return nil, unanswered{fmt.Errorf("node %s is partitioned away", address)}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrUnreachable, address, err)
	}
	conn, _, err := e.handshake(ctx, raw, tls.Client, e.Identity.TLS(string(protocol)))
	var foreign *tls.CertificateVerificationError
	switch {
	case errors.As(err, &foreign):
		return nil, keys.Refusef(keys.ErrRefused, "%w: the node at %s has another grid's key, or a rotation has left one of us behind (ours is %s)",
			ErrRefused, address, e.Identity.Fingerprint())
	case errors.Is(err, ErrRefused):
		return nil, fmt.Errorf("node at %s: %w", address, err)
	case err != nil:
		return nil, unanswered{fmt.Errorf("no actorgrid node answers at %s: %w", address, err)}
	case e.Blocked != nil:
		conn.blocked = func() bool { return e.Blocked(address) }
	}
	return conn, nil
}

// handshake runs TLS and the exchange of Hellos. It closes raw if it fails.
func (e *Endpoint) handshake(
	ctx context.Context, raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config,
) (*Conn, Protocol, error) {
	began := time.Now()
	keepOpen := context.AfterFunc(ctx, func() { _ = raw.Close() })
	s, err := newSocket(raw)
	secure := side(s, config)
	var hello *messages.Hello
	if err == nil {
		hello, err = e.greet(ctx, secure)
	}
	if !keepOpen() {
		err = fmt.Errorf("handshake: %w", context.Cause(ctx))
	}
	if err != nil {
		_ = raw.Close()
		return nil, "", err
	}

	s.established = true
	state := secure.ConnectionState()
	key := keys.CredentialOf(state)
	conn := &Conn{Conn: secure, socket: s, Peer: Peer{Role: key.Role, Key: key}, Handshake: time.Since(began)}
	if e.Gate != nil {
		e.Gate.Watch(conn)
	}
	if conn.Peer.Role == keys.Node {
		conn.Peer.Node, conn.Peer.Grid = hello.Node, hello.Grid
	}
	if conn.Peer.Grid != "" {
		e.met.Store(new(conn.Peer.Grid))
	}
	return conn, Protocol(state.NegotiatedProtocol), nil
}

func (e *Endpoint) greet(ctx context.Context, secure *tls.Conn) (*messages.Hello, error) {
	refusal, err := e.judge(ctx, secure)
	if err != nil {
		return nil, err
	}
	ours := &messages.Hello{Protocol: messages.Protocol, Grid: e.Grid(), Node: e.Node}
	if refusal != nil {
		ours.Refusal = refusal.Error()
	}
	if err := messages.Write(secure, ours); err != nil {
		return nil, err
	}
	theirs, err := messages.Expect[*messages.Hello](secure)
	switch {
	case err != nil:
		return nil, err
	case refusal != nil:
		return nil, refusal
	case theirs.Refusal != "":
		return nil, keys.Refusef(keys.ErrWithdrawn, "%w: %s", ErrRefused, theirs.Refusal)
	case theirs.Protocol != ours.Protocol:
		return nil, fmt.Errorf("%w: the peer speaks protocol %d and we speak %d", ErrRefused, theirs.Protocol, ours.Protocol)
	case theirs.Grid != ours.Grid && theirs.Grid != "" && ours.Grid != "":
		return nil, fmt.Errorf("%w: the peer is of grid %q and we are of grid %q, which have the same keys but were founded apart",
			ErrRefused, theirs.Grid, ours.Grid)
	}
	return theirs, nil
}
