//go:build unix

package s4

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Read counts as waiting only until bytes are there, and not while it has them in hand.
func (s *session) Read(p []byte) (int, error) {
	if s.socket != nil {
		s.waitingSince.Store(time.Now().UnixNano())
		_ = s.socket.Read(readable) // the read below fails alike
		s.waitingSince.Store(0)
	}
	return s.conn.Read(p)
}

// hasUnread is true from the arrival of bytes, however long the reader takes to wake.
func (s *session) hasUnread() (has bool) {
	if s.socket != nil {
		_ = s.socket.Control(func(fd uintptr) { has = readable(fd) }) // a closed one has none
	}
	return has
}

func readable(fd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready != 0
		}
	}
}
