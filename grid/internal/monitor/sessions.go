package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	shownOpen     = 100
	shownEnded    = 8
	shownFailures = 3
)

func (t *trend) describeSessions(s *Snapshot, reports []report) {
	s.services = map[string]demand{}
	// A session that has moved is on two nodes, or open on one and ended on another.
	seen, nested := map[string]bool{}, map[string]int{}
	var open, ended []Session
	for _, r := range reports {
		for _, entry := range r.GetSessions().GetSessions() {
			if seen[entry.Id] {
				continue
			}
			seen[entry.Id] = true
			session := newSession(entry)
			s.count(session)
			if entry.Policy.GetDepth() > 0 {
				nested[entry.Policy.Family]++
				continue
			}
			session.Rate = t.rate(counter{what: "session", source: entry.Id}, session.Done+session.Failed)
			open = append(open, session)
		}
		if r.Inspection != nil {
			var outcomes int64
			for _, tally := range r.Past.GetOutcomes() {
				outcomes += tally.Done + tally.Failed
			}
			s.TaskRate += t.rate(counter{what: "tasks", source: r.member.ID}, outcomes)
		}
		for _, e := range r.GetPast().GetEnded() {
			session := newSession(e.Session)
			session.Ended = time.Unix(0, e.At)
			ended = append(ended, session)
		}
	}

	s.OpenSessions = len(open)
	slices.SortFunc(open, func(a, b Session) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), a.Opened.Compare(b.Opened), cmp.Compare(a.ID, b.ID))
	})
	slices.SortFunc(ended, func(a, b Session) int { return b.Ended.Compare(a.Ended) })
	ended = slices.DeleteFunc(ended, func(e Session) (repeated bool) {
		repeated, seen[e.ID] = seen[e.ID], true
		return repeated
	})
	s.Sessions = slices.Concat(open[:min(len(open), shownOpen)], ended[:min(len(ended), shownEnded)])
	failures := failuresBySession(reports)
	for i := range s.Sessions {
		session := &s.Sessions[i]
		session.Nested, session.Failures = nested[session.ID], failures[session.ID]
	}
}

func newSession(e *messages.Sessions_Session) Session {
	return Session{
		Submitted: e.Tally.GetSubmitted(), Running: e.Running, Done: e.Tally.GetDone(), Failed: e.Tally.GetFailed(),
		ID: e.Id, Name: e.Name, Service: e.Service, Node: e.Node, Opened: time.Unix(0, e.Opened), Priority: e.Policy.GetPriority(),
		Version: e.Version, Attached: e.Attached, Uncollected: e.Uncollected, Warm: slices.Sorted(slices.Values(e.Warm)), Trouble: clip(e.Trouble),
		TaskSeconds: time.Duration(e.TaskNanos).Seconds(),
	}
}

func (s Session) waiting() int64 { return max(s.Submitted-s.Done-s.Failed-s.Running, 0) }

// rank puts sessions in trouble first, and idle ones last.
func (s Session) rank() int {
	switch {
	case s.Trouble != "":
		return 0
	case s.Rate > 0 || s.Running+s.waiting() > 0:
		return 1
	}
	return 2
}

// count adds an open session to the backlog.
func (s *Snapshot) count(session Session) {
	d, waiting := s.services[session.Service], session.waiting()
	s.services[session.Service] = demand{d.sessions + 1, d.waiting + waiting, d.running + session.Running, d.seconds + float64(waiting)*session.TaskSeconds}
	s.Backlog += waiting
}

// failuresBySession has the latest of each, newest first.
func failuresBySession(reports []report) map[string][]Failure {
	var all []*messages.Recollection_Failure
	for _, r := range reports {
		all = append(all, r.GetPast().GetFailures()...)
	}
	slices.SortFunc(all, func(a, b *messages.Recollection_Failure) int {
		return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(b.Task, a.Task))
	})
	failures := map[string][]Failure{}
	for _, f := range all {
		if len(failures[f.Session]) < shownFailures {
			failures[f.Session] = append(failures[f.Session], Failure{f.Task, f.Node, f.Attempts, time.Unix(0, f.At), f.Error.GetMessage(), f.Error.GetStack()})
		}
	}
	return failures
}
