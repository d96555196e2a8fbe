// Package element runs processing elements, in a node's element worker.
//
// The worker has lanes, and a lane has shards. A shard handles a sender's part,
// writes what changed as one record, and releases acknowledgements, replies and
// emitted events only when that record has committed. It goes on with the next
// part meanwhile. A lane takes messages and time and gives messages; it knows no
// other node, and not the journal.
package element

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Role names the element worker among a node's workers.
const Role = "elements"

// Serve works for a node until it goes.
func Serve(child process.Child, registry *hosting.Registry, log hclog.Logger) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	child.Control.CloseWith(ctx)
	alone := &sync.RWMutex{}
	letterBytes := map[uint32]*atomic.Int64{}
	for id := range registry.Elements {
		letterBytes[id] = new(atomic.Int64)
	}
	var links []*transport.Link
	for number, conn := range child.Lanes {
		link := transport.NewLink()
		links = append(links, link)
		r := &runner{link: link, stopWorker: stop, log: log}
		r.lane = newLane(ctx, registry, func(running uint64) { child.Page.Note(number, running) }, alone)
		for id, k := range r.lane.kinds {
			k.letterBytes = letterBytes[id]
		}
		go r.serve(ctx, conn)
	}
	_, _ = io.Copy(io.Discard, child.Control)
	// Before the handlers' context ends, or one that gives up for it would be reported as failed.
	for _, link := range links {
		link.Close(net.ErrClosed)
	}
}

// runner connects a lane to its socket and to the clock.
type runner struct {
	link       *transport.Link
	stopWorker func()
	log        hclog.Logger

	mu     sync.Mutex
	lane   *lane
	timer  *time.Timer
	wakeAt time.Time
}

func (r *runner) serve(ctx context.Context, conn *transport.Conn) {
	r.wakeAt = time.Now().Add(time.Hour)
	r.timer = time.AfterFunc(time.Hour, func() { r.step(ctx, nil) })
	defer r.timer.Stop()
	_ = r.link.Serve(conn, func(frame messages.Frame) error {
		r.step(ctx, frame.Body)
		return nil
	})
}

// step gives the lane a message, or with nil only the time.
func (r *runner) step(ctx context.Context, m messages.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	returned := false
	defer func() {
		// A handler's runtime.Goexit, or a panic of ours, leaves the lane's state in doubt. That is a crash.
		if !returned {
			if reason := recover(); reason != nil {
				failure := process.Panicked(reason)
				r.log.Error("the element worker fails", "cause", failure.Message, "stack", failure.Stack)
			}
			r.link.Close(net.ErrClosed)
			r.stopWorker()
		}
	}()
	out, wakeAt := r.lane.step(m, time.Now)
	for _, message := range out {
		r.link.Send(messages.Frame{Body: message})
	}
	clear(out)
	if m == nil || wakeAt.Before(r.wakeAt) { // never later, or a stream of messages would put it off for ever
		r.wakeAt = wakeAt
		r.timer.Reset(time.Until(wakeAt))
	}
	returned = true
}
