// Package s4 speaks the client protocol of S4, generic-json 1.0, so that its
// drivers can feed and query the grid. It is a layer over package client.
package s4

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/clients"
)

const (
	readBuffer  = 64 << 10
	catalogLife = time.Second
)

// Adapter serves one port.
type Adapter struct {
	// Events counts what clients have sent, and Rejected those of them that went to the dead letters.
	Events, Rejected atomic.Int64

	listener  net.Listener
	strangers *transport.Lobby
	clients   *clients.Pool
	log       hclog.Logger
	warnings  rate.Sometimes
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	catalog   atomic.Pointer[datedCatalog]

	mu         sync.Mutex
	conns      map[net.Conn]bool // nil once it is closing
	sessions   []*session        // oldest first
	addressees []*session
	feeds      map[string]*feed // by stream
}

type datedCatalog struct {
	client.Catalog
	at time.Time
}

// Serve takes over a listener.
func Serve(listener net.Listener, pool *clients.Pool, log hclog.Logger) *Adapter {
	a := &Adapter{listener: listener, clients: pool, log: log, conns: map[net.Conn]bool{}, feeds: map[string]*feed{}}
	a.strangers = transport.NewLobby(transport.MaxStrangers, transport.StrangerTime)
	a.warnings.Interval = 10 * time.Second
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.running.Go(a.accept)
	a.running.Go(a.followCatalog)
	return a
}

// Close reads what has come, and gives that until ctx ends to take effect.
func (a *Adapter) Close(ctx context.Context) {
	_ = a.listener.Close()
	a.mu.Lock()
	conns, sessions := a.conns, a.sessions
	a.conns = nil
	a.mu.Unlock()
	draining, stop := context.WithTimeout(ctx, drainTime)
	defer stop()
	began := time.Now()
	for _, s := range sessions {
		s.drain(draining, began)
	}
	for conn := range conns {
		_ = conn.SetReadDeadline(time.Now())
	}
	for _, s := range sessions {
		select {
		case <-s.finished:
		case <-ctx.Done():
		}
	}
	a.stop()
	a.running.Wait()
}

func (a *Adapter) accept() {
	for {
		conn, err := a.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as too many open files
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if !a.track(conn) {
			_ = conn.Close()
			continue
		}
		a.strangers.Enter(conn)
		a.running.Go(func() {
			defer context.AfterFunc(a.ctx, func() { _ = conn.Close() })()
			a.greet(conn)
			a.strangers.Leave(conn)
			_ = conn.Close()
			a.mu.Lock()
			defer a.mu.Unlock()
			delete(a.conns, conn)
		})
	}
}

func (a *Adapter) track(conn net.Conn) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.conns == nil {
		return false
	}
	a.conns[conn] = true
	return true
}

func (a *Adapter) warn(text string, args ...any) {
	a.warnings.Do(func() { a.log.Warn(text, args...) })
}

func (a *Adapter) greet(conn net.Conn) {
	s := newSession(a, conn)
	reader := bufio.NewReaderSize(s, readBuffer)
	// If one of these writes fails, the client has gone.
	if prefix, _ := reader.Peek(4); len(prefix) == 4 && binary.BigEndian.Uint32(prefix) > transport.MaxStrangerBytes {
		_, _ = conn.Write(framed(refusal(errHandshakeTooLong)))
		return
	}
	frame, err := readFrame(reader)
	if err != nil {
		return
	}
	if len(frame) == 0 {
		_, _ = conn.Write(framed(greeting()))
		return
	}
	if s.terms, err = parseTerms(frame); err == nil {
		err = a.seat(s)
	}
	if err != nil {
		_, _ = conn.Write(framed(refusal(err)))
		return
	}
	a.strangers.Leave(conn)
	s.serve(reader)
}

// types returns the grid's catalog, which may be a moment old unless it must be fresh.
func (a *Adapter) types(ctx context.Context, fresh bool) (client.Catalog, error) {
	if known := a.catalog.Load(); known != nil && !fresh && time.Since(known.at) < catalogLife {
		return known.Catalog, nil
	}
	catalog, err := a.clients.Shared.Catalog(ctx)
	if err == nil {
		a.catalog.Store(&datedCatalog{catalog, time.Now()})
	}
	return catalog, err
}
