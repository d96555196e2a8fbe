package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// slowWait is how long a task keeps its slot while it waits for something that needs none.
const slowWait = 10 * time.Millisecond

var errNoTask = errors.New("the context is not that of a task")

// From returns the client of the task that ctx belongs to. With it a task can
// open sessions, and emit to and ask PEs. While the task waits for them it lends
// its slot. When it returns or is cancelled, its sessions are closed; and it has
// no result until its events have taken effect.
//
// In enter and Update the client lasts as long as the instance. With any other context its calls fail.
func From(ctx context.Context) *Client {
	task := hosting.RunningIn(ctx)
	if task == nil {
		return brokenClient(fmt.Errorf("client.From: %w", errNoTask))
	}
	worker := task.Shared(func() io.Closer { return workerClient(task.Situation().Hire) }).(*Client)
	return task.Own(func() io.Closer {
		if worker.dialer == nil {
			return worker
		}
		c := &Client{dialer: worker.dialer, limits: worker.limits, log: worker.log, worker: worker, task: task, tag: newTag(), sessions: map[*delegate]bool{}}
		info := Task(ctx)
		c.home.Store(new(cmp.Or(info.Inbox, info.Queues.Instances)))
		c.budget.limit = worker.budget.limit
		context.AfterFunc(task.Context(), func() { _ = c.Close() })
		return c
	}).(*Client)
}

// workerClient has the connections that all tasks of a worker share.
func workerClient(hire *messages.Hire) *Client {
	c, err := newClient(hire.Address, dialOptions{keys: hire.Keys, maxUnanswered: defaultMaxUnanswered, log: hclog.NewNullLogger()})
	if err != nil {
		return brokenClient(fmt.Errorf("a task's client: %w", err))
	}
	c.limits = hire.Limits
	return c
}

func brokenClient(cause error) *Client {
	c := &Client{broken: cause, limits: &messages.Limits{Payload: messages.DefaultPayloadLimit, CommonData: messages.DefaultCommonDataLimit}}
	c.closing.Do(func() {})
	return c
}

// newOpen starts the Open of a session. One that a task opens takes its turns as part of the task's own.
func (c *Client) newOpen(service *messages.Signature) *messages.Open {
	open := &messages.Open{Service: service, Policy: &messages.Policy{}, Opened: time.Now().UnixNano(), Resident: c.task != nil}
	if c.task != nil && c.task.Situation().Session != "" {
		task := c.task.Situation()
		parent := task.Policy
		open.Policy = &messages.Policy{
			Priority: parent.Priority, Weight: parent.Weight, Preempts: parent.Preempts, GraceNanos: parent.GraceNanos,
			Depth: parent.Depth + 1, Family: cmp.Or(parent.Family, task.Session),
		}
	}
	return open
}

// Fork opens a session for the children of the task that ctx belongs to. S must
// be the task's own service. The children see the common data as the task does,
// on the instances that are warm already, and it cannot be updated through the fork.
func Fork[C, U, In, Out any](ctx context.Context, s *actors.Service[C, U, In, Out], opts ...SessionOption) (*Session[U, In, Out], error) {
	c := From(ctx)
	if c.task == nil || c.task.Situation().Session == "" {
		return nil, cmp.Or(c.broken, fmt.Errorf("client.Fork: %w", errNoTask))
	}
	task := c.task.Situation()
	if task.Service != s.Name() {
		return nil, fmt.Errorf("a task of service %q cannot fork service %q, whose common data it does not have", task.Service, s.Name())
	}
	signature, codecs := hosting.Of(s).Signature(), hosting.Of(s).Codecs
	open := c.newOpen(signature)
	open.Common, open.Policy.Origin, open.Policy.Labels = task.Common, cmp.Or(task.Policy.Origin, task.Session), slices.Clone(task.Policy.Labels)
	if task.Policy.Format != messages.Format_NATIVE {
		open.Policy.Format = messages.Format_JSON_DATA
	}
	if err := configure(open, opts); err != nil {
		return nil, err
	}
	if open.Durable != nil {
		return nil, errors.New("a fork cannot be durable")
	}

	d := c.newDelegate(open)
	for _, update := range task.Updates {
		if err := d.history.Add(update); err != nil {
			return nil, err
		}
	}
	d.advance()
	return start(ctx, d, codecs)
}

// await is signal.await for a wait that other tasks must end, so a task gives up its slot for it.
func (d *delegate) await(ctx context.Context, changed *signal, done func() bool) error {
	if done() {
		return nil
	}
	// The caller comes first: a session that enter has opened belongs to the instance, which has no slot.
	if task := cmp.Or(hosting.RunningIn(ctx), d.client.task); task != nil {
		defer task.Lend()()
	}
	return changed.await(ctx, d.ctx, done)
}

// lendIfSlow is for a wait that is usually over before a slot could change hands.
func lendIfSlow(ctx context.Context) (resume func()) {
	task := hosting.RunningIn(ctx)
	if task == nil {
		return func() {}
	}
	lent := make(chan func(), 1)
	timer := time.AfterFunc(slowWait, func() { lent <- task.Lend() })
	return func() {
		if !timer.Stop() {
			(<-lent)()
		}
	}
}
