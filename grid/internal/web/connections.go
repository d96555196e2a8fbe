package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/transport"
)

const (
	idleTime    = time.Minute
	maxIdle     = 4096
	maxRequests = 4096
)

var errTooManyRequests = fmt.Errorf("%w: the port is serving %d requests, which is the fixed limit", client.ErrLimit, maxRequests)

// connections bounds those that have yet to show the token, the idle ones and the busy ones apart, so that none can crowd out another kind.
type connections struct {
	strangers, idle *transport.Lobby
	requests        atomic.Int64
}

func newConnections() *connections {
	return &connections{strangers: transport.NewLobby(transport.MaxStrangers, transport.StrangerTime), idle: transport.NewLobby(maxIdle, idleTime)}
}

// beneath is the connection to close, since closing TLS may block.
func beneath(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, beneath(conn))
}

func (c *connections) follow(conn net.Conn, state http.ConnState) {
	switch conn = beneath(conn); state {
	case http.StateNew:
		c.strangers.Enter(conn)
	case http.StateIdle:
		c.idle.Enter(conn)
	case http.StateActive:
		c.idle.Leave(conn)
	default:
		c.strangers.Leave(conn)
		c.idle.Leave(conn)
	}
}

// admit serves a request that has shown its right.
func (c *connections) admit(w http.ResponseWriter, r *http.Request, next http.Handler) {
	defer c.requests.Add(-1)
	if c.requests.Add(1) > maxRequests {
		turnAway(w, http.StatusServiceUnavailable, errTooManyRequests)
		return
	}
	c.strangers.Leave(r.Context().Value(connKey{}).(net.Conn))
	next.ServeHTTP(w, r)
}

// turnAway ends the connection too, and does not wait for the body.
func turnAway(w http.ResponseWriter, status int, cause error) {
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	writeJSON(w, status, failureOf(cause))
}
