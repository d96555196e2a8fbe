package hosting

import (
	"context"
	"io"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/messages"
)

// RunningKey is the key of the context's value that is a Running.
type RunningKey struct{}

// Running is a task, or an instance in its enter or Update, as a worker shows it to package client.
type Running interface {
	Situation() Situation
	// Context ends when the task is cancelled or has returned.
	Context() context.Context
	// Lend gives up the task's slot. Resume waits for one again.
	Lend() (resume func())
	Logger() hclog.Logger
	// Relay passes on the log lines of the task's children.
	Relay(lines []*messages.LogLine)
	// Own returns the one thing that is closed when the task returns, making it
	// if need be. If it fails to close, the task fails. Shared is the same for the whole worker.
	Own(create func() io.Closer) io.Closer
	Shared(create func() io.Closer) io.Closer
}

// Situation is where a task runs, and on what.
type Situation struct {
	Hire *messages.Hire
	// Origin is the session whose common data the instance has. It is set only outside a task.
	Origin string
	// These are zero outside a task.
	Session, Service string
	Policy           *messages.Policy
	Index            int64
	Attempt          int
	Common           *messages.Data
	Updates          []*messages.Update
}

// RunningIn returns nil for a context that is not from a worker.
func RunningIn(ctx context.Context) Running {
	task, _ := ctx.Value(RunningKey{}).(Running)
	return task
}
