// Package session is the session actor. It holds a session's update log and
// unanswered tasks, and decides which nodes work for it and what each gets.
//
// Session makes the decisions: events and time in, messages out, no I/O. A Crew
// connects it to slot pools, and the actor in actor.go to its client. None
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
	draining bool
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
	logged    []uint64 // versions that the client has yet to hear of
	submitted int64    // the index after the last task
	hosts     []*host  // in order of preference
	hostByID  map[string]*host
	held      uint32 // slots, on all hosts
	pace      messages.Pace
	tally     *messages.Tally
	affinity
	retries
	stragglers

	// owed says whose results the client has yet to acknowledge, oldest first.
	owed        []credit
	toldHeld    uint32
	toldAt      time.Time
	windingDown bool
	nextRound   time.Time // until then, events only gather
	actions     []Action
}

// host is a node whose slot pool the session has attached to.
type host struct {
	Node
	warm        bool // it has reported, and so takes tasks
	assigned    messages.Backlog
	share, held int64
	repaid      int64 // bytes, while Received adds them up
	recalling   bool
	// dry is set when a Recall found nothing to give back, until the host's next news.
	dry           bool
	enterFailures uint32 // in a row
	draining      bool
}

// warming reports whether the host can be expected to take tasks soon.
func (h *host) warming() bool { return !h.warm && h.enterFailures == 0 && !h.draining }

type credit struct {
	host  *host
	bytes int64
}

// New starts a session with no tasks.
func New(open *messages.Open, limits *messages.Limits) *Session {
	return &Session{
		open: open, limits: limits, tally: open.Tally.Copy(), hostByID: map[string]*host{},
		affinity:   affinity{rewarm: open.Warm, avoided: map[string]time.Time{}},
		retries:    retries{retried: map[int64]uint32{}},
		stragglers: stragglers{doubled: map[int64]bool{}},
	}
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
		s.submitted, s.tally.Submitted = span.End(), max(s.tally.Submitted, span.End())
		s.pending.Insert(span)
	}
	return nil
}

// Update logs an update from the client.
func (s *Session) Update(update *messages.Update) error {
	if err := s.history.Add(update); err != nil {
		return err
	}
	s.logged = append(s.logged, update.Version)
	return nil
}

// Cancel withdraws tasks, wherever they are.
func (s *Session) Cancel(ranges []*messages.Range) {
	var cancelled messages.Backlog
	for _, tasks := range slices.Concat(s.pending.RemoveAll(ranges), s.resting.RemoveAll(ranges), s.withdraw(ranges)) {
		cancelled.Remove(tasks.First, tasks.Count) // two hosts may have had it
		cancelled.Insert(tasks)
		s.forget(tasks.Range())
	}
	s.tally.Failed += cancelled.Count()
}

func (s *Session) withdraw(ranges []*messages.Range) (all []*messages.Span) {
	for _, h := range s.hosts {
		if withdrawn := h.assigned.RemoveAll(ranges); len(withdrawn) > 0 {
			s.toHost(h, &messages.Cancel{Ranges: messages.Ranges(withdrawn)})
			all = append(all, withdrawn...)
		}
	}
	return all
}

// forget drops what is known of tasks that have their outcome.
func (s *Session) forget(tasks *messages.Range) {
	s.callOff(tasks)
	for index := tasks.First; index < tasks.End() && len(s.retried) > 0; index++ {
		delete(s.retried, index)
	}
}

// Load is the tasks that the session holds, and their size.
func (s *Session) Load() (tasks int64, bytes int) {
	tasks, bytes = s.pending.Count()+s.resting.Count(), s.pending.Bytes()+s.resting.Bytes()
	for _, h := range s.hosts {
		tasks, bytes = tasks+h.assigned.Count(), bytes+h.assigned.Bytes()
	}
	return tasks, bytes
}

// Hungry reports whether a slot, here or on a node that is still cold, might soon lack a task.
func (s *Session) Hungry() bool { return s.pending.Count()+s.resting.Count() <= int64(s.held) }

// Received passes the client's credit on to the nodes whose results it is for.
func (s *Session) Received(bytes int64) {
	var repaid []*host
	for len(s.owed) > 0 && bytes > 0 {
		oldest := &s.owed[0]
		part := min(bytes, oldest.bytes)
		if oldest.host.repaid == 0 && part > 0 {
			repaid = append(repaid, oldest.host)
		}
		oldest.host.repaid += part
		bytes -= part
		if oldest.bytes -= part; oldest.bytes == 0 {
			s.owed = s.owed[1:]
		}
	}
	for _, h := range repaid {
		if s.host(h.ID) == h {
			s.toHost(h, &messages.Received{Bytes: h.repaid})
		}
		h.repaid = 0
	}
}

// Report takes news from a node's slot pool.
func (s *Session) Report(node string, report *messages.Report, now time.Time) {
	h := s.host(node)
	s.stalled = time.Time{}
	s.held += report.Held - uint32(h.held)
	h.share, h.held = int64(report.Share), int64(report.Held)
	if !h.warm || len(report.Results) > 0 {
		s.progressed = now
	}
	h.warm, h.enterFailures, h.draining = report.EnterFailures == 0 && !report.Draining, report.EnterFailures, report.Draining
	if h.enterFailures > 0 {
		s.lastLoss = fmt.Errorf("node %s: %w", h.Name, report.EnterError.Err())
	}
	s.pace.Add(report.Ran, time.Duration(report.BusyNanos))
	if report.EnterNanos > 0 {
		s.enterTime = time.Duration(report.EnterNanos)
	}

	h.dry = report.AnswersRecall && len(report.Returned) == 0
	h.recalling = h.recalling && !report.AnswersRecall
	if len(report.Returned) > 0 {
		s.requeue(h.assigned.RemoveAll(report.Returned))
	}
	if len(report.Results)+len(report.Lines) == 0 {
		return
	}

	results := &messages.Results{Node: h.Name, Lines: report.Lines, Spans: make([]*messages.Span, 0, len(report.Results))}
	for _, result := range report.Results {
		results.Spans = s.accept(results.Spans, h, result, now)
	}
	// The host gets its credit back at once for what goes no further.
	passed := messages.Weight(results.Spans, results.Lines)
	if dropped := messages.Weight(report.Results, report.Lines) - passed; dropped != 0 {
		s.toHost(h, &messages.Received{Bytes: dropped})
	}
	if len(s.owed) == 0 || s.owed[len(s.owed)-1].host != h {
		s.owed = append(s.owed, credit{host: h})
	}
	s.owed[len(s.owed)-1].bytes += passed
	s.tell(results, now)
}

// heldPause spares a client, whose session takes turns with many others, a message for each slot that comes or goes.
const heldPause = 100 * time.Millisecond

func (s *Session) tell(results *messages.Results, now time.Time) {
	results.Held, s.toldHeld, s.toldAt = s.held, s.held, now
	s.toClient(results)
}

// accept appends the parts of a result that are the outcomes of open tasks.
func (s *Session) accept(outcomes []*messages.Span, h *host, result *messages.Span, now time.Time) []*messages.Span {
	answered := h.assigned.Remove(result.First, result.Count)
	if len(answered) == 1 && s.retry(answered[0], result, now) {
		s.callOff(answered[0].Range())
		return outcomes
	}
	for _, tasks := range messages.Ranges(answered) {
		s.forget(tasks)
		s.tally.Count(result, tasks.Count)
		outcomes = append(outcomes, result.Slice(tasks.First, tasks.Count))
	}
	return outcomes
}

// Lost takes back the tasks of a node that has died, or cannot serve the session.
func (s *Session) Lost(node string, cause error, now time.Time) {
	h := s.host(node)
	s.requeue(h.assigned.TakeAll())
	s.hosts = slices.DeleteFunc(s.hosts, func(other *host) bool { return other == h })
	delete(s.hostByID, node)
	s.held -= uint32(h.held)
	s.avoided[node] = now.Add(avoidTime)
	s.lastLoss = fmt.Errorf("node %s: %w", h.Name, cause)
}

// Decide returns what the events so far call for. Nodes are in order of preference.
func (s *Session) Decide(nodes []Node, now time.Time) Decision {
	d := Decision{Wake: s.nextRound}
	if !now.Before(s.nextRound) {
		d = s.round(nodes, now)
	}
	switch due := s.toldAt.Add(heldPause); {
	case s.held == s.toldHeld:
	case now.Before(due):
		d.Wake = earlier(d.Wake, due)
	default:
		s.tell(&messages.Results{}, now)
	}
	d.Actions, s.actions = s.actions, s.actions[:0]
	return d
}

// round is the part of a decision that looks at every host.
func (s *Session) round(nodes []Node, now time.Time) Decision {
	d := Decision{Freed: s.release()}
	for _, version := range s.logged { // after the hosts, so that their waiting tasks see an update that has returned
		s.toClient(&messages.Logged{Version: version})
	}
	s.logged = nil
	if d.Err = messages.CheckCommonData(s.open.Common.Size()+s.history.Bytes(), s.limits.CommonData); d.Err != nil {
		return d
	}
	if s.assigned() == 0 {
		s.progressed = now
	}
	if s.windingDown {
		s.recallAll()
	} else {
		d.Wake, d.Err = s.schedule(nodes, now)
	}
	s.nextRound = now.Add(s.pause())
	return d
}

func (s *Session) schedule(nodes []Node, now time.Time) (wake time.Time, err error) {
	retryAt := s.rouse(now)
	s.dispatch()
	s.recall(now)
	if wake, err = s.widen(nodes, now); err == nil {
		err = s.checkEntering(nodes)
	}
	return earlier(earlier(wake, retryAt), s.rerunStragglers(nodes, now)), err
}

// release passes updates on to the hosts. In a pinned session each waits for the tasks before it.
func (s *Session) release() (freed []*messages.Update) {
	version := s.history.Latest()
	switch {
	case version == s.history.Version() || (s.open.Pinned && s.assigned()+s.resting.Count() > 0):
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

func (s *Session) host(node string) *host { return s.hostByID[node] }

func (s *Session) assigned() (tasks int64) {
	for _, h := range s.hosts {
		tasks += h.assigned.Count()
	}
	return tasks
}

func (s *Session) toClient(m messages.Message) { s.actions = append(s.actions, Action{Message: m}) }

func (s *Session) toHost(h *host, m messages.Message) {
	s.actions = append(s.actions, Action{Node: h.ID, Message: m})
}
