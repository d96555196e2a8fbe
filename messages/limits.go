package messages

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// Default and fixed limits, in bytes.
const (
	DefaultPayloadLimit    = 64 << 20
	DefaultCommonDataLimit = 16 << 30
	DefaultQueueLimit      = 1 << 30
	DefaultLetterLimit     = 256 << 20
	MaxPayloadSetting      = 1 << 30
	MaxName                = 4 << 10
)

// CheckPayload refuses a task's input or result that is past limit.
func CheckPayload(what string, size int, limit int64) error {
	if int64(size) <= limit {
		return nil
	}
	return pastLimit(what, int64(size), limit, "--max-payload")
}

// CheckCommonData refuses common data that, with its live updates, is past limit.
func CheckCommonData(size, limit int64) error {
	if size <= limit {
		return nil
	}
	return pastLimit("common data plus live updates", size, limit, "--max-common-data")
}

// LettersFull is why nothing more is taken for a PE type or a queue.
func LettersFull(owner string, limit int64) *Error {
	return ToError(fmt.Errorf("%w: the dead letters of %s have reached %s (the nodes' --max-dead-letters); replay or discard them",
		ErrLimit, owner, humanize.IBytes(uint64(limit))))
}

func pastLimit(what string, size, limit int64, setting string) error {
	return fmt.Errorf("%w: %s of %d bytes, and the limit is %s (the nodes' %s)",
		ErrLimit, what, size, humanize.IBytes(uint64(limit)), setting)
}

// CheckName refuses a name that is empty or too long.
func CheckName(what, name string) error {
	if name == "" {
		return fmt.Errorf("the name of a %s is empty", what)
	}
	if len(name) > MaxName {
		return fmt.Errorf("%w: the name of a %s has %d bytes, and the fixed limit is 4 KiB", ErrLimit, what, len(name))
	}
	return nil
}

// CheckKey refuses a key that is too long.
func CheckKey(key string) error {
	if len(key) > MaxName {
		return fmt.Errorf("%w: a key of %d bytes, and the fixed limit is 4 KiB", ErrLimit, len(key))
	}
	return nil
}
