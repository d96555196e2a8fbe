package transport

import (
	"io"
	"os"
	"syscall"
	"unsafe"
)

// The sockets never block, so these calls bypass the Go scheduler. Entering it
// wakes its monitor thread in a process that was idle, at every hop of a call.

// writeWithoutWaiting returns how much of p the kernel took at once. It leaves
// errors for the waiting write that follows a short one.
func (s *socket) writeWithoutWaiting(p []byte) (written int) {
	_ = s.raw.Write(func(fd uintptr) bool {
		if n, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p))); errno == 0 {
			written = int(n)
		}
		return true
	})
	return written
}

func (s *socket) read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	var n uintptr
	var errno syscall.Errno
	err := s.raw.Read(func(fd uintptr) (done bool) {
		n, _, errno = syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		return errno != syscall.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}
