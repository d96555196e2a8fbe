package blobs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/messages"
)

// A blob's file has its content, and then a CRC-32C of each chunk. That
// notices a disk's faults at every read, for a tenth of the cost of the chunk's hash.
const checksumSize = 4

// writeSize keeps Linux from caching the file in large runs of pages, which a hypervisor is the most likely to have taken back.
const writeSize = 16 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(content []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Checksum(content, castagnoli))
}

// file is a blob's, open.
type file struct {
	*os.File
	manifest *messages.Manifest
}

func (f file) checksumOffset(chunk int64) int64 { return f.manifest.Size + chunk*checksumSize }

func (f file) writeChunk(chunk int64, content []byte) error {
	for at := 0; at < len(content); at += writeSize {
		if _, err := f.WriteAt(content[at:min(at+writeSize, len(content))], chunk*chunkSize+int64(at)); err != nil {
			return err
		}
	}
	_, err := f.WriteAt(checksum(content), f.checksumOffset(chunk))
	return err
}

// readChunk fills content, which must have the chunk's size.
func (f file) readChunk(chunk int64, content []byte) error {
	if _, err := f.ReadAt(content, chunk*chunkSize); err != nil {
		return err
	}
	return f.verify(chunk, content)
}

func (f file) verify(chunk int64, content []byte) error {
	stored := make([]byte, checksumSize)
	// First, since to touch the mapping of a file that has been cut short is fatal.
	if _, err := f.ReadAt(stored, f.checksumOffset(chunk)); err != nil {
		return err
	}
	if !bytes.Equal(stored, checksum(content)) {
		return fmt.Errorf("%s has other bytes than were written", f.Name())
	}
	return nil
}

// Read returns a private copy of a complete blob of the store in dir. If it fails, the store should Spoil the blob.
func Read(dir string, manifest *messages.Manifest) ([]byte, error) {
	opened, err := os.Open(filepath.Join(dir, ID(manifest)))
	if err != nil {
		return nil, err
	}
	f := file{opened, manifest}
	content, err := f.content()
	if err == nil {
		err = eachChunk(manifest, content, f.verify)
	}
	return content, errors.Join(err, f.Close())
}

func (f file) copyContent() ([]byte, error) {
	content := make([]byte, f.manifest.Size)
	_, err := f.ReadAt(content, 0)
	return content, err
}

// eachChunk visits the chunks on all processors.
func eachChunk(manifest *messages.Manifest, content []byte, visit func(chunk int64, content []byte) error) error {
	var visits errgroup.Group
	count := chunkCount(manifest)
	shares := min(int64(runtime.GOMAXPROCS(0)), count)
	for share := range shares {
		visits.Go(func() (err error) {
			for chunk := share * count / shares; chunk < (share+1)*count/shares && err == nil; chunk++ {
				start, end := chunkBounds(manifest, chunk)
				err = visit(chunk, content[start:end])
			}
			return err
		})
	}
	return visits.Wait()
}
