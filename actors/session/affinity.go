package session

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// Until they are measured, these stand for a task and for entering.
	guessedTaskTime  = 10 * time.Millisecond
	guessedEnterTime = 80 * time.Millisecond
	// attachTime is what any cold node costs: a connection, perhaps a worker's start.
	attachTime = 20 * time.Millisecond
	// transferRate, in bytes a second, is on the fast side, since nodes fetch side by side.
	transferRate = 1 << 30

	maxEnterFailures = 3

	avoidTime = 500 * time.Millisecond
	minWake   = 5 * time.Millisecond
	maxWake   = 200 * time.Millisecond
	// A session that only waits looks for new nodes less and less often, since thousands may wait at once.
	maxPatientWake = 2 * time.Second
)

// affinity is what a session knows for weighing its backlog against a cold node.
type affinity struct {
	rewarm     []string // names of nodes that were warm in an earlier generation
	enterTime  time.Duration
	progressed time.Time // when a task last finished, or none was assigned
	// stalled is since when tasks have waited without a report from any host.
	stalled time.Time

	// saturated sums the time for which tasks have waited with no slot vacant.
	saturated      time.Duration
	saturatedSince time.Time

	avoided       map[string]time.Time // until when, by node ID
	lastLoss      error
	mismatch      error // why some node with the service does not fit
	hostlessSince time.Time
}

// taskTime is the likely length of a task. While none finishes, it is at least that long.
func (s *Session) taskTime(now time.Time) time.Duration {
	guess := guessedTaskTime
	if s.assigned() > 0 { // the first measurement is on its way
		guess = 0
	}
	return max(s.pace.PerTask(guess), now.Sub(s.progressed))
}

func (s *Session) warmingTime() time.Duration {
	enter := s.enterTime
	if enter == 0 {
		enter = guessedEnterTime
	}
	return attachTime + enter + scale(time.Second, s.open.Common.Size()+s.history.Bytes(), transferRate)
}

// scale is d × times ÷ by, without overflow.
func scale(d time.Duration, times, by int64) time.Duration {
	return time.Duration(min(float64(d)*float64(times)/float64(by), 1<<60))
}

// widen attaches to cold nodes while the waiting that they would save, or
// that has been endured already, outweighs the cost of warming one.
func (s *Session) widen(nodes []Node, now time.Time) (wake time.Time, err error) {
	if len(s.rewarm) > 0 && s.history.Version() >= s.open.Version {
		for _, node := range nodes {
			if slices.Contains(s.rewarm, node.Name) && s.host(node.ID) == nil {
				s.attach(node)
			}
		}
		s.rewarm = nil
	}

	waiting, capacity, unserved, anyWarm, anyWarming := s.ready(), int64(0), int64(0), false, false
	for _, h := range s.hosts {
		waiting += h.waiting()
		capacity += h.held
		unserved -= h.vacant()
		anyWarm, anyWarming = anyWarm || h.warm, anyWarming || h.warming()
		if h.warming() {
			capacity += int64(h.Slots)
			unserved -= int64(h.Slots)
		}
	}
	unserved += waiting
	s.noteSaturation(anyWarm && unserved > 0, now)
	if anyWarm || waiting == 0 {
		s.hostlessSince = time.Time{}
	}
	if waiting == 0 {
		s.stalled = time.Time{}
		return time.Time{}, nil
	}
	s.stalled = earlier(s.stalled, now)

	taskTime, warmingTime := s.taskTime(now), s.warmingTime()
	for _, node := range nodes {
		outweighs := s.saturated+scale(taskTime, unserved, max(capacity, 1)) > warmingTime
		if unserved <= 0 || ((anyWarm || anyWarming) && !outweighs) {
			break
		}
		if s.isCold(node, now) {
			s.attach(node)
			s.saturated, anyWarming = 0, true
			capacity += int64(node.Slots)
			unserved -= int64(node.Slots)
		}
	}
	if !anyWarm && !anyWarming {
		return now.Add(maxWake), s.checkHostless(now)
	}
	if !anyWarm || (unserved == waiting && len(s.hosts) >= len(nodes)) { // only a change of nodes can matter
		return now.Add(min(max(now.Sub(s.stalled)/2, maxWake), maxPatientWake)), nil
	}
	return now.Add(min(max(now.Sub(s.progressed)/4, minWake), maxWake)), nil
}

func (s *Session) isCold(node Node, now time.Time) bool {
	return s.host(node.ID) == nil && !now.Before(s.avoided[node.ID])
}

// checkEntering gives up on a service whose enter keeps failing on every node.
// The open tasks fail with the cause, unless they are stored and can wait for a cure.
func (s *Session) checkEntering(nodes []Node) error {
	if len(nodes) == 0 || s.pending.Count() == 0 {
		return nil
	}
	for _, node := range nodes {
		if h := s.host(node.ID); h == nil || h.enterFailures < maxEnterFailures {
			return nil
		}
	}
	err := fmt.Errorf("service %q cannot be entered on any node; the last was %w", s.open.Service.Name, s.lastLoss)
	if s.open.Durable == nil {
		failures := &messages.Results{}
		for _, tasks := range messages.Ranges(s.pending.TakeAll()) {
			failures.Spans = append(failures.Spans, &messages.Span{First: tasks.First, Count: tasks.Count, Error: messages.ToError(err)})
		}
		s.toClient(failures)
	}
	return err
}

func (s *Session) noteSaturation(saturated bool, now time.Time) {
	if !s.saturatedSince.IsZero() {
		s.saturated += now.Sub(s.saturatedSince)
	}
	s.saturatedSince = time.Time{}
	if saturated {
		s.saturatedSince = now
	}
}

// checkHostless gives nodes time to restart before tasks that nothing can run end the session.
func (s *Session) checkHostless(now time.Time) error {
	if s.hostlessSince.IsZero() {
		s.hostlessSince = now
	}
	if now.Sub(s.hostlessSince) < messages.ClientGrace {
		return nil
	}
	err := messages.Errorf(messages.ErrNotFound, "no node has been able to run service %q for %v", s.open.Service.Name, messages.ClientGrace)
	if cause := cmp.Or(s.mismatch, s.lastLoss); cause != nil {
		err = fmt.Errorf("%w (last: %w)", err, cause)
	}
	return err
}

func (s *Session) attach(node Node) {
	h := &host{Node: node}
	s.hosts, s.hostByID[node.ID] = append(s.hosts, h), h
	delete(s.avoided, node.ID)
	s.toHost(h, &messages.Attach{
		Session: s.open.Session, Generation: s.open.Generation, Service: s.open.Service.Name,
		Common: s.open.Common, Version: s.history.Version(), PayloadLimit: s.limits.Payload, Policy: s.open.Policy,
	})
	for _, update := range s.history.Live() {
		s.toHost(h, update)
	}
}
