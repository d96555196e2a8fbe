package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/grid/internal/clients"
	"github.com/actorgrid/actorgrid/grid/internal/s4"
	"github.com/actorgrid/actorgrid/grid/internal/web"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	minToken = 16
	// partingTime is how long a node that stops gives its HTTP and S4 clients.
	partingTime = 5 * time.Second
)

// fronts are the node's ports for programs that do not use package client. Either may be absent.
type fronts struct {
	httpSocket, s4Socket net.Listener
	httpTLS              *tls.Config
	clients              *clients.Pool
	web                  *web.Server
	adapter              *s4.Adapter
}

// bindFronts comes first, so that a node with a wrong flag has done nothing.
func (n *Node) bindFronts(c *Config) (err error) {
	f := &n.fronts
	if c.HTTPToken != "" && len(c.HTTPToken) < minToken {
		return fmt.Errorf("--http-token has %d bytes and needs at least %d", len(c.HTTPToken), minToken)
	}
	if c.HTTPCert != "" || c.HTTPKey != "" {
		certificate, err := tls.LoadX509KeyPair(c.HTTPCert, c.HTTPKey)
		if err != nil {
			return fmt.Errorf("--http-cert and --http-key: %w", err)
		}
		f.httpTLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}
	}
	if f.httpSocket, err = n.bind(&c.HTTP); err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	if f.httpSocket != nil && f.httpTLS == nil && !onLoopback(f.httpSocket) {
		c.Logger.Warn("--http is beyond loopback without --http-cert, so its token crosses the network in the clear")
	}
	if c.S4 != "" && !c.S4Insecure {
		address, err := net.ResolveTCPAddr("tcp", c.S4)
		if err == nil && !address.IP.IsLoopback() {
			err = errors.New("the S4 protocol has no authentication, so an address beyond loopback needs --s4-insecure too")
		}
		if err != nil {
			return fmt.Errorf("--s4: %w", err)
		}
		c.S4 = address.String()
	}
	if f.s4Socket, err = n.bind(&c.S4); err != nil {
		return fmt.Errorf("--s4: %w", err)
	}
	return nil
}

// bind replaces an address with the one that it has bound. It does nothing with an empty one.
func (n *Node) bind(address *string) (net.Listener, error) {
	if *address == "" {
		return nil, nil
	}
	socket, err := net.Listen("tcp", *address)
	if err == nil {
		n.onStop(func() { _ = socket.Close() })
		*address = socket.Addr().String()
	}
	return socket, err
}

func onLoopback(socket net.Listener) bool { return socket.Addr().(*net.TCPAddr).IP.IsLoopback() }

func (n *Node) serveFronts(ctx context.Context, address, scratch string, identity *keys.Identity) (err error) {
	f, c := &n.fronts, &n.Config
	if f.httpSocket == nil && f.s4Socket == nil {
		return nil
	}
	if f.clients, err = clients.Dial(ctx, address, c.ownKey()); err != nil {
		return fmt.Errorf("the node cannot reach itself: %w", err)
	}
	if f.s4Socket != nil {
		f.adapter = s4.Serve(f.s4Socket, f.clients, c.Logger)
		n.monitor.CountS4(f.adapter)
	}
	if f.httpSocket != nil {
		n.monitor.Use(f.clients.Shared)
		var accepts func(string) bool
		if c.HTTPToken == "" {
			c.HTTPToken, accepts = identity.Token(), identity.AcceptsToken
		}
		f.web = web.Serve(f.httpSocket, web.Config{
			Token: c.HTTPToken, Accepts: accepts, TLS: f.httpTLS, Clients: f.clients, Scratch: scratch, Log: c.Logger,
			Limits: &messages.Limits{Payload: c.MaxPayload, CommonData: c.MaxCommonData},

			Monitor:  n.monitor,
			Draining: n.Draining,
		})
	}
	return nil
}

// close gives their clients some time to finish.
func (f *fronts) close(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if f.adapter != nil {
		f.adapter.Close(ctx)
	}
	if f.web != nil {
		f.web.Close(ctx)
	}
	if f.clients != nil && f.clients.Shared != nil {
		_ = f.clients.Close() // each request has had its own answer
	}
}
