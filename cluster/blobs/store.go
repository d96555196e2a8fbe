package blobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"lukechampine.com/blake3"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

var errCorrupt = errors.New("a chunk does not match its hash")

// errSpoiled marks a failure of this node's disk, which no other source would cure.
var errSpoiled = errors.New("the node cannot keep common data on its disk")

// Store keeps a node's blobs on disk for as long as something holds them.
type Store struct {
	dir      string
	endpoint *transport.Endpoint
	peers    func() []string
	ctx      context.Context
	stop     context.CancelFunc

	mu    sync.Mutex
	blobs map[string]*Blob
	added chan struct{} // closed and replaced when a blob is added
}

// NewStore keeps blobs in dir, which must exist. Peers lists the other nodes' addresses.
func NewStore(dir string, endpoint *transport.Endpoint, peers func() []string) *Store {
	s := &Store{dir: dir, endpoint: endpoint, peers: peers, blobs: map[string]*Blob{}, added: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends all transfers. The files are the caller's to remove.
func (s *Store) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.blobs {
		if b.expiry != nil {
			b.expiry.Stop()
		}
	}
}

// Blob is a blob that a node has, or is to get.
type Blob struct {
	store    *Store
	id       string
	manifest *messages.Manifest
	ctx      context.Context // ends when it is evicted
	evicted  context.CancelCauseFunc
	fetching chan struct{} // admits one fetch at a time, so that it arrives once

	holders int // with expiry, under the store's lock
	expiry  *time.Timer

	mu   sync.Mutex
	have atomic.Int64  // chunks; changes under mu
	grew chan struct{} // closed and replaced when have grows
}

// Hold keeps a blob until Release. A node accepts chunks only of blobs that it holds.
func (s *Store) Hold(manifest *messages.Manifest) *Blob {
	id := ID(manifest)
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blobs[id]
	if b == nil {
		b = &Blob{store: s, id: id, manifest: manifest, fetching: make(chan struct{}, 1), grew: make(chan struct{})}
		b.ctx, b.evicted = context.WithCancelCause(s.ctx)
		s.blobs[id] = b
		close(s.added)
		s.added = make(chan struct{})
	}
	b.holders++
	return b
}

// Release ends a Hold. The blob stays for at least linger, for a session that may be rebuilt.
func (b *Blob) Release(linger time.Duration) {
	s := b.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if linger > 0 && s.ctx.Err() == nil {
		// The timer takes over the hold, or that of the timer it replaces.
		if b.expiry != nil && b.expiry.Stop() {
			b.holders--
		}
		b.expiry = time.AfterFunc(linger, func() { b.Release(0) })
		return
	}
	b.holders--
	if b.holders == 0 {
		b.evict(nil)
	}
}

// Spoil evicts a blob that cannot be read, and tells its holders.
func (s *Store) Spoil(id string, cause error) {
	s.mu.Lock()
	b := s.blobs[id]
	s.mu.Unlock()
	if b != nil {
		_ = b.spoilIf(cause)
	}
}

func (b *Blob) spoilIf(diskFailure error) error {
	if diskFailure == nil {
		return nil
	}
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.evict(fmt.Errorf("%w: %w", errSpoiled, diskFailure))
	return context.Cause(b.ctx)
}

// Spoiled returns why the node's disk has failed the blob, if it has.
func (b *Blob) Spoiled() error {
	if cause := context.Cause(b.ctx); errors.Is(cause, errSpoiled) {
		return cause
	}
	return nil
}

// evict is called with the store's lock held.
func (b *Blob) evict(cause error) {
	if b.store.blobs[b.id] != b {
		return
	}
	delete(b.store.blobs, b.id)
	b.evicted(cause)
	// Freeing a large file takes too long for an actor, so only its name is freed here.
	b.mu.Lock()
	defer b.mu.Unlock()
	discarded := fmt.Sprintf("%s.%p.discarded", b.path(), b)
	if os.Rename(b.path(), discarded) == nil {
		go func() { _ = os.Remove(discarded) }()
	}
}

// Complete reports whether every chunk is on disk.
func (b *Blob) Complete() bool { return b.have.Load() == chunkCount(b.manifest) && b.ctx.Err() == nil }

func (b *Blob) path() string { return filepath.Join(b.store.dir, b.id) }

// find returns the blob, waiting for it to be held until ctx ends.
func (s *Store) find(ctx context.Context, id string) *Blob {
	for {
		s.mu.Lock()
		b, added := s.blobs[id], s.added
		s.mu.Unlock()
		if b != nil {
			return b
		}
		select {
		case <-added:
		case <-ctx.Done():
			return nil
		}
	}
}

// await returns once the blob has the given number of chunks.
func (b *Blob) await(ctx context.Context, chunks int64) error {
	for {
		b.mu.Lock()
		have, grew := b.have.Load(), b.grew
		b.mu.Unlock()
		if have >= chunks {
			return nil
		}
		select {
		case <-grew:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// open refuses an evicted blob, whose name may belong to a successor by now.
func (b *Blob) open() (f file, err error) {
	b.mu.Lock()
	if err = b.ctx.Err(); err == nil {
		f.File, err = os.OpenFile(b.path(), os.O_RDWR|os.O_CREATE, 0o600)
	}
	b.mu.Unlock()
	f.manifest = b.manifest
	return f, b.spoilIf(err)
}

// provenance says whether a chunk has been verified already: by another node, which TLS vouches for.
type provenance bool

const verified, unverified provenance = true, false

// put stores a chunk. Transfers may overlap: they write the same bytes.
func (b *Blob) put(f file, chunk int64, content []byte, from provenance) error {
	if from == unverified {
		if hash := blake3.Sum256(content); !bytes.Equal(hash[:], b.manifest.Hashes[chunk*hashSize:][:hashSize]) {
			return errCorrupt
		}
	}
	if err := b.spoilIf(f.writeChunk(chunk, content)); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.have.CompareAndSwap(chunk, chunk+1) {
		close(b.grew)
		b.grew = make(chan struct{})
	}
	return nil
}
