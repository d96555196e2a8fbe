package session

import (
	"math"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A straggler has run this many times as long as tasks usually do, and for at least minStraggle.
	straggleFactor = 3
	minStraggle    = 100 * time.Millisecond
	// unmeasuredTask stands for the usual task until one has finished.
	unmeasuredTask = time.Second
)

// stragglers watches a session's last tasks.
type stragglers struct {
	runningSince map[int64]time.Time // by task
	doubled      map[int64]bool      // the tasks that two hosts have
}

// rerunStragglers gives a second host each slow task, once no task waits. It returns when to look again.
func (s *Session) rerunStragglers(nodes []Node, now time.Time) (wake time.Time) {
	if !s.open.Policy.GetRerunStragglers() {
		return time.Time{}
	}
	seen := s.runningSince
	s.runningSince = nil
	if s.ready() > 0 || slices.ContainsFunc(s.hosts, func(h *host) bool { return h.waiting() > 0 }) {
		return time.Time{}
	}
	s.runningSince = map[int64]time.Time{}
	patience := max(straggleFactor*s.pace.PerTask(unmeasuredTask), minStraggle)
	for _, h := range s.hosts {
		for _, rest := range h.assigned.Spans() {
			for rest != nil {
				var task *messages.Span
				task, rest = rest.Split(1, math.MaxInt)
				since := earlier(seen[task.First], now)
				s.runningSince[task.First] = since
				switch late := since.Add(patience); {
				case s.doubled[task.First]:
				case now.Before(late):
					wake = earlier(wake, late)
				default:
					s.double(task, h, nodes, now)
					wake = earlier(wake, now.Add(maxWake))
				}
			}
		}
	}
	return wake
}

// double sends a task to a vacant slot of another host, or else warms one more node for it.
func (s *Session) double(task *messages.Span, slow *host, nodes []Node, now time.Time) {
	for _, h := range s.hosts {
		if h != slow && h.vacant() > 0 {
			s.doubled[task.First] = true
			h.assigned.Insert(task)
			s.toHost(h, &messages.Tasks{Spans: []*messages.Span{{
				First: task.First, Count: 1, Version: task.Version, Packed: task.Packed, Attempts: task.Attempts + 1,
			}}})
			return
		}
	}
	cold := slices.IndexFunc(nodes, func(n Node) bool { return s.isCold(n, now) })
	if cold >= 0 && !slices.ContainsFunc(s.hosts, (*host).warming) {
		s.attach(nodes[cold])
	}
}

// callOff cancels the other runs of tasks that have had their first result.
func (s *Session) callOff(tasks *messages.Range) {
	for index := range s.doubled {
		if tasks.First <= index && index < tasks.End() {
			s.withdraw([]*messages.Range{{First: index, Count: 1}})
			delete(s.doubled, index)
		}
	}
}

// requeue makes tasks that a host has lost pending again, but for those that another host still has.
func (s *Session) requeue(tasks []*messages.Span) {
	s.pending.Insert(tasks...)
	for index := range s.doubled {
		if len(s.pending.Remove(index, 1)) > 0 {
			delete(s.doubled, index)
		}
	}
}
