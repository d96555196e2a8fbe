package client

import (
	"cmp"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// SessionOption changes how a session is set up.
type SessionOption func(*sessionOptions)

type sessionOptions struct {
	*messages.Open
	err error
}

// configure applies options to a session's Open.
func configure(open *messages.Open, opts []SessionOption) error {
	options := sessionOptions{Open: open}
	for _, apply := range opts {
		apply(&options)
	}
	if open.Durable != nil { // it outlives any task that opens it
		open.Policy.Depth, open.Policy.Family = 0, ""
	}
	return cmp.Or(options.err, open.Policy.Check())
}

// Pinned makes each task see exactly the updates made before it was submitted.
// An update then waits for the earlier tasks, although its caller does not.
func Pinned() SessionOption { return func(o *sessionOptions) { o.Pinned = true } }

// Durable stores the session under a name, with its common data, tasks and
// results, so that it outlives its client and a restart of the grid. Opening a
// name that exists is an error that is fs.ErrExist; Attach finds that session.
func Durable(name string) SessionOption {
	return func(o *sessionOptions) {
		o.Durable, o.err = &messages.Durability{Name: name}, cmp.Or(o.err, messages.CheckName("durable session", name))
	}
}

// Priority ranks the session. A slot that comes free goes to the highest priority that can use it. The default is 0.
func Priority(priority int) SessionOption {
	return func(o *sessionOptions) { o.Policy.Priority = int64(priority) }
}

// Weight is the session's share of the slots among those of its priority, from 1, the default, to 10,000.
func Weight(weight int) SessionOption {
	return func(o *sessionOptions) { o.err = cmp.Or(o.err, o.Policy.SetWeight(weight)) }
}

// Preempt has running tasks of lower priority cancelled once the session has
// waited that long for their slots. They run again later, and it does not count against them.
func Preempt(grace time.Duration) SessionOption {
	return func(o *sessionOptions) { o.Policy.Preempts, o.Policy.GraceNanos = true, int64(grace) }
}

// Require keeps the session to the nodes that have all these labels.
func Require(labels ...string) SessionOption {
	return func(o *sessionOptions) { o.Policy.Labels = append(o.Policy.Labels, labels...) }
}

// Timeout limits each attempt of a task, even of one that ignores its context.
// Its error is context.DeadlineExceeded. Zero, the default, is no limit.
func Timeout(limit time.Duration) SessionOption {
	return func(o *sessionOptions) { o.Policy.TimeoutNanos = int64(limit) }
}

// Retries is how often a task that returns an error or times out runs again, after a pause that doubles from 100 ms.
func Retries(retries int) SessionOption {
	return func(o *sessionOptions) { o.err = cmp.Or(o.err, o.Policy.SetRetries(retries)) }
}

// RerunStragglers runs the session's last tasks on a second node too, if they
// take three times as long as usual and a slot is free. The first result wins.
func RerunStragglers() SessionOption {
	return func(o *sessionOptions) { o.Policy.RerunStragglers = true }
}
