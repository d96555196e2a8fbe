package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/keys"
)

// Port is a node's one port: TCP for every stream, UDP for gossip's packets.
type Port struct {
	Packets *net.UDPConn
	streams *net.TCPListener
}

// Listen binds address. Port 0 picks one that is free for both TCP and UDP.
func Listen(address string) (*Port, error) {
	attempts := 1
	if strings.HasSuffix(address, ":0") {
		attempts = 20
	}
	for {
		port, err := listen(address)
		if attempts--; err == nil || attempts == 0 {
			return port, err
		}
	}
}

func listen(address string) (*Port, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	p := &Port{}
	if p.streams, err = net.ListenTCP("tcp", resolved); err != nil {
		return nil, err
	}
	if p.Packets, err = net.ListenUDP("udp", &net.UDPAddr{IP: resolved.IP, Zone: resolved.Zone, Port: p.Address().Port}); err != nil {
		return nil, errors.Join(err, p.streams.Close())
	}
	return p, nil
}

// Address is what the port is bound to.
func (p *Port) Address() *net.TCPAddr { return p.streams.Addr().(*net.TCPAddr) }

// Close frees the port.
func (p *Port) Close() {
	_ = p.streams.Close()
	_ = p.Packets.Close()
}

// Serve hands each authenticated connection to its protocol's handler, which
// then owns it. It returns once the port is closed and the handlers are done.
func (p *Port) Serve(ctx context.Context, e *Endpoint, handlers map[Protocol]func(*Conn), log hclog.Logger) {
	var protocols []string
	for protocol := range handlers {
		protocols = append(protocols, string(protocol))
	}
	config := e.Identity.TLS(protocols...)

	strangers := NewLobby(MaxStrangers, StrangerTime)
	var running sync.WaitGroup
	defer running.Wait()
	for {
		raw, err := p.streams.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of file descriptors, which passes
			log.Warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		strangers.Enter(raw)
		running.Go(func() {
			conn, protocol, err := e.handshake(ctx, raw, tls.Server, config)
			if strangers.Leave(raw); err == nil {
				err = dispatch(conn, protocol, handlers[protocol])
			}
			if err != nil {
				log.Debug("refused a connection", "from", raw.RemoteAddr(), "error", err)
			}
		})
	}
}

func dispatch(conn *Conn, protocol Protocol, handle func(*Conn)) error {
	if handle == nil || (conn.Peer.Role == keys.Client && protocol != Actors && protocol != Blobs) {
		return errors.Join(fmt.Errorf("a %s may not speak %q", conn.Peer.Role, protocol), conn.Close())
	}
	handle(conn)
	return nil
}
