package web

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"testing"
)

func TestASpoolKeepsItsOrderThroughMemoryAndFileAndLeavesNothing(t *testing.T) {
	want := make([]byte, spoolMemory+1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want[spoolMemory-1<<10:])
	dir := t.TempDir()
	body, sender := io.Pipe()
	s := newSpool(body, dir)
	_, _ = sender.Write(want[:len(want)-1000]) // it returns although nothing is read yet
	got := make([]byte, len(want))
	_, _ = io.ReadFull(s, got[:1<<20])
	_, _ = sender.Write(want[len(want)-1000:])
	if _, err := io.ReadFull(s, got[1<<20:]); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("it gave other bytes, or %v", err)
	}
	s.close()
	_ = sender.Close()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Fatalf("it has left %v", left)
	}
}
