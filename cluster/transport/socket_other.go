//go:build !linux

package transport

// writeWithoutWaiting takes nothing here, so every write goes to a goroutine of the link.
func (s *socket) writeWithoutWaiting([]byte) int { return 0 }

func (s *socket) read(p []byte) (int, error) { return s.Conn.Read(p) }
