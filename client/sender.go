package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// eventBytes bounds unacknowledged events. More would only lengthen a Flush.
	eventBytes = 16 << 20
	// patience is how long a call waits while the grid cannot commit.
	patience = 8 * time.Second
)

// sender is the client's side of PEs and queues: its numbered parts for
// each shard, kept until they are acknowledged, and its open reads.
type sender struct {
	id      uint64
	address string // what posts are from if their client listens on no queue
	dialer  *dialer
	limit   int64
	ctx     context.Context // its cause is why the sender has ended
	cancel  context.CancelCauseFunc
	batcher messages.Batcher
	// changed is for those who wait for room, for a Flush or for a layout.
	changed signal
	trouble atomic.Pointer[trouble]
	pending atomic.Int64 // bytes, as of the last drain or acknowledgement
	toActor func(message any)
	stopped chan struct{}

	mu     sync.Mutex
	send   func(messages.Message) // nil while there is no link
	node   string                 // at the other end of that
	outbox []parcel
	table  *messages.Table
	owners owners
	// Layouts asked for, and answered.
	asked, answered uint64

	outlet    hosting.Outlet
	shards    map[uint64]*shardOutbox
	recent    [4 * messages.KeyShards]*shardOutbox // spares most events the map
	ways      map[uint32]way                       // by type
	sendable  []*shardOutbox
	flying    int // parts that are sent and expected back soon
	holding   bool
	holdTimer *time.Timer
	urgent    bool // add has left the draining to its caller
	bytes     int64
	methods   map[*messages.Signature]checkedMethod
	reads     map[uint64]*read
	lastRead  uint64

	subscriptions  map[uint64]*subscription // by the numbers of their reads
	refused        map[uint32]refusals      // by tag
	lastQueue      string
	lastQueueShard uint64
}

// trouble is why calls are not being answered.
type trouble struct {
	cause error
	since time.Time
}

// sender starts on first use, with a link of its own: it moves to a node with a quorum, and sessions need not.
func (c *Client) sender() (*sender, error) {
	if s := c.elements.Load(); s != nil && (c.task == nil || c.task.Context().Err() == nil) {
		return s, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(); err != nil {
		return nil, err
	}
	if c.worker != nil {
		s, err := c.worker.sender()
		c.elements.Store(s)
		return s, err
	}
	if c.elements.Load() == nil {
		s := c.startSender()
		c.endListenersWith(s)
		c.elements.Store(s)
	}
	return c.elements.Load(), nil
}

func (c *Client) startSender() *sender {
	s := &sender{
		id: messages.ClientName(rand.Uint64() | messages.Transient), dialer: c.dialer.twin(c.log), limit: min(c.budget.limit, eventBytes),
		shards: map[uint64]*shardOutbox{}, methods: map[*messages.Signature]checkedMethod{}, ways: map[uint32]way{},
		reads: map[uint64]*read{}, stopped: make(chan struct{}), subscriptions: map[uint64]*subscription{}, refused: map[uint32]refusals{},
	}
	s.owners.linked = map[string]*peer{}
	s.address = messages.ClientQueues + strconv.FormatUint(s.id, 36)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.outlet = hosting.Outlet{Sender: s.id, Limit: c.limits.Payload, Deliver: s.deliver, Admit: s.admit}
	s.batcher.Drain = s.drain
	s.holdTimer = time.AfterFunc(maxHold, s.stopHolding)
	s.start()
	return s
}

// await is signal.await that also gives up once the grid has been in trouble for a while.
func (s *sender) await(ctx context.Context, changed *signal, done func() bool) error {
	var troubled time.Time
	var failure error
	defer lendIfSlow(ctx)()
	err := changed.await(ctx, s.ctx, func() bool {
		if done() {
			failure = nil
			return true
		}
		t := s.trouble.Load()
		if t == nil || t.since.After(troubled) {
			troubled = time.Time{}
		}
		if t != nil && troubled.IsZero() {
			troubled = time.Now()
		}
		if t != nil && time.Since(troubled) > patience {
			failure = t.cause
		}
		return failure != nil
	})
	if t := s.trouble.Load(); err != nil && t != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", err, t.cause)
	}
	return cmp.Or(err, failure)
}

// locked evaluates a condition under the sender's lock.
func (s *sender) locked(condition func() bool) func() bool {
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return condition()
	}
}

// refresh returns a table that is no older than the call.
func (s *sender) refresh(ctx context.Context) (table *messages.Table, err error) {
	s.mu.Lock()
	s.asked++
	request := s.asked
	s.outbox = append(s.outbox, parcel{message: &messages.GetLayout{Request: request}})
	s.mu.Unlock()
	s.batcher.Now()
	err = s.await(ctx, &s.changed, s.locked(func() bool {
		table = s.table
		return s.answered >= request && table != nil
	}))
	return table, err
}

// enqueue waits for room and calls add with the lock held. If add fails with
// the table in hand, which may be out of date, it gets a second try with a fresh one.
func (s *sender) enqueue(ctx context.Context, add func() error) error {
	if s.pending.Load() >= s.limit {
		if err := s.await(ctx, &s.changed, func() bool { return s.pending.Load() < s.limit }); err != nil {
			return err
		}
	}
	err := s.tryEnqueue(ctx, add)
	if err != nil && errors.Is(err, ErrNotFound) {
		if _, err = s.refresh(ctx); err == nil {
			err = s.tryEnqueue(ctx, add)
		}
	}
	for err != nil && errors.Is(err, errWayChanges) {
		if err = s.flush(ctx); err == nil {
			err = s.tryEnqueue(ctx, add)
		}
	}
	return err
}

func (s *sender) tryEnqueue(ctx context.Context, add func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock() // a key function may panic
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case s.table == nil:
		return ErrNotFound
	}
	s.urgent = false
	err := add()
	if s.bytes >= s.limit {
		s.pending.Store(s.bytes)
	}
	if len(s.sendable) > 0 && !s.urgent {
		s.batcher.Soon()
	}
	return err
}

// resend sends again what was refused, or with all set whatever is unanswered.
func (s *sender) resend(all bool) {
	s.mu.Lock()
	for _, box := range s.shards {
		if box.Rewind(all) {
			s.list(box)
		}
	}
	for _, r := range s.reads {
		s.reissue(r, all)
	}
	s.mu.Unlock()
	s.beat(func(sub *subscription) bool { return sub.refused.Swap(false) || all })
	s.batcher.Now()
}

// beat has some of the subscriptions poll.
func (s *sender) beat(chosen func(*subscription) bool) {
	s.mu.Lock()
	subscriptions := slices.Collect(maps.Values(s.subscriptions))
	s.mu.Unlock()
	for _, sub := range subscriptions {
		if chosen(sub) {
			sub.beat()
		}
	}
}

func (s *sender) flush(ctx context.Context) error {
	type mark struct {
		*shardOutbox
		number uint64
	}
	var open []mark
	s.mu.Lock()
	for _, box := range s.shards {
		if number := box.Last() + uint64(min(box.steps, 1)); number > box.Acked {
			open = append(open, mark{box, number})
		}
	}
	s.mu.Unlock()
	return s.await(ctx, &s.changed, s.locked(func() bool {
		open = slices.DeleteFunc(open, func(m mark) bool { return m.Acked >= m.number })
		return len(open) == 0
	}))
}

// flushWhileItMoves gives up on a grid that acknowledges nothing, as with a handler that never returns.
func (s *sender) flushWhileItMoves() error {
	for before := int64(-1); ; {
		ctx, cancel := context.WithTimeout(context.Background(), messages.ClientGrace/2)
		err := s.flush(ctx)
		cancel()
		s.mu.Lock()
		left := s.bytes
		s.mu.Unlock()
		if !errors.Is(err, context.DeadlineExceeded) || left == before {
			return err
		}
		before = left
	}
}

// close flushes, and lets the shards forget this client. One keeps its row for
// a day if a copy of a part may still be under way, or it would handle that anew.
func (s *sender) close() error {
	err := s.flushWhileItMoves()
	goodbyes := &messages.Events{From: s.id}
	s.mu.Lock()
	for _, box := range s.shards {
		if !box.Repeated && len(box.Parts) == 0 && box.steps == 0 {
			goodbyes.Parts = append(goodbyes.Parts, &messages.Part{Shard: box.shard, Acked: box.Acked})
		}
	}
	linked := s.send != nil
	if len(goodbyes.Parts) > 0 {
		s.outbox = append(s.outbox, parcel{message: goodbyes})
	}
	s.cancel(errClientClosed)
	s.mu.Unlock()
	if linked {
		s.batcher.Now()
	}
	<-s.stopped
	s.dialer.network.Close()
	if err != nil {
		return fmt.Errorf("events or messages may not have taken effect: %w", err)
	}
	return nil
}
