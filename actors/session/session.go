// Package session is the session actor. It holds a session's update log and
// unanswered tasks, and decides which nodes work for it and what each gets.
//
// Session makes the decisions: events and time in, messages out, no I/O. The
// actor in actor.go connects it to its client and to slot pools. Neither
// decodes a payload, and nothing here must survive: the client can rebuild it all.
package session

import (
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// Node is a living node that hosts the session's service.
type Node struct {
	ID, Name string
	Slots    int
}

// Action is a message to send: to a node's slot pool, or to the client if Node is empty.
type Action struct {
	Node    string
	Message messages.Message
}

// Decision is what to do after some events. It is valid until the next event.
type Decision struct {
	Actions []Action
	Freed   []*messages.Update
	// Wake, unless zero, is when to call Decide again even if nothing happens.
	Wake time.Time
	// Err ends the session.
	Err error
}

// Session decides for one generation of one session.
type Session struct {
	open      *messages.Open
	limits    *messages.Limits
	history   messages.History
	pending   messages.Backlog
	submitted int64   // the index after the last task
	hosts     []*host // in order of preference
	pace      messages.Pace
	affinity

	// owed says whose results the client has yet to acknowledge, oldest first.
	owed     []credit
	toldHeld uint32
	actions  []Action
}

// host is a node whose slot pool the session has attached to.
type host struct {
	Node
	warm        bool // it has reported, and so takes tasks
	assigned    messages.Backlog
	share, held int64
	recalling   bool
	// dry is set when a Recall found nothing to give back, until the host's next news.
	dry bool
}

type credit struct {
	host  *host
	bytes int64
}

// New starts a session with no tasks.
func New(open *messages.Open, limits *messages.Limits) *Session {
	return &Session{open: open, limits: limits, affinity: affinity{rewarm: open.Warm, avoided: map[string]time.Time{}}}
}

// Submit takes tasks from the client, in the order of their indexes.
func (s *Session) Submit(spans []*messages.Span) error {
	for _, span := range spans {
		if err := span.Validate(s.limits.Payload); err != nil {
			return err
		}
		if span.First < s.submitted || span.Version > s.history.Latest() {
			return fmt.Errorf("%w: task %d at version %d is out of order", messages.ErrMalformed, span.First, span.Version)
		}
		s.submitted = span.End()
		s.pending.Insert(span)
	}
	return nil
}

// Update logs an update from the client.
func (s *Session) Update(update *messages.Update) error {
	if err := s.history.Add(update); err != nil {
		return err
	}
	s.toClient(&messages.Logged{Version: update.Version})
	return nil
}

// Cancel withdraws tasks, wherever they are.
func (s *Session) Cancel(ranges []*messages.Range) {
	for _, tasks := range ranges {
		s.pending.Remove(tasks.First, tasks.Count)
	}
	for _, h := range s.hosts {
		var withdrawn []*messages.Span
		for _, tasks := range ranges {
			withdrawn = append(withdrawn, h.assigned.Remove(tasks.First, tasks.Count)...)
		}
		if len(withdrawn) > 0 {
			s.toHost(h, &messages.Cancel{Ranges: messages.Ranges(withdrawn)})
		}
	}
}

// Received passes the client's credit on to the nodes whose results it is for.
func (s *Session) Received(bytes int64) {
	repaid := map[*host]int64{}
	for len(s.owed) > 0 && bytes > 0 {
		oldest := &s.owed[0]
		part := min(bytes, oldest.bytes)
		repaid[oldest.host] += part
		bytes -= part
		if oldest.bytes -= part; oldest.bytes == 0 {
			s.owed = s.owed[1:]
		}
	}
	for _, h := range s.hosts {
		if repaid[h] > 0 {
			s.toHost(h, &messages.Received{Bytes: repaid[h]})
		}
	}
}

// Report takes news from a node's slot pool.
func (s *Session) Report(node string, report *messages.Report, now time.Time) {
	h := s.host(node)
	h.share, h.held = int64(report.Share), int64(report.Held)
	if !h.warm || len(report.Results) > 0 {
		s.progressed = now
	}
	h.warm = true
	s.pace.Add(report.Ran, time.Duration(report.BusyNanos))
	if report.EnterNanos > 0 {
		s.enterTime = time.Duration(report.EnterNanos)
	}

	h.dry = report.AnswersRecall && len(report.Returned) == 0
	h.recalling = h.recalling && !report.AnswersRecall
	for _, tasks := range report.Returned {
		s.pending.Insert(h.assigned.Remove(tasks.First, tasks.Count)...)
	}

	if len(report.Results) == 0 {
		return
	}
	if len(s.owed) == 0 || s.owed[len(s.owed)-1].host != h {
		s.owed = append(s.owed, credit{host: h})
	}
	for _, result := range report.Results {
		h.assigned.Remove(result.First, result.Count)
		s.owed[len(s.owed)-1].bytes += result.Weight()
	}
	s.toldHeld = s.held()
	s.toClient(&messages.Results{Node: h.Name, Spans: report.Results, Held: s.toldHeld})
}

// Lost takes back the tasks of a node that has died, or cannot serve the session.
func (s *Session) Lost(node string, cause error, now time.Time) {
	h := s.host(node)
	s.pending.Insert(h.assigned.TakeAll()...)
	s.hosts = slices.DeleteFunc(s.hosts, func(other *host) bool { return other == h })
	s.avoided[node] = now.Add(avoidTime)
	s.lastLoss = fmt.Errorf("node %s: %w", h.Name, cause)
}

// Decide returns what the events so far call for. Nodes are in order of preference.
func (s *Session) Decide(nodes []Node, now time.Time) Decision {
	d := Decision{Freed: s.release()}
	if d.Err = messages.CheckCommonData(s.open.Common.Size()+s.history.Bytes(), s.limits.CommonData); d.Err != nil {
		return d
	}
	if s.assigned() == 0 {
		s.progressed = now
	}
	s.dispatch()
	s.recall(now)
	d.Wake, d.Err = s.widen(nodes, now)
	if held := s.held(); held != s.toldHeld {
		s.toldHeld = held
		s.toClient(&messages.Results{Held: held})
	}
	d.Actions, s.actions = s.actions, s.actions[:0]
	return d
}

// release passes updates on to the hosts. In a pinned session each waits for the tasks before it.
func (s *Session) release() (freed []*messages.Update) {
	version := s.history.Latest()
	switch {
	case version == s.history.Version() || (s.open.Pinned && s.assigned() > 0):
		return nil
	case s.open.Pinned && s.pending.Count() > 0:
		version = s.pending.Front().Version
	}
	live, freed := s.history.Advance(version)
	for _, h := range s.hosts {
		for _, update := range live {
			s.toHost(h, update)
		}
	}
	return freed
}

func (s *Session) host(node string) *host {
	if at := slices.IndexFunc(s.hosts, func(h *host) bool { return h.ID == node }); at >= 0 {
		return s.hosts[at]
	}
	return nil
}

func (s *Session) assigned() (tasks int64) {
	for _, h := range s.hosts {
		tasks += h.assigned.Count()
	}
	return tasks
}

func (s *Session) held() (slots uint32) {
	for _, h := range s.hosts {
		slots += uint32(h.held)
	}
	return slots
}

func (s *Session) toClient(m messages.Message) { s.actions = append(s.actions, Action{Message: m}) }

func (s *Session) toHost(h *host, m messages.Message) {
	s.actions = append(s.actions, Action{Node: h.ID, Message: m})
}
