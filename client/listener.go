package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// handlerWait is how long Close waits for a handler that is running.
const handlerWait = time.Second

var errListenerClosed = fmt.Errorf("the listener is %w", ErrClosed)

// Listener handles the messages of the queues that it listens on. Its handlers
// run one at a time, inside Serve or Wait. It is safe for concurrent use.
type Listener struct {
	client    *Client
	handlers  handlers
	instances instances
	ctx       context.Context // its cause is why the listener has ended
	cancel    context.CancelCauseFunc
	// turn is held by whoever runs handlers, and interrupt asks it to look up between two messages.
	turn      chan struct{}
	interrupt atomic.Bool
	changed   signal
	missed    atomic.Int64

	mu            sync.Mutex
	sender        *sender
	subscriptions []*subscription
	// stocked are those that may have messages, in the order of their turns, and stalled those that wait for a handler.
	stocked, stalled []*subscription
	hadUrgent        bool // since none was stocked
	receivers        []*receiver
	current          *run // that has the turn
	closeAfter       bool // a handler has called Close, and its Serve or Wait is to finish that
	pace             messages.Pace
	problems         []error // for Serve or Wait to return
}

// handlers are by procedure. The fallback's is empty.
type handlers map[string]func(context.Context, actors.Message) error

func handlersOf(list []actors.Handler) handlers {
	all := handlers{}
	for _, h := range list {
		procedure, handle := hosting.Of(&h).Procedure, hosting.Of(&h).Handle
		all[procedure] = handle
	}
	return all
}

// Listener makes a listener with some handlers. Of two for one procedure, the later counts.
func (c *Client) Listener(handlers ...actors.Handler) *Listener {
	l := &Listener{client: c, handlers: handlersOf(handlers), turn: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(); err != nil {
		l.cancel(err)
	} else {
		c.listeners = append(c.listeners, l)
	}
	return l
}

// instances has the handlers that Instance has added.
type instances struct {
	byName  sync.Map      // of *handlers
	changes atomic.Uint64 // tells a run that what it has looked up may be out of date
}

// Instance adds handlers for the messages that are addressed to a name. They come before the listener's own.
func (l *Listener) Instance(name string, h ...actors.Handler) (remove func()) {
	own := new(handlersOf(h))
	l.instances.byName.Store(name, own)
	l.instances.changes.Add(1)
	return func() {
		l.instances.byName.CompareAndDelete(name, own)
		l.instances.changes.Add(1)
	}
}

// ListenOption changes how a listener shares a queue.
type ListenOption func(*listenOptions)

type listenOptions struct {
	group              string
	grouped, excluding bool
	confirming         bool
}

// Group shares one copy of the messages among the listeners of that name. The
// copy stays, and goes on filling, while the group has none.
func Group(name string) ListenOption {
	return func(o *listenOptions) { o.group, o.grouped = name, true }
}

// Exclusive makes the listener the queue's only one. Whichever comes second is refused with ErrTaken.
func Exclusive() ListenOption { return func(o *listenOptions) { o.excluding = true } }

// Confirming counts a message as handled only at the next Confirm, and not when its handler returns. It is for a handler that only passes messages on.
func Confirming() ListenOption { return func(o *listenOptions) { o.confirming = true } }

// Confirm says that the messages whose handlers have returned are dealt with.
func (l *Listener) Confirm() {
	l.locked(func() {
		for _, sub := range l.subscriptions {
			if len(sub.withheld) > 0 {
				sub.outcomes.Handled, sub.withheld = append(sub.outcomes.Handled, sub.withheld...), nil
				sub.poll(false)
			}
		}
	})
}

// Listen adds a queue. Once it has returned, every message that is posted there
// is kept for the listener. If that is the only one, so are those that were waiting.
func (l *Listener) Listen(ctx context.Context, queue string, opts ...ListenOption) error {
	var options listenOptions
	for _, apply := range opts {
		apply(&options)
	}
	err := messages.CheckName("queue", queue)
	if options.grouped {
		err = cmp.Or(err, messages.CheckName("group", options.group))
	}
	if options.grouped && options.excluding {
		err = cmp.Or(err, errors.New("a listener cannot be both Exclusive and in a Group"))
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	sub, err := l.subscribe(queue, options)
	if err != nil {
		return err
	}

	err = l.patiently(ctx, &sub.changed, func() bool { return sub.joined || sub.ended })
	l.locked(func() {
		if err = cmp.Or(sub.refusal, err); err != nil {
			sub.leave()
		}
	})
	if err == nil {
		l.client.home.CompareAndSwap(nil, &sub.queue)
	}
	return err
}

func (l *Listener) subscribe(queue string, options listenOptions) (sub *subscription, err error) {
	s, err := l.client.sender()
	l.locked(func() {
		switch {
		case l.ctx.Err() != nil:
			err = context.Cause(l.ctx)
		case slices.ContainsFunc(l.subscriptions, func(sub *subscription) bool { return sub.queue == queue && !sub.leaving }):
			err = fmt.Errorf("the listener is listening on queue %q already", queue)
		case err == nil:
			l.sender = s
			sub = newSubscription(l, queue, options)
			l.subscriptions = append(l.subscriptions, sub)
		}
	})
	return sub, err
}

// locked sends, after f, what that has queued.
func (l *Listener) locked(f func()) {
	l.mu.Lock()
	f()
	s := l.sender
	l.mu.Unlock()
	if s != nil {
		s.batcher.Now()
	}
}

// patiently waits for the grid, but not for long if that has no quorum.
func (l *Listener) patiently(ctx context.Context, changed *signal, done func() bool) error {
	l.mu.Lock()
	s := l.sender
	l.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.await(ctx, changed, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return done()
	})
}

// Missed counts the live messages that have been dropped because the listener was 64 MiB behind.
func (l *Listener) Missed() int64 { return l.missed.Load() }

// Close ends Serve and Wait, and leaves the queues. What the listener has not
// handled waits for another. It returns once the grid knows what it has; after an error, some may be handled again.
//
// In a handler it returns at once, and the listener leaves when the handler has returned.
func (l *Listener) Close() error {
	later := false
	if inHandler() {
		l.locked(func() {
			later = l.current != nil
			if later {
				l.closeAfter = true
				l.cancel(errListenerClosed)
				l.interrupt.Store(true)
			}
		})
	}
	if later {
		return nil
	}
	return l.close()
}

func (l *Listener) close() error {
	l.cancel(errListenerClosed)
	l.interrupt.Store(true)
	select {
	case l.turn <- struct{}{}:
		<-l.turn
	case <-time.After(handlerWait):
	}
	l.locked(func() {
		for _, sub := range slices.Clone(l.subscriptions) {
			sub.leave()
		}
	})
	err := l.patiently(context.Background(), &l.changed, func() bool { return len(l.subscriptions) == 0 })
	l.locked(func() {
		unconfirmed := false
		for _, sub := range slices.Clone(l.subscriptions) {
			unconfirmed = unconfirmed || len(sub.unconfirmed) > 0
			sub.end()
		}
		if !unconfirmed {
			err = nil
		}
	})

	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = slices.DeleteFunc(c.listeners, func(other *Listener) bool { return other == l })
	return err
}
