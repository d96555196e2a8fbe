//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// disk is the folder of a small file system that one node has to itself.
type disk string

func mountDisk(dir string) disk {
	must(0, os.Mkdir(dir, 0o700))
	must(0, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=512m"))
	return disk(dir)
}

func (d disk) data() string { return filepath.Join(string(d), "data") }

// fill takes every free block.
func (d disk) fill() (free func()) {
	ballast := must(os.Create(filepath.Join(string(d), "ballast")))
	for size, piece := int64(0), int64(64<<20); piece >= 4096; {
		if syscall.Fallocate(int(ballast.Fd()), 0, size, piece) == nil {
			size += piece
		} else {
			piece /= 2
		}
	}
	return func() { must(0, errors.Join(ballast.Close(), os.Remove(ballast.Name()))) }
}

// damage is what becomes of the bytes that were last written to a log.
type damage func(log *os.File, from, to int64) error

func torn(log *os.File, from, _ int64) error { return log.Truncate(from) }

func zeroed(log *os.File, from, to int64) error {
	_, err := log.WriteAt(make([]byte, to-from), from)
	return err
}

func garbled(log *os.File, from, to int64) error {
	noise := make([]byte, to-from)
	_, _ = rand.Read(noise)
	_, err := log.WriteAt(noise, from)
	return err
}

// damageLog damages the journal's log from so many bytes before its end. With none it is a write that a power cut has interrupted.
func (d disk) damageLog(lost int64, how damage) {
	paths := must(filepath.Glob(filepath.Join(d.data(), "actorgrid.journal", "entries", "*.log")))
	if len(paths) == 0 { // the node has only just joined
		return
	}
	path := paths[len(paths)-1]
	end := endOfLog(must(os.ReadFile(path)))
	log := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(0, errors.Join(how(log, max(end-lost, 0), end+100), log.Close()))
}

// endOfLog walks the records of a file, which all begin with one salt. Zeros or an earlier fault's remains may follow.
func endOfLog(content []byte) (end int64) {
	const saltBytes, lengthAt, headerBytes = 8, 12, 26
	for end+headerBytes <= int64(len(content)) && bytes.HasPrefix(content[end:], content[:saltBytes]) {
		next := end + headerBytes + int64(binary.BigEndian.Uint32(content[end+lengthAt:]))
		if next > int64(len(content)) {
			break
		}
		end = next
	}
	return end
}

// corruptBlobs changes a byte in each blob that is not in the set yet.
func (d disk) corruptBlobs(done map[string]bool) {
	for _, path := range must(filepath.Glob(filepath.Join(d.data(), "actorgrid.scratch", strings.Repeat("[0-9a-f]", 64)))) {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			continue // it has been freed
		}
		var b [1]byte
		if _, err := file.ReadAt(b[:], 1000); err == nil && !done[path] {
			_, _ = file.WriteAt([]byte{^b[0]}, 1000)
			done[path] = true
		}
		_ = file.Close()
	}
}

func (d disk) wipe() {
	if err := os.RemoveAll(d.data()); err != nil {
		panic(fmt.Errorf("wipe a node: %w", err))
	}
}
