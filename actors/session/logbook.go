package session

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// What a logbook keeps.
const (
	keptEnded       = 16
	keptFailures    = 48
	sessionFailures = 3
	errorBytes      = 1 << 10
	stackBytes      = 8 << 10
)

// Logbook remembers a node's latest failed tasks and ended sessions, and counts its tasks. The zero value is empty.
type Logbook struct {
	mu       sync.Mutex
	outcomes map[string]*messages.Tally // by service
	failures []*messages.Recollection_Failure
	ended    []*messages.Recollection_Ended
}

// note takes what a session says to its client. It costs by spans, not by tasks.
func (l *Logbook) note(open *messages.Open, said messages.Message, now time.Time) {
	results, _ := said.(*messages.Results)
	if len(results.GetSpans()) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := l.outcomes[open.Service.Name]
	if tally == nil {
		if l.outcomes == nil {
			l.outcomes = map[string]*messages.Tally{}
		}
		tally = &messages.Tally{}
		l.outcomes[strings.Clone(open.Service.Name)] = tally
	}
	var failed []*messages.Span
	for _, span := range slices.Backward(results.Spans) {
		tally.Count(span, span.Count)
		if span.Error != nil && len(failed) < sessionFailures {
			failed = append(failed, span)
		}
	}
	for _, span := range slices.Backward(failed) {
		// A nested session is short-lived, so its failures are shown with its root.
		session := cmp.Or(open.Policy.GetFamily(), open.Session)
		l.addFailure(&messages.Recollection_Failure{
			Session: strings.Clone(session), Task: span.First, Node: results.Node, Attempts: span.Attempts, At: now.UnixNano(),
			Error: &messages.Error{Message: messages.Clip(span.Error.Message, errorBytes), Stack: messages.Clip(span.Error.Stack, stackBytes)},
		})
	}
}

// addFailure makes room among the session's own failures first, so that one which fails all the time does not hide the others.
func (l *Logbook) addFailure(failure *messages.Recollection_Failure) {
	oldest, own := 0, 0
	for i, f := range slices.Backward(l.failures) {
		if f.Session == failure.Session {
			own++
			if own == sessionFailures {
				oldest = i
			}
		}
	}
	if own == sessionFailures || len(l.failures) == keptFailures {
		l.failures = slices.Delete(l.failures, oldest, oldest+1)
	}
	l.failures = append(l.failures, failure)
}

// Recollect returns a copy of what the logbook has.
func (l *Logbook) Recollect() *messages.Recollection {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &messages.Recollection{Failures: slices.Clone(l.failures), Ended: slices.Clone(l.ended), Outcomes: map[string]*messages.Tally{}}
	for service, tally := range l.outcomes {
		r.Outcomes[service] = tally.Copy()
	}
	return r
}

// End takes a session's last state, unless it is nested: those can end by the thousand.
func (l *Logbook) End(entry *messages.Sessions_Session, now time.Time) {
	if entry.Policy.GetDepth() > 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A copy, or its strings would keep the frame with the common data in memory.
	ended := &messages.Recollection_Ended{At: now.UnixNano(), Session: &messages.Sessions_Session{
		Id: strings.Clone(entry.Id), Name: strings.Clone(entry.Name), Service: strings.Clone(entry.Service), Node: entry.Node,
		Tally: entry.Tally, Version: entry.Version, Opened: entry.Opened, TaskNanos: entry.TaskNanos, Trouble: entry.Trouble,
	}}
	l.ended = append(l.ended[max(len(l.ended)-keptEnded+1, 0):], ended)
}
