package client

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// Inputs are packed into slabs, which double in size as a session proves busy.
	firstSlab = 1 << 10
	maxSlab   = 128 << 10

	messageBytes = 1 << 20
	// receiptBytes of results are acknowledged at a time. It is well under a node's credit.
	receiptBytes = 1 << 20
	// unreadBytes of results may wait for Map's loops before the nodes are made to wait too.
	unreadBytes = 32 << 20
)

// delegate is the client's half of a session, with types erased: all that is
// needed to rebuild the session on another node. Callers' goroutines share it
// with the client actor.
type delegate struct {
	client  *Client
	dialer  *dialer
	durable *durability     // nil unless it is
	ctx     context.Context // its cause is why the session ended
	cancel  context.CancelCauseFunc
	// post reaches the client actor, and stopped is closed when that has ended.
	post    func(message any)
	stopped chan struct{}
	batcher messages.Batcher
	// The bytes of results that Map's loops have yet to take, and the loops that have none to take.
	unread, starving atomic.Int64

	mu sync.Mutex
	// open is that of generation 0, and stored that of a durable session which the client has attached to.
	open, stored *messages.Open
	ready        bool // it has been opened
	// send reaches the session actor. It is nil while the session is being rebuilt.
	send   func(messages.Message)
	outbox []messages.Message
	// batch is the last message of the outbox, if that is of tasks.
	batch      *messages.Tasks
	batchBytes int

	gathering  messages.Span // submitted, and not yet in unanswered or the outbox
	slabSize   int
	unanswered messages.Backlog
	claims     claims
	updates
	logs
	notices

	nodes          map[string]string // the names of those that gave results, each stored once
	unreceipted    int64
	slots, held    int64
	stretch        int64 // of its link
	done, failures int64
}

func (c *Client) newDelegate(open *messages.Open) *delegate {
	open.Session = rand.Text()
	d := &delegate{client: c, dialer: c.dialer, open: open, stopped: make(chan struct{}), nodes: map[string]string{}}
	d.ctx, d.cancel = context.WithCancelCause(context.Background())
	d.batcher.Drain = d.drain
	d.contents = map[uint64]content{}
	if open.Durable != nil {
		d.durable = newDurability(open.Durable)
	}
	return d
}

// refusal says why the session takes no more work, or is nil.
func (d *delegate) refusal() error {
	if d.ctx.Err() != nil {
		return context.Cause(d.ctx)
	}
	if d.durable != nil && d.durable.closing != nil {
		return errSessionClosed
	}
	return nil
}

// submit numbers a task, queues it, and claims its answer for a future or a stream.
func (d *delegate) submit(ctx context.Context, input []byte, owner owner) error {
	d.mu.Lock()
	for b := d.spentBudget(); b != nil; b = d.spentBudget() {
		d.mu.Unlock()
		if err := d.await(ctx, &b.freed, func() bool { return !b.full() }); err != nil {
			return err
		}
		d.mu.Lock()
	}
	if err := d.refusal(); err != nil {
		d.mu.Unlock()
		return err
	}
	if err := ctx.Err(); err != nil { // under the lock, so that a loop that has ended adds nothing
		d.mu.Unlock()
		return err
	}

	alone := d.gathering.Count == 0 && d.unanswered.Count() == 0
	d.claims.add(d.gathering.End(), owner)
	d.gather(input)
	if owner.future != nil {
		d.receipt()
	}
	d.mu.Unlock()
	if alone {
		d.batcher.Now()
	} else {
		d.batcher.Soon()
	}
	return nil
}

// spentBudget is one that has no room for another task, or nil.
func (d *delegate) spentBudget() *budget {
	switch {
	case d.client.budget.full():
		return &d.client.budget
	case d.durable != nil && d.durable.unstored.full():
		return &d.durable.unstored
	}
	return nil
}

func (d *delegate) gather(input []byte) {
	size := len(input) + binary.MaxVarintLen32
	if cap(d.gathering.Packed)-len(d.gathering.Packed) < size {
		d.seal()
		d.slabSize = min(max(2*d.slabSize, firstSlab), maxSlab)
		if size <= d.slabSize { // otherwise append sizes it, and skips the zeroing
			d.gathering.Packed = make([]byte, 0, d.slabSize)
		}
	}
	d.gathering.Add(input)
	if size > maxSlab {
		d.seal()
		d.gathering.Packed = nil // its spare room would keep it alive
	}
}

// seal turns what has gathered into a span. The next one goes on in the same slab.
func (d *delegate) seal() {
	if u := d.durable; u != nil && len(u.collected) > 0 {
		d.queue(&messages.Cancel{Ranges: u.collected})
		u.collected = nil
	}
	g := &d.gathering
	if g.Count == 0 {
		return
	}
	size := len(g.Packed)
	span := &messages.Span{First: g.First, Count: g.Count, Version: d.history.Latest(), Packed: g.Packed[:size:size]}
	g.First, g.Count, g.Packed = g.End(), 0, g.Packed[size:]
	d.client.budget.take(span)
	d.queueTasks(span)
	if d.durable != nil {
		d.durable.unstored.take(span)
		span = &messages.Span{First: span.First, Count: span.Count, Version: span.Version}
	}
	d.unanswered.Insert(span)
}

func (d *delegate) queueTasks(span *messages.Span) {
	if d.batch == nil || d.batchBytes >= messageBytes {
		batch := &messages.Tasks{}
		d.queue(batch)
		d.batch, d.batchBytes = batch, 0
	}
	d.batch.Spans = append(d.batch.Spans, span)
	d.batchBytes += len(span.Packed)
}

func (d *delegate) queue(m messages.Message) {
	d.outbox, d.batch = append(d.outbox, m), nil
	switch m.(type) {
	case *messages.Tasks, *messages.Update, *messages.Cancel:
		if d.durable != nil {
			d.durable.unconfirmed = append(d.durable.unconfirmed, m)
		}
	}
}

// drain sends the outbox. Without a session actor it drops it, since replay will fill it again.
func (d *delegate) drain(bool) bool {
	d.mu.Lock()
	d.seal()
	send, outbox := d.send, d.outbox
	d.outbox, d.batch = nil, nil
	d.mu.Unlock()
	if send != nil {
		for _, m := range outbox {
			send(m)
		}
	}
	return true
}

// replay gives a new session actor the live updates and the unanswered tasks, in their first order.
func (d *delegate) replay() {
	d.seal()
	d.outbox, d.batch, d.unreceipted = nil, nil, 0
	if d.durable != nil {
		d.resume()
		return
	}
	updates := d.history.All()
	queueUpdates := func(version uint64) {
		for ; len(updates) > 0 && updates[0].Version <= version; updates = updates[1:] {
			d.queue(updates[0])
		}
	}
	queueUpdates(d.history.Version())
	for _, span := range d.unanswered.Spans() {
		queueUpdates(span.Version)
		d.queueTasks(span)
	}
	queueUpdates(d.history.Latest())
}

// end fails all that is open with cause, unless the session has ended already.
func (d *delegate) end(cause error) {
	d.mu.Lock()
	first := d.ctx.Err() == nil
	d.cancel(cause)
	d.seal()
	if u := d.durable; u == nil {
		d.failures += d.unanswered.Count()
		d.client.budget.release(d.unanswered.TakeAll())
	} else {
		d.unanswered.TakeAll()
		d.release(len(u.unconfirmed))
		defer u.sender.changed.notify()
	}
	if first {
		d.noticeEnd(cause)
	}
	d.outbox, d.batch, d.claims, d.gathering.Packed = nil, nil, claims{}, nil
	d.history, d.contents = messages.History{}, nil
	post := d.post
	d.mu.Unlock()
	if first && post != nil {
		post(closeSession{})
	}
}

func (d *delegate) awaitStop(ctx context.Context) {
	select {
	case <-d.stopped:
	case <-ctx.Done():
	}
}

func (d *delegate) progress() Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	submitted := d.gathering.End()
	return Progress{Submitted: submitted, Running: min(submitted-d.done-d.failures, d.held), Done: d.done, Failed: d.failures}
}
