package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// stallLimit is how long a transfer may make no progress before it is tried again.
	stallLimit = 10 * time.Second
	// holdWait covers a follower that was told of a blob just before its source was.
	holdWait   = time.Second
	retryPause = 50 * time.Millisecond
)

// ErrRejected marks an upload that the node answered with an error.
var ErrRejected = errors.New("the node rejected the data")

// Upload sends content to a node that holds its blob, leaving out the chunks
// that the node has. With askPeers it also leaves out those that any node has.
func Upload(ctx context.Context, e *transport.Endpoint, address string, manifest *messages.Manifest, content []byte, askPeers bool) error {
	conn, err := call(ctx, e, address, &messages.BlobPut{Id: ID(manifest), AskPeers: askPeers})
	if err != nil {
		return err
	}
	defer conn.Close()
	for {
		answer, err := messages.Expect[*messages.BlobHave](conn)
		switch {
		case err != nil:
			return err
		case answer.Error != nil:
			return fmt.Errorf("%w: %w", ErrRejected, answer.Error.Err())
		case answer.Unknown || answer.Chunks >= chunkCount(manifest): // unknown: freed meanwhile
			return nil
		}
		// If this fails, so does the next read, unless the node has said why.
		_, _ = conn.Write(content[max(answer.Chunks, 0)*chunkSize:])
	}
}

func call(ctx context.Context, e *transport.Endpoint, address string, request messages.Message) (*transport.Conn, error) {
	conn, err := e.Dial(ctx, address, transport.Blobs)
	if err != nil {
		return nil, err
	}
	conn.CloseWith(ctx)
	if err := messages.Write(conn, request); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Serve answers one request for a blob.
func (s *Store) Serve(conn *transport.Conn) {
	defer conn.Close()
	conn.CloseWith(s.ctx)
	_ = conn.SetReadDeadline(time.Now().Add(stallLimit))
	frame, err := messages.ReadFrame(conn, 1<<10)
	if err != nil {
		return
	}
	// The peer sees any failure from here on as a closed connection, and tries again.
	switch request := frame.Body.(type) {
	case *messages.BlobPut:
		if b := s.lookUp(conn, request.Id, 0); b != nil {
			b.servePut(conn, request.AskPeers)
		}
	case *messages.BlobGet:
		if conn.Peer.Role != keys.Node || request.From < 0 {
			return
		}
		wait := time.Duration(0)
		if request.Follow {
			wait = holdWait
		}
		if b := s.lookUp(conn, request.Id, wait); b != nil {
			_ = b.serveGet(conn, request)
		}
	}
}

// lookUp finds a blob, or tells the peer that it is unknown.
func (s *Store) lookUp(conn *transport.Conn, id string, wait time.Duration) *Blob {
	ctx, cancel := context.WithTimeout(s.ctx, wait)
	defer cancel()
	b := s.find(ctx, id)
	if b == nil {
		_ = messages.Write(conn, &messages.BlobHave{Unknown: true})
	}
	return b
}

func (b *Blob) servePut(conn *transport.Conn, askPeers bool) {
	conn.CloseWith(b.ctx)
	if askPeers {
		for _, peer := range b.store.peers() {
			_ = b.fetchFrom(b.ctx, peer, false) // the client sends what they lack
		}
	}
	from, total := b.have.Load(), chunkCount(b.manifest)
	if err := messages.Write(conn, &messages.BlobHave{Chunks: from}); err != nil || from == total {
		return
	}
	err := b.receive(conn, from, total, unverified)
	if err != nil && !errors.Is(err, errCorrupt) {
		return
	}
	_ = messages.Write(conn, &messages.BlobHave{Chunks: total, Error: messages.ToError(err)})
	// Closing with unread chunks would reset the connection and could discard the answer.
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.Copy(io.Discard, conn)
}

func (b *Blob) serveGet(conn *transport.Conn, request *messages.BlobGet) error {
	conn.CloseWith(b.ctx)
	until := b.have.Load()
	if request.Follow {
		until = chunkCount(b.manifest)
	}
	if err := messages.Write(conn, &messages.BlobHave{Chunks: until}); err != nil {
		return err
	}
	f, err := b.open()
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()

	buffer := make([]byte, min(chunkSize, b.manifest.Size))
	for chunk := request.From; chunk < until; chunk++ {
		if err := b.await(b.ctx, chunk+1); err != nil {
			return err
		}
		start, end := chunkBounds(b.manifest, chunk)
		if err := b.spoilIf(f.readChunk(chunk, buffer[:end-start])); err != nil {
			return err
		}
		_ = conn.SetWriteDeadline(time.Now().Add(stallLimit))
		if _, err := conn.Write(buffer[:end-start]); err != nil {
			return err
		}
	}
	return nil
}

// Fetch completes the blob from the nodes at sources, trying each in turn
// until ctx ends or the blob is evicted or spoiled, which gives context.Canceled. With no
// sources it waits for a client's upload.
func (b *Blob) Fetch(ctx context.Context, sources []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.ctx, cancel)()
	if len(sources) == 0 {
		return b.await(ctx, chunkCount(b.manifest))
	}
	for attempt := 0; ; attempt++ {
		_ = b.fetchFrom(ctx, sources[attempt%len(sources)], true)
		if b.Complete() {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPause):
		}
	}
}

func (b *Blob) fetchFrom(ctx context.Context, address string, follow bool) error {
	select {
	case b.fetching <- struct{}{}:
		defer func() { <-b.fetching }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.Complete() {
		return nil
	}
	from := b.have.Load()
	conn, err := call(ctx, b.store.endpoint, address, &messages.BlobGet{Id: b.id, From: from, Follow: follow})
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(stallLimit))
	answer, err := messages.Expect[*messages.BlobHave](conn)
	if err != nil {
		return err
	}
	return b.receive(conn, from, min(answer.Chunks, chunkCount(b.manifest)), verified)
}

func (b *Blob) receive(conn *transport.Conn, from, until int64, origin provenance) error {
	f, err := b.open()
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()

	buffer := make([]byte, min(chunkSize, b.manifest.Size))
	for chunk := from; chunk < until; chunk++ {
		start, end := chunkBounds(b.manifest, chunk)
		if _, err := io.ReadFull(patientReader{conn}, buffer[:end-start]); err != nil {
			return err
		}
		if err := b.put(f, chunk, buffer[:end-start], origin); err != nil {
			return err
		}
	}
	return nil
}

// patientReader fails only on a stall, however slow the link is.
type patientReader struct{ conn *transport.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(stallLimit))
	return r.conn.Read(p)
}
