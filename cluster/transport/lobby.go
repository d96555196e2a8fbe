package transport

import (
	"net"
	"slices"
	"sync"
	"time"
)

// What a port allows to peers that it does not know yet.
const (
	MaxStrangers = 1024
	StrangerTime = 10 * time.Second
)

// Lobby bounds the connections that a port has no reason to keep. When it is full it closes the
// oldest of the host that has most. To turn newcomers away instead would let idle ones lock everyone out.
type Lobby struct {
	room     int
	patience time.Duration

	mu     sync.Mutex
	guests map[net.Conn]guest
	hosts  map[string][]net.Conn // oldest first
}

type guest struct {
	host   string
	expiry *time.Timer
}

// NewLobby has room for that many connections, and closes each that stays for longer than patience.
func NewLobby(room int, patience time.Duration) *Lobby {
	return &Lobby{room: room, patience: patience, guests: map[net.Conn]guest{}, hosts: map[string][]net.Conn{}}
}

// Enter takes a connection that is not in the lobby, and whose Close does not block.
func (l *Lobby) Enter(conn net.Conn) {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.guests) >= l.room {
		most := l.hosts[host]
		for _, conns := range l.hosts {
			if len(conns) > len(most) {
				most = conns
			}
		}
		oldest := most[0]
		l.remove(oldest)
		_ = oldest.Close()
	}
	l.hosts[host] = append(l.hosts[host], conn)
	l.guests[conn] = guest{host, time.AfterFunc(l.patience, func() {
		if l.Leave(conn) {
			_ = conn.Close()
		}
	})}
}

// Leave gives a connection back to its port, and reports whether it was in the lobby.
func (l *Lobby) Leave(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.remove(conn)
}

func (l *Lobby) remove(conn net.Conn) bool {
	g, present := l.guests[conn]
	if !present {
		return false
	}
	g.expiry.Stop()
	delete(l.guests, conn)
	conns := l.hosts[g.host]
	at := slices.Index(conns, conn)
	if l.hosts[g.host] = slices.Delete(conns, at, at+1); len(conns) == 1 {
		delete(l.hosts, g.host)
	}
	return true
}
