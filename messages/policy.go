package messages

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"
)

const (
	// MaxWeight keeps the slot time that is charged to a session from rounding to nothing.
	MaxWeight = 10_000
	// MaxDepth stops a service that calls itself without end before it fills the grid's memory.
	MaxDepth = 1000
)

// Check refuses a policy that is out of bounds.
func (p *Policy) Check() error {
	switch {
	case p == nil:
		return fmt.Errorf("%w: a session without a policy", ErrMalformed)
	case p.Weight > MaxWeight:
		return fmt.Errorf("%w: Weight is %d, and the fixed limit is %d", ErrLimit, p.Weight, MaxWeight)
	case p.Depth > MaxDepth:
		return fmt.Errorf("%w: sessions are nested %d deep, and the fixed limit is %d", ErrLimit, p.Depth, MaxDepth)
	case p.TimeoutNanos < 0:
		return fmt.Errorf("the Timeout is %v and must not be negative", p.Timeout())
	case p.GraceNanos < 0:
		return fmt.Errorf("the grace of Preempt is %v and must not be negative", time.Duration(p.GraceNanos))
	}
	var failure error
	for _, label := range p.Labels {
		failure = cmp.Or(failure, CheckName("label", label))
	}
	return failure
}

// SetWeight refuses 0, which stands for the default only on the wire.
func (p *Policy) SetWeight(weight int) error {
	return setWithin(&p.Weight, "Weight", weight, 1, MaxWeight)
}

// SetRetries refuses a number that the field cannot hold.
func (p *Policy) SetRetries(retries int) error {
	return setWithin(&p.Retries, "Retries", retries, 0, math.MaxInt32)
}

func setWithin(field *uint32, name string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %d and must be from %d to %d", name, value, least, most)
	}
	*field = uint32(value)
	return nil
}

// Timeout is that of one attempt, or 0.
func (p *Policy) Timeout() time.Duration { return time.Duration(p.GetTimeoutNanos()) }

// TimedOut is the failure of an attempt that has outlasted the timeout.
func (p *Policy) TimedOut() *Error {
	return ToError(fmt.Errorf("timed out after %v: %w", p.Timeout(), context.DeadlineExceeded))
}

// Open is the number of tasks without an outcome.
func (t *Tally) Open() int64 { return t.Submitted - t.Done - t.Failed }

// Count adds the outcomes of some tasks of a span of results.
func (t *Tally) Count(results *Span, tasks int64) {
	if results.Error == nil {
		t.Done += tasks
	} else {
		t.Failed += tasks
	}
}

// Copy may be called on nil.
func (t *Tally) Copy() *Tally {
	return &Tally{Submitted: t.GetSubmitted(), Done: t.GetDone(), Failed: t.GetFailed()}
}
