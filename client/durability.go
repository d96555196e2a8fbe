package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/actorgrid/actorgrid/messages"
)

// unstoredBytes of a durable session's tasks may be on their way to the journal. Its node needs several times as much for them.
const unstoredBytes = 16 << 20

// durability is the part of a delegate that a durable session adds. The grid keeps
// the tasks, so the client holds only what it has yet to hear is stored.
type durability struct {
	sender   *sender // it finds a node with a quorum, and says when there is none
	fetching sync.Mutex
	unstored budget

	// These are under the delegate's lock.
	claim       *messages.Durability
	unconfirmed []messages.Message
	// The messages that have been confirmed: ever, and by the present connection.
	confirmed, confirmedHere uint64
	collected                []*messages.Range // and not yet queued
	request                  *messages.Fetch   // nil once it is answered
	lastRequest              uint64
	fetched                  *messages.Fetched
	closing                  *messages.Close
	closed                   bool // as it was asked to be
}

func newDurability(claim *messages.Durability) *durability {
	claim.Holder = rand.Text()
	return &durability{claim: claim, unstored: budget{limit: unstoredBytes}}
}

// patiently waits for the grid, but not for long if that has no quorum.
func (d *delegate) patiently(ctx context.Context, done func() bool) error {
	s, complete := d.durable.sender, false
	over := func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		complete = done()
		return complete || d.ctx.Err() != nil
	}
	err := s.await(ctx, &s.changed, over)
	for onlyOfEvents(err) && ctx.Err() == nil {
		err = s.await(ctx, &s.changed, over)
	}
	if err != nil || complete {
		return err
	}
	return context.Cause(d.ctx)
}

// onlyOfEvents reports whether the sender's trouble is a PE type without a host or with too many dead letters, which no session needs.
func onlyOfEvents(trouble error) bool {
	return errors.Is(trouble, ErrNotFound) || errors.Is(trouble, ErrLimit)
}

// adopt takes up a session that an earlier client has made.
func (d *delegate) adopt(opened *messages.Opened) {
	stored := opened.Stored
	if access := d.durable.claim.Access; access != messages.Durability_ATTACH && access != messages.Durability_VIEW {
		return
	}
	d.open = &messages.Open{Session: stored.Session, Service: d.open.Service, Common: stored.Common, Pinned: stored.Pinned, Policy: d.open.Policy}
	d.stored = stored
	d.gathering.First, d.done, d.failures = stored.Tally.Submitted, stored.Tally.Done, stored.Tally.Failed
	d.history = messages.History{}
	if stored.Version > 0 { // one stands for them all, to number and weigh the next
		_ = d.history.Add(&messages.Update{Version: stored.Version, Replace: true, Data: &messages.Data{Blob: &messages.Manifest{Size: opened.UpdateBytes}}})
	}
}

// nextClaim is what to say on a new connection.
func (d *delegate) nextClaim() *messages.Durability {
	d.seal()
	claim := d.durable.claim
	next := &messages.Durability{Name: claim.Name, Access: claim.Access, Holder: claim.Holder, Awaited: d.gathering.First}
	if first := d.unanswered.Front(); first != nil {
		next.Awaited = first.First
	}
	return next
}

// resume sends a new connection all that the last has not confirmed or answered.
func (d *delegate) resume() {
	u := d.durable
	d.outbox, u.confirmedHere = append(d.outbox, u.unconfirmed...), 0
	if u.request != nil {
		d.outbox = append(d.outbox, u.request)
	}
	if u.closing != nil {
		d.outbox = append(d.outbox, u.closing)
	}
}

// confirm lets go of what the grid has stored.
func (d *delegate) confirm(m *messages.Stored) {
	u := d.durable
	defer u.sender.changed.notify()
	d.mu.Lock()
	defer d.mu.Unlock()
	u.claim.Access, d.ready = messages.Durability_RESUME, true
	if d.ctx.Err() != nil {
		return
	}
	delete(d.contents, 0)
	d.release(int(m.Messages - u.confirmedHere))
	u.confirmed, u.confirmedHere = u.confirmed+m.Messages-u.confirmedHere, m.Messages
	d.done, d.failures = m.Tally.Done, m.Tally.Failed
	d.noticeCompletion()
	d.logged.Store(m.Version)
	d.moved.notify()
}

func (d *delegate) release(count int) {
	u := d.durable
	for _, message := range u.unconfirmed[:count] {
		switch m := message.(type) {
		case *messages.Tasks:
			d.client.budget.release(m.Spans)
			u.unstored.release(m.Spans)
		case *messages.Update:
			delete(d.contents, m.Version)
		}
	}
	clear(u.unconfirmed[:count])
	u.unconfirmed = u.unconfirmed[count:]
}

func (d *delegate) awaitStored(ctx context.Context) error {
	u := d.durable
	d.mu.Lock()
	d.seal()
	all := u.confirmed + uint64(len(u.unconfirmed))
	d.mu.Unlock()
	d.batcher.Now()
	return d.patiently(ctx, func() bool { return u.confirmed >= all || u.closed })
}

// collect has a durable session delete results that the program has had.
func (d *delegate) collect(first, count int64) {
	if d.durable == nil || first < 0 || count == 0 {
		return
	}
	d.mu.Lock()
	if d.refusal() == nil {
		d.durable.collected = messages.AppendRange(d.durable.collected, first, count)
	}
	d.mu.Unlock()
	d.batcher.Soon()
}

func (d *delegate) fetch(ctx context.Context, request *messages.Fetch) ([]answer, error) {
	u := d.durable
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	d.seal()
	u.lastRequest++
	u.request, u.fetched = &messages.Fetch{Id: u.lastRequest, InOrder: request.InOrder, From: request.From}, nil
	d.queue(u.request)
	d.mu.Unlock()
	d.batcher.Now()
	err := d.patiently(ctx, func() bool { return u.fetched != nil })

	d.mu.Lock()
	defer d.mu.Unlock()
	fetched := u.fetched
	u.request, u.fetched = nil, nil
	if err != nil {
		return nil, err
	}
	var answers []answer
	for _, results := range fetched.Results {
		for _, span := range results.Spans {
			answers = append(answers, answer{span: span, node: d.nodeName(results.Node)})
			d.settle(answers[len(answers)-1]) // or a future could miss a result that is deleted before it is sent
		}
	}
	return answers, fetched.Error.Err()
}

func (d *delegate) takeFetched(m *messages.Fetched) {
	u := d.durable
	d.mu.Lock()
	if m.Id == u.request.GetId() {
		u.request, u.fetched = nil, m
	}
	d.mu.Unlock()
	u.sender.changed.notify()
}

// leave closes a durable session's connection, after all that went before.
func (d *delegate) leave(ctx context.Context, fate messages.Close_Fate) error {
	u := d.durable
	d.mu.Lock()
	if d.refusal() == nil {
		d.seal()
		u.closing = &messages.Close{Fate: fate}
		d.queue(u.closing)
	}
	earlier := u.closing.GetFate()
	d.mu.Unlock()
	d.batcher.Now()
	if err := d.patiently(ctx, func() bool { return u.closed }); err != nil {
		return err
	}
	if fate == messages.Close_DISCARD && earlier != fate {
		return fmt.Errorf("%w; Attach to it to abort it", errSessionClosed)
	}
	return nil
}

// part is leave for a client that closes. It fails only if something that it was given may not be stored.
func (d *delegate) part() error {
	defer d.end(errClientClosed)
	d.mu.Lock()
	d.seal()
	attached, pending := d.ready && d.ctx.Err() == nil, len(d.durable.unconfirmed) > 0
	d.mu.Unlock()
	if !attached {
		return nil
	}
	ctx := context.Background()
	if !pending {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, closeWait)
		defer cancel()
	}
	if err := d.leave(ctx, messages.Close_KEEP); err != nil && pending {
		return fmt.Errorf("durable session %q may not have stored all that was submitted: %w", d.durable.claim.Name, err)
	}
	return nil
}

// ended takes the grid's last word on a connection.
func (d *delegate) ended(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	u := d.durable
	// The answer to a Close that deleted the session may have been lost.
	gone := errors.Is(cause, ErrNotFound) && u.closing != nil && u.closing.Fate != messages.Close_KEEP
	u.closed = u.closing != nil && (cause == nil || gone)
}
