//go:build unix

package transport

import "syscall"

// writeWithoutWaiting returns how much of p the kernel took at once. It leaves
// errors for the waiting write that follows a short one.
func writeWithoutWaiting(raw syscall.RawConn, p []byte) (written int) {
	_ = raw.Write(func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), p)
		return true
	})
	return max(written, 0)
}
