package transport

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// MaxStrangerBytes bounds what a peer can make a node read before it is known.
const MaxStrangerBytes = 64 << 10

var errTooMuchBeforeAuthentication = errors.New("the peer sent over 64 KiB before it authenticated")

// socket lies beneath TLS. Once established it holds what is written until a
// flush. That makes one system call of many TLS records, and allows a write
// that never blocks, which TLS alone does not.
type socket struct {
	net.Conn
	raw         syscall.RawConn
	established bool
	allowance   int
	// waits counts the beginnings and ends of writes that wait for the peer, so it is odd during one.
	waits atomic.Uint64
	heard atomic.Bool // bytes have come since the link last looked

	mu   sync.Mutex // TLS also writes from its reader, to send alerts
	held []byte

	sending []byte // belongs to the one goroutine that flushes
	sent    int
}

func newSocket(conn net.Conn) (*socket, error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	return &socket{Conn: conn, raw: raw, allowance: MaxStrangerBytes}, err
}

func (s *socket) Read(p []byte) (int, error) {
	if !s.established {
		if s.allowance == 0 {
			return 0, errTooMuchBeforeAuthentication
		}
		n, err := s.Conn.Read(p[:min(len(p), s.allowance)])
		s.allowance -= n
		return n, err
	}
	n, err := s.read(p)
	s.heard.Store(true)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if !s.established {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	s.held = append(s.held, p...)
	s.mu.Unlock()
	return len(p), nil
}

// flush sends what is held. Unless it may wait, it stops when the kernel's buffer is full.
func (s *socket) flush(wait bool) (done bool, err error) {
	for {
		if s.sent == len(s.sending) {
			s.mu.Lock()
			s.sending, s.held, s.sent = s.held, s.sending[:0], 0
			s.mu.Unlock()
			if len(s.sending) == 0 {
				return true, nil
			}
		}
		if s.sent += s.writeWithoutWaiting(s.sending[s.sent:]); s.sent == len(s.sending) {
			continue
		}
		if !wait {
			return false, nil
		}
		s.waits.Add(1)
		n, err := s.Conn.Write(s.sending[s.sent:])
		s.waits.Add(1)
		if s.sent += n; err != nil {
			return false, err
		}
	}
}
