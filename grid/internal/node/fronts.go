package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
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

// checkFronts also resolves the addresses, so that those which it has judged are the ones that are bound.
func (c *Config) checkFronts() error {
	switch {
	case c.HTTPToken != "" && len(c.HTTPToken) < minToken:
		return fmt.Errorf("--http-token has %d bytes and needs at least %d", len(c.HTTPToken), minToken)
	case strings.TrimSpace(c.HTTPToken) != c.HTTPToken || !printable(c.HTTPToken):
		return errors.New("--http-token starts or ends with a space, or has a character that cannot be printed, so no request could carry it")
	case (c.HTTPCert == "") != (c.HTTPKey == ""):
		return errors.New("--http-cert and --http-key need each other")
	}
	local, err := resolveFront("--http", &c.HTTP)
	if err != nil {
		return err
	}
	if !local && c.HTTPCert == "" && !c.HTTPInsecure {
		return errors.New("--http: beyond loopback the token would travel in the clear: give --http-cert and --http-key, " +
			"or --http-insecure if something else encrypts the traffic")
	}
	if local, err = resolveFront("--s4", &c.S4); err == nil && !local && !c.S4Insecure {
		return errors.New("--s4: the S4 protocol has no authentication, so an address beyond loopback needs --s4-insecure too")
	}
	return err
}

// resolveFront reports whether only this host can reach an address. An empty one is no port.
func resolveFront(flag string, address *string) (local bool, err error) {
	if *address == "" {
		return true, nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", *address)
	if err != nil {
		return false, fmt.Errorf("%s is %q and must be HOST:PORT: %w", flag, *address, err)
	}
	*address = resolved.String()
	return resolved.IP.IsLoopback(), nil
}

// bindFronts comes first, so that a node with a wrong flag has done nothing.
func (n *Node) bindFronts(c *Config) (err error) {
	f := &n.fronts
	if c.HTTPCert != "" {
		certificate, err := tls.LoadX509KeyPair(c.HTTPCert, c.HTTPKey)
		if err != nil {
			return fmt.Errorf("--http-cert and --http-key: %w", err)
		}
		f.httpTLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}
	}
	if f.httpSocket, err = n.bind(&c.HTTP); err != nil {
		return fmt.Errorf("--http: %w", err)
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
		var rotating *keys.Identity
		if c.HTTPToken == "" {
			c.HTTPToken, rotating = identity.Token(), identity
		}
		f.web = web.Serve(f.httpSocket, web.Config{
			Token: c.HTTPToken, Keys: rotating, TLS: f.httpTLS, Clients: f.clients, Scratch: scratch, Log: c.Logger,
			Limits: &messages.Limits{Payload: c.MaxPayload, CommonData: c.MaxCommonData}, Memory: c.MaxMemory, Vet: n.sessions.Vet,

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
