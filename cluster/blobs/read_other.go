//go:build !linux || !(amd64 || arm64)

package blobs

import (
	"os"
	"path/filepath"

	"github.com/actorgrid/actorgrid/messages"
)

// Read returns a private copy of a complete blob of the store in dir.
func Read(dir string, manifest *messages.Manifest) ([]byte, error) {
	return os.ReadFile(filepath.Join(dir, ID(manifest)))
}
