package client

import (
	"fmt"
	"strings"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Match these with errors.Is.
var (
	// ErrClosed is the error of work on a session or client that has been closed.
	ErrClosed error = messages.ErrClosed
	// ErrNotFound says that the grid has no such service, session, PE type, stream, PE or property.
	ErrNotFound error = messages.ErrNotFound
	// ErrLimit says that a value is too large. The message names the limit and its setting.
	ErrLimit error = messages.ErrLimit
	// ErrTaken says that a queue has another listener, and one of the two is Exclusive.
	ErrTaken error = messages.ErrTaken
	// ErrNoQuorum says that too few nodes are alive, or have room, to store something. Sessions need none unless they are durable.
	ErrNoQuorum error = messages.ErrNoQuorum
	// ErrUnreachable says that no node has answered.
	ErrUnreachable = transport.ErrUnreachable
	// ErrKeyRefused says that the client's key is missing, damaged, of another grid, expired or revoked.
	ErrKeyRefused = keys.ErrRefused
)

var (
	errClientClosed  = fmt.Errorf("the client is %w", ErrClosed)
	errSessionClosed = fmt.Errorf("the session is %w", ErrClosed)
)

// TaskError is the failure of one task. The session and its other tasks go on.
type TaskError struct {
	Index    int64  // as in Result
	Node     string // empty if it failed in the client
	Attempts int
	Stack    string // of a panic, or the last output of a worker that the task crashed
	Err      error
}

func (e *TaskError) Error() string {
	if e.Node == "" {
		return fmt.Sprintf("task %d: %v", e.Index, e.Err)
	}
	return fmt.Sprintf("task %d on node %s: %v", e.Index, e.Node, e.Err)
}

// Unwrap returns the cause.
func (e *TaskError) Unwrap() error { return e.Err }

func taskError(index int64, a answer, cause error) *TaskError {
	return &TaskError{Index: index, Node: a.node, Attempts: int(a.span.Attempts), Stack: strings.Clone(a.span.Error.GetStack()), Err: cause}
}

// PEError is the failure of a PE's method or query.
type PEError struct {
	PE    string
	Key   string // of an Ask
	Node  string // of a query
	Stack string // of a panic, or the last output of a worker that it crashed
	Err   error
}

func (e *PEError) Error() string {
	if e.Node != "" {
		return fmt.Sprintf("%s on node %s: %v", e.PE, e.Node, e.Err)
	}
	return fmt.Sprintf("%s %q: %v", e.PE, e.Key, e.Err)
}

// Unwrap returns the cause.
func (e *PEError) Unwrap() error { return e.Err }

func elementError(pe, key, node string, failure *messages.Error) error {
	return &PEError{PE: pe, Key: key, Node: node, Stack: strings.Clone(failure.Stack), Err: failure.Err()}
}
