//go:build linux && (amd64 || arm64)

package blobs

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// mapSize is where sharing pages starts to pay for a mapping of its own.
const mapSize = 4 << 20

// content returns a private copy.
//
// A large one shares its pages with the file until they are written. An
// ordinary mapping would have to be undone at some point, and a slice of it
// that users' code had kept would then fault. So the file is mapped over memory
// of the Go heap, which the collector keeps for as long as anything points into it.
func (f file) content() ([]byte, error) {
	size := f.manifest.Size
	if size < mapSize {
		return f.copyContent()
	}
	// Whole pages inside one allocation, so that no other object shares them.
	page := uintptr(os.Getpagesize())
	length := (uintptr(size) + page - 1) &^ (page - 1)
	memory := make([]byte, length+page)
	offset := -uintptr(unsafe.Pointer(&memory[0])) & (page - 1)
	mapOver := func(base *byte, fd, flags int) error {
		_, _, errno := syscall.Syscall6(syscall.SYS_MMAP, uintptr(unsafe.Pointer(base))+offset, length,
			syscall.PROT_READ|syscall.PROT_WRITE, uintptr(flags|syscall.MAP_FIXED|syscall.MAP_PRIVATE), uintptr(fd), 0)
		if errno != 0 {
			return errno
		}
		return nil
	}
	// A finalizer, unlike a cleanup, runs before the memory is used again.
	runtime.SetFinalizer(&memory[0], func(base *byte) {
		if err := mapOver(base, -1, syscall.MAP_ANON); err != nil {
			panic(fmt.Errorf("cannot give a blob's memory back to the heap: %w", err))
		}
	})
	if err := mapOver(&memory[0], int(f.Fd()), 0); err != nil {
		return nil, fmt.Errorf("map %s: %w", f.Name(), err)
	}
	return memory[offset:][:size:size], nil
}
