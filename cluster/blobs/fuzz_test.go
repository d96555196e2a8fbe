package blobs

import (
	"testing"

	"github.com/actorgrid/actorgrid/messages"
)

// A manifest that has passed Validate is used without checks.
func FuzzManifest(f *testing.F) {
	f.Add(int64(chunkSize+1), make([]byte, 2*hashSize))
	f.Add(int64(1<<63-1), []byte{})
	f.Fuzz(func(t *testing.T, size int64, hashes []byte) {
		manifest := &messages.Manifest{Size: size, Hashes: hashes}
		if Validate(&messages.Data{Blob: manifest}) != nil {
			return
		}
		start, end := chunkBounds(manifest, int64(len(hashes)/hashSize-1))
		if start < 0 || start >= end || end != size || end-start > chunkSize {
			t.Errorf("the last chunk of %d bytes is from %d to %d", size, start, end)
		}
	})
}
