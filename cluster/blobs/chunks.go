package blobs

import "fmt"

// Export passes on each chunk of a complete blob. The chunk is the callee's to keep.
func (b *Blob) Export(each func(chunk int64, content []byte) error) error {
	f, err := b.open()
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	for chunk := int64(0); chunk < chunkCount(b.manifest) && err == nil; chunk++ {
		start, end := chunkBounds(b.manifest, chunk)
		content := make([]byte, end-start)
		if err = b.spoilIf(f.readChunk(chunk, content)); err == nil {
			err = each(chunk, content)
		}
	}
	return err
}

// Import completes a blob from chunks that were exported.
func (b *Blob) Import(read func(chunk int64) ([]byte, error)) error {
	f, err := b.open()
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	for chunk := b.have.Load(); chunk < chunkCount(b.manifest); chunk = b.have.Load() {
		content, err := read(chunk)
		if err == nil {
			err = b.put(f, chunk, content, unverified)
		}
		if err != nil {
			return fmt.Errorf("chunk %d: %w", chunk, err)
		}
	}
	return nil
}
