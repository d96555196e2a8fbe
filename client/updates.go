package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
)

// updates is the part of a delegate that holds common data.
type updates struct {
	history messages.History
	// contents has what travels as a blob, by version; 0 is the initial data.
	contents map[uint64]content

	logged      atomic.Uint64
	loggedMoved signal
}

type content struct {
	manifest *messages.Manifest
	bytes    []byte
}

func (d *delegate) keep(version uint64, data *messages.Data, payload []byte) {
	if data.Blob != nil {
		d.contents[version] = content{data.Blob, payload}
	}
}

// update numbers an update, and waits until the session actor has logged it.
func (d *delegate) update(ctx context.Context, payload []byte, replace bool) (uint64, error) {
	version, err := d.log(blobs.Describe(payload), payload, replace)
	if err != nil {
		return 0, err
	}
	d.batcher.Now()
	return version, d.loggedMoved.await(ctx, d.ctx, func() bool { return d.logged.Load() >= version })
}

func (d *delegate) log(data *messages.Data, payload []byte, replace bool) (uint64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return 0, context.Cause(d.ctx)
	}
	d.seal()
	size := d.open.Common.Size() + data.Size()
	if !replace || d.pinnedByTasks() {
		size += d.history.Bytes()
	}
	if err := messages.CheckCommonData(size, d.client.limits.CommonData); err != nil {
		return 0, err
	}
	update := &messages.Update{Version: d.history.Latest() + 1, Replace: replace, Data: data}
	if err := d.history.Add(update); err != nil {
		return 0, err
	}
	d.keep(update.Version, data, payload)
	d.queue(update)
	d.advance()
	return update.Version, nil
}

func (d *delegate) pinnedByTasks() bool { return d.open.Pinned && d.unanswered.Count() > 0 }

// advance frees the updates that have been replaced and that no unanswered task needs.
func (d *delegate) advance() {
	version := d.history.Latest()
	if d.pinnedByTasks() {
		version = d.unanswered.Front().Version
	}
	_, freed := d.history.Advance(version)
	for _, update := range freed {
		delete(d.contents, update.Version)
	}
}

// upload sends the blob of a version, if it has one, to a node whose session
// actor now holds it. It runs in the background until ctx ends.
func (d *delegate) upload(ctx context.Context, version uint64, hostPort string, askPeers bool) {
	d.mu.Lock()
	c, ok := d.contents[version]
	d.mu.Unlock()
	if !ok {
		return
	}
	go func() {
		for {
			err := blobs.Upload(ctx, d.client.dialer.endpoint, hostPort, c.manifest, c.bytes, askPeers)
			if errors.Is(err, blobs.ErrRejected) {
				d.end(fmt.Errorf("common data for %s: %w", hostPort, err))
			}
			if err == nil || !pause(ctx) {
				return
			}
			d.client.log.Warn("sending common data failed; trying again", "node", hostPort, "error", err)
		}
	}()
}
