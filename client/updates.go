package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
)

// updates is the part of a delegate that holds common data.
type updates struct {
	history messages.History
	// contents has what travels as a blob, by version; 0 is the initial data.
	contents map[uint64]content

	logged atomic.Uint64
	// moved is notified when logged or uploaded rises, and when tasks are answered.
	moved signal

	uploaded uint64 // with all before it
	lastBlob uint64
	seen     uint64 // the highest version that a task has seen
}

type content struct {
	manifest *messages.Manifest
	bytes    []byte
}

func (d *delegate) keep(version uint64, data *messages.Data, payload []byte) {
	if data.Blob != nil {
		d.contents[version], d.lastBlob = content{data.Blob, payload}, version
	}
}

// update numbers an update, and waits until the session actor has logged it.
func (d *delegate) update(ctx context.Context, payload []byte, replace bool) (uint64, error) {
	if replace && d.durable == nil {
		if err := d.letLastBlobBeUsed(ctx); err != nil {
			return 0, err
		}
	}
	version, err := d.log(blobs.Describe(payload), payload, replace)
	if err != nil {
		return 0, err
	}
	d.batcher.Now()
	logged := func() bool { return d.logged.Load() >= version }
	if d.durable != nil {
		return version, d.patiently(ctx, logged)
	}
	return version, d.moved.await(ctx, d.ctx, logged)
}

func (d *delegate) log(data *messages.Data, payload []byte, replace bool) (uint64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.refusal(); err != nil {
		return 0, err
	}
	if d.open.Policy.GetOrigin() != "" {
		return 0, errors.New("a fork has its parent's common data, and cannot change it")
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
		if d.durable == nil { // which stores even an update that has been replaced
			delete(d.contents, update.Version)
		}
	}
}

// letLastBlobBeUsed holds a replacement back while tasks wait for the large
// update that it would free. Otherwise a stream of them would free each before
// it has arrived. Tasks may be long, so after the upload the wait is bounded.
func (d *delegate) letLastBlobBeUsed(ctx context.Context) error {
	holds := func(condition func() bool) func() bool {
		return func() bool {
			d.mu.Lock()
			defer d.mu.Unlock()
			_, live := d.contents[d.lastBlob]
			return d.open.Pinned || !live || d.seen >= d.lastBlob || d.unanswered.Count()+d.gathering.Count == 0 || condition()
		}
	}
	began := time.Now()
	if err := d.moved.await(ctx, d.ctx, holds(func() bool { return d.uploaded >= d.lastBlob })); err != nil {
		return err
	}
	use, cancel := context.WithTimeout(ctx, max(time.Second, 2*time.Since(began)))
	defer cancel()
	_ = d.moved.await(use, d.ctx, holds(func() bool { return false }))
	return ctx.Err()
}

// upload queues the blob of a version, if it has one, for the node whose session actor now holds it.
func (d *delegate) upload(to *destination, version uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, isBlob := d.contents[version]; isBlob {
		to.versions = append(to.versions, version)
		to.batcher.Soon()
	}
}

// destination is one generation's node. Its blobs go one at a time, in the order in which instances need them.
type destination struct {
	ctx      context.Context // ends with the generation
	hostPort string
	// Other nodes may have the blobs of the versions before this.
	firstNew uint64
	batcher  messages.Batcher
	versions []uint64 // under the delegate's lock
}

func (d *delegate) newDestination(ctx context.Context, hostPort string, firstNew uint64) *destination {
	to := &destination{ctx: ctx, hostPort: hostPort, firstNew: firstNew}
	to.batcher.Drain = func(bool) bool {
		d.mu.Lock()
		versions := to.versions
		to.versions = nil
		d.mu.Unlock()
		for _, version := range versions {
			for !d.sendBlob(to, version) && messages.Sleep(ctx, retryPause) {
				d.client.log.Warn("sending common data failed; trying again", "node", hostPort)
			}
		}
		return true
	}
	return to
}

func (d *delegate) sendBlob(to *destination, version uint64) (done bool) {
	d.mu.Lock()
	c, live := d.contents[version]
	d.mu.Unlock()
	if !live {
		return true
	}
	err := blobs.Upload(to.ctx, d.dialer.endpoint, to.hostPort, c.manifest, c.bytes, version < to.firstNew)
	if errors.Is(err, blobs.ErrRejected) {
		d.end(fmt.Errorf("common data for %s: %w", to.hostPort, err))
	}
	if err == nil {
		d.mu.Lock()
		d.uploaded = version
		d.mu.Unlock()
		d.moved.notify()
	}
	return err == nil
}
