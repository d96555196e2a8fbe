package durable

import (
	"context"
	"errors"
	"time"

	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// chunksAtOnce go into the journal before the next are read.
	chunksAtOnce = 16
	// blobLinger keeps a blob that has just been stored for the crew, which would otherwise read it back.
	blobLinger = 5 * time.Second
)

// storeBlob copies a visitor's blob, if the data is one, into the journal, and then calls stored.
func (a *sessionActor) storeBlob(v *visitor, version uint64, data *messages.Data, stored func() error) {
	finish := func(err error) {
		v.blocked = false
		if v.ctx.Err() != nil {
			return
		}
		if err == nil {
			err = stored()
		}
		if err != nil {
			a.sendOff(v, err)
		}
	}
	if data.GetBlob() == nil {
		finish(nil)
		return
	}
	v.blocked = true
	if !a.created {
		a.tenure.Write(nil, []*messages.Cell{draft(a.ledger.open.Session)}, func() {})
	}
	blob := a.config.Blobs.Hold(data.Blob)
	var sources []string
	if v.source != a.config.Address {
		sources = []string{v.source}
	}
	go func() {
		defer blob.Release(blobLinger)
		err := blob.Fetch(v.ctx, sources)
		if err == nil {
			err = a.writeChunks(v.ctx, version, blob)
		}
		a.later(func() {
			if cause := blob.Spoiled(); err != nil && cause != nil && v.ctx.Err() == nil { // the client still has it
				a.dismiss(v)
				a.ctx.Request(v.relay, &messages.Move{Cause: messages.ToError(cause)})
			}
			finish(err)
		})
	}()
}

// writeChunks writes on the actor's goroutine, so that nothing follows the end of its connection.
func (a *sessionActor) writeChunks(ctx context.Context, version uint64, blob *blobs.Blob) error {
	var cells []*messages.Cell
	write := func() error {
		batch, done := cells, make(chan struct{})
		cells = nil
		a.later(func() {
			if ctx.Err() == nil {
				a.tenure.Write(batch, nil, func() { close(done) })
			}
		})
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := blob.Export(func(chunk int64, content []byte) error {
		cells = append(cells, &messages.Cell{Key: a.ledger.chunkKey(version, chunk), Value: content})
		if len(cells) < chunksAtOnce {
			return nil
		}
		return write()
	}); err != nil {
		return err
	}
	return write()
}

var errFreed = errors.New("it has been replaced")

// restore has the crew hold some data, and reads its blob back from the journal if the node lacks it.
func (a *sessionActor) restore(version uint64, data *messages.Data) {
	crew := a.crew
	blob := crew.Holdings.Hold(data)
	if blob == nil || blob.Complete() {
		return
	}
	go func() {
		err := blob.Import(func(chunk int64) ([]byte, error) {
			content, err := a.tenure.Get(a.ledger.chunkKey(version, chunk))
			if content == nil && err == nil && version > 0 {
				err = errFreed
			}
			return content, err
		})
		a.later(func() {
			if err != nil && !errors.Is(err, errFreed) && !errors.Is(err, context.Canceled) && blob.Spoiled() == nil && a.crew == crew {
				a.pause(err, time.Now())
			}
		})
	}()
}
