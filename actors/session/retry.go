package session

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// The pause before a retry doubles between these.
const (
	firstRetryPause = 100 * time.Millisecond
	maxRetryPause   = 30 * time.Second
)

// retries holds the failed tasks that are to run again.
type retries struct {
	resting messages.Backlog
	retried map[int64]uint32 // how often, by task
	// due has a line for each length of pause, which is therefore in order.
	due []line
}

type line struct {
	pause time.Duration
	tasks []appointment
}

type appointment struct {
	task int64
	at   time.Time
}

// retry reports whether it has put a failed task aside.
func (s *Session) retry(task, result *messages.Span, now time.Time) bool {
	if !result.Retryable || s.retried[task.First] >= s.open.Policy.GetRetries() {
		return false
	}
	s.retried[task.First]++
	s.resting.Insert(&messages.Span{First: task.First, Count: 1, Version: task.Version, Packed: task.Packed, Attempts: result.Attempts})
	pause := messages.Backoff(firstRetryPause, maxRetryPause, s.retried[task.First])
	at := slices.IndexFunc(s.due, func(l line) bool { return l.pause == pause })
	if at < 0 {
		at, s.due = len(s.due), append(s.due, line{pause: pause})
	}
	s.due[at].tasks = append(s.due[at].tasks, appointment{task.First, now.Add(pause)})
	return true
}

// rouse makes the tasks pending whose pause is over, and returns when the next is.
func (s *Session) rouse(now time.Time) (wake time.Time) {
	for i := range s.due {
		l := &s.due[i]
		for ; len(l.tasks) > 0 && !now.Before(l.tasks[0].at); l.tasks = l.tasks[1:] {
			s.pending.Insert(s.resting.Remove(l.tasks[0].task, 1)...)
		}
		if len(l.tasks) > 0 {
			wake = earlier(wake, l.tasks[0].at)
		}
	}
	return wake
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
