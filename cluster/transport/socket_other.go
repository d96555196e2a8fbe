//go:build !unix

package transport

import "syscall"

// writeWithoutWaiting takes nothing here, so every write goes to the link's own goroutine.
func writeWithoutWaiting(syscall.RawConn, []byte) int { return 0 }
