package client

import (
	"context"
	"encoding/binary"
	"strings"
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
	client *Client
	open   *messages.Open  // of generation 0
	ctx    context.Context // its cause is why the session ended
	cancel context.CancelCauseFunc
	// post reaches the client actor, and stopped is closed when that has ended.
	post    func(message any)
	stopped chan struct{}
	batcher messages.Batcher
	// The bytes of results that Map's loops have yet to take, and the loops that have none to take.
	unread, starving atomic.Int64

	mu sync.Mutex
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

	nodes          map[string]string // the names of those that gave results, each stored once
	unreceipted    int64
	slots, held    int64
	done, failures int64
}

// submit numbers a task, queues it, and claims its answer for a future or a stream.
func (d *delegate) submit(ctx context.Context, input []byte, owner owner) error {
	d.mu.Lock()
	for d.client.budget.full() {
		d.mu.Unlock()
		if err := d.client.budget.freed.await(ctx, d.ctx, func() bool { return !d.client.budget.full() }); err != nil {
			return err
		}
		d.mu.Lock()
	}
	if d.ctx.Err() != nil {
		d.mu.Unlock()
		return context.Cause(d.ctx)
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
	g := &d.gathering
	if g.Count == 0 {
		return
	}
	size := len(g.Packed)
	span := &messages.Span{First: g.First, Count: g.Count, Version: d.history.Latest(), Packed: g.Packed[:size:size]}
	g.First, g.Count, g.Packed = g.End(), 0, g.Packed[size:]
	d.client.budget.take(span)
	d.unanswered.Insert(span)
	d.queueTasks(span)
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

// receive keeps the first result of each task, and drops any other.
func (d *delegate) receive(results *messages.Results) {
	d.mu.Lock()
	node, known := d.nodes[results.Node]
	if !known && results.Node != "" {
		node = strings.Clone(results.Node)
		d.nodes[node] = node
	}
	d.held = int64(results.Held)
	for _, span := range results.Spans {
		d.unreceipted, d.seen = d.unreceipted+span.Weight(), max(d.seen, span.Version)
		d.settle(answer{span: span, node: node})
	}
	d.mu.Unlock()
	d.acknowledgeResults()
}

// receipt returns the nodes' credit, unless results are piling up and nobody waits for one that has yet to come.
func (d *delegate) receipt() (queued bool) {
	if d.unreceipted < receiptBytes || (d.unread.Load() > unreadBytes && d.starving.Load() == 0 && d.claims.futures == 0) {
		return false
	}
	d.queue(&messages.Received{Bytes: d.unreceipted})
	d.unreceipted = 0
	return true
}

func (d *delegate) acknowledgeResults() {
	d.mu.Lock()
	queued := d.receipt()
	d.mu.Unlock()
	if queued {
		d.batcher.Now()
	}
}

// settle hands the owners whatever part of an answer is for unanswered tasks, and returns those.
func (d *delegate) settle(a answer) []*messages.Range {
	answered := d.unanswered.Remove(a.span.First, a.span.Count)
	d.client.budget.release(answered)
	ranges := messages.Ranges(answered)
	for _, tasks := range ranges {
		if a.span.Error == nil {
			d.done += tasks.Count
		} else {
			d.failures += tasks.Count
		}
		d.claims.deliver(a.part(tasks.First, tasks.Count))
	}
	d.advance()
	d.moved.notify()
	return ranges
}

var canceled = messages.ToError(context.Canceled)

// withdraw cancels those of the tasks that are unanswered. It calls find with the lock held.
func (d *delegate) withdraw(find func() []*messages.Range) {
	d.mu.Lock()
	d.seal()
	var open []*messages.Range
	for _, tasks := range find() {
		open = append(open, d.settle(answer{span: &messages.Span{First: tasks.First, Count: tasks.Count, Error: canceled}})...)
	}
	if len(open) > 0 {
		d.queue(&messages.Cancel{Ranges: open})
	}
	d.mu.Unlock()
	d.batcher.Now()
}

// end fails all that is open with cause, unless the session has ended already.
func (d *delegate) end(cause error) {
	d.mu.Lock()
	first := d.ctx.Err() == nil
	d.cancel(cause)
	d.seal()
	d.failures += d.unanswered.Count()
	d.client.budget.release(d.unanswered.TakeAll())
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
