//go:build !unix

package s4

import "time"

func (s *session) Read(p []byte) (int, error) {
	s.waitingSince.Store(time.Now().UnixNano())
	defer s.waitingSince.Store(0)
	return s.conn.Read(p)
}

// hasUnread cannot tell here, so a reader must wake within the quiet time.
func (s *session) hasUnread() bool { return false }
