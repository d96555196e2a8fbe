package blobs

import (
	"errors"
	"fmt"
)

// Export passes on each chunk of a complete blob. The chunk is the callee's to keep.
func (b *Blob) Export(each func(chunk int64, content []byte) error) error {
	file, err := b.open()
	if err != nil {
		return err
	}
	for chunk := int64(0); chunk < chunkCount(b.manifest) && err == nil; chunk++ {
		start, end := chunkBounds(b.manifest, chunk)
		content := make([]byte, end-start)
		if _, err = file.ReadAt(content, start); err == nil {
			err = each(chunk, content)
		}
	}
	return errors.Join(err, file.Close())
}

// Import completes a blob from chunks that were exported.
func (b *Blob) Import(read func(chunk int64) ([]byte, error)) error {
	file, err := b.open()
	if err != nil {
		return err
	}
	for err == nil && !b.Complete() {
		chunk := b.have.Load()
		var content []byte
		if content, err = read(chunk); err == nil {
			err = b.put(file, chunk, content)
		}
		if err != nil {
			err = fmt.Errorf("chunk %d: %w", chunk, err)
		}
	}
	return errors.Join(err, file.Close())
}
