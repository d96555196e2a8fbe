// Package blobs moves large values: from a client to one node, and from node
// to node while they are still arriving.
//
// A blob is named by the hashes of its chunks, and each chunk is verified
// when it enters the grid and whenever it is read from a disk. A node always has a prefix of the chunks, so one number
// says where a broken transfer resumes. The package does not know what a blob is for.
package blobs

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"lukechampine.com/blake3"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	chunkSize = 256 << 10
	hashSize  = 32
	// inlineLimit is the largest value that travels inside a message, ahead of tasks.
	inlineLimit = 64 << 10
)

// Describe returns how content travels: inline if it is small, else as a blob to Upload.
func Describe(content []byte) *messages.Data {
	if len(content) <= inlineLimit {
		return &messages.Data{Inline: content}
	}
	manifest := &messages.Manifest{Size: int64(len(content))}
	manifest.Hashes = make([]byte, chunkCount(manifest)*hashSize)
	_ = eachChunk(manifest, content, func(chunk int64, content []byte) error {
		hash := blake3.Sum256(content)
		copy(manifest.Hashes[chunk*hashSize:], hash[:])
		return nil
	})
	return &messages.Data{Blob: manifest}
}

// Validate checks data that a client has described.
func Validate(data *messages.Data) error {
	manifest := data.GetBlob()
	switch {
	case data == nil || len(data.Inline) > inlineLimit:
		return fmt.Errorf("%w: data is missing or too large to be inline", messages.ErrMalformed)
	case manifest != nil && (manifest.Size <= 0 || int64(len(manifest.Hashes)) != chunkCount(manifest)*hashSize):
		return fmt.Errorf("%w: a blob of %d bytes has %d bytes of hashes", messages.ErrMalformed, manifest.Size, len(manifest.Hashes))
	}
	return nil
}

// ID names the blob, and its file in a store's folder.
func ID(manifest *messages.Manifest) string {
	hash := blake3.Sum256(append(binary.BigEndian.AppendUint64(nil, uint64(manifest.Size)), manifest.Hashes...))
	return hex.EncodeToString(hash[:])
}

func chunkCount(manifest *messages.Manifest) int64 { return (manifest.Size-1)/chunkSize + 1 }

func chunkBounds(manifest *messages.Manifest, chunk int64) (start, end int64) {
	return chunk * chunkSize, min((chunk+1)*chunkSize, manifest.Size)
}
