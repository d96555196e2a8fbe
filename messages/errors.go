package messages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// Sentinel is an error that is known by its name, so that errors.Is matches it
// in another process.
type Sentinel string

func (s Sentinel) Error() string { return strings.TrimPrefix(string(s), ours) }

// ours keeps the grid's sentinels apart from those that users name alike.
const ours = "actorgrid:"

// The grid's own sentinels.
const (
	ErrClosed   = Sentinel(ours + "closed")
	ErrNotFound = Sentinel(ours + "not found in the grid")
	ErrLimit    = Sentinel(ours + "past a limit")
	ErrNoQuorum = Sentinel(ours + "no quorum")
	ErrTaken    = Sentinel(ours + "the name is taken")
)

// standardErrors keep their identity on the wire like sentinels.
var standardErrors = []error{
	context.Canceled, context.DeadlineExceeded, errors.ErrUnsupported,
	io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission,
}

func standardName(err error) string { return "go:" + err.Error() }

// maxErrorText keeps an error that quotes a huge input from outgrowing a frame.
const maxErrorText = 64 << 10

// ToError prepares err for the wire.
func ToError(err error) *Error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) > maxErrorText {
		text = fmt.Sprintf("%s… (%d more bytes)", text[:maxErrorText], len(text)-maxErrorText)
	}
	wire := &Error{Message: text}
	wire.collect(err)
	for _, standard := range standardErrors {
		if errors.Is(err, standard) {
			wire.Sentinels = append(wire.Sentinels, standardName(standard))
		}
	}
	return wire
}

// collect notes every sentinel in err's tree.
func (e *Error) collect(err error) {
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As would do
	case Sentinel:
		e.Sentinels = append(e.Sentinels, string(err))
	case *remoteError:
		e.Sentinels = append(e.Sentinels, err.sentinels...)
	case interface{ Unwrap() error }:
		e.collect(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			e.collect(inner)
		}
	}
}

// Err turns e back into a Go error; a nil e gives nil.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	remote := &remoteError{message: strings.Clone(e.Message)}
	for _, name := range e.Sentinels {
		remote.sentinels = append(remote.sentinels, strings.Clone(name))
	}
	return remote
}

// Errorf makes an error with a text of its own that still matches kind.
func Errorf(kind Sentinel, format string, args ...any) error {
	return &remoteError{message: fmt.Sprintf(format, args...), sentinels: []string{string(kind)}}
}

type remoteError struct {
	message   string
	sentinels []string
}

func (e *remoteError) Error() string { return e.message }

func (e *remoteError) Is(target error) bool {
	if sentinel, ok := target.(Sentinel); ok {
		return slices.Contains(e.sentinels, string(sentinel))
	}
	return slices.Contains(standardErrors, target) && slices.Contains(e.sentinels, standardName(target))
}
