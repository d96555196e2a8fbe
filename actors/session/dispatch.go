package session

import (
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A slot gets this much work ahead, so that it never waits for the network.
	// What turns out to be too much is recalled.
	aheadTime  = 50 * time.Millisecond
	aheadTasks = 64 << 10
	aheadBytes = 32 << 20

	messageBytes = 1 << 20
	// recallTime is the least waiting that is worth a round trip to cure.
	recallTime = time.Millisecond

	// A session that keeps more than fewHosts busy rests for hostPause for each of them after a round.
	fewHosts  = 16
	hostPause = 2 * time.Microsecond
)

// pause lets events gather before the next round. Both their rate and a round's cost
// grow with the hosts, so a round for each event would cost the square. The work sent ahead covers the pause.
func (s *Session) pause() time.Duration {
	if len(s.hosts) <= fewHosts {
		return 0
	}
	if busy := min(int64(len(s.hosts)), s.assigned()); busy > fewHosts {
		return time.Duration(busy) * hostPause
	}
	return 0
}

// vacant counts the host's slots that have no task.
func (h *host) vacant() int64 {
	if h.draining {
		return 0
	}
	return max(h.held-h.assigned.Count(), 0)
}

// waiting counts the host's tasks that have no slot.
func (h *host) waiting() int64 { return max(h.assigned.Count()-h.held, 0) }

// weight is how many slots to plan for. While the node is contended, held may be 0 for a moment.
func (h *host) weight() int64 { return max(h.share, h.held) }

// ready counts the pending tasks that no pinned update holds back.
func (s *Session) ready() (tasks int64) {
	if s.history.Version() == s.history.Latest() {
		return s.pending.Count()
	}
	// Counting further would change no decision, and would cost as much at every event.
	spans := s.pending.Spans()
	for _, span := range spans[:min(len(spans), 1024)] {
		if span.Version > s.history.Version() {
			break
		}
		tasks += span.Count
	}
	return tasks
}

// dispatch first fills vacant slots, preferred hosts first, which keeps one
// call at a time on one instance. It spreads the rest in proportion to slots.
func (s *Session) dispatch() {
	ready := s.ready()
	if ready == 0 {
		return
	}
	total, weights, vacant := ready, int64(0), int64(0)
	for _, h := range s.hosts {
		total += h.assigned.Count()
		weights += h.weight()
		vacant += h.vacant()
	}
	spare := max(ready-vacant, 0)
	perSlot := 1 + min(s.pace.Fit(aheadTime), aheadTasks)
	for _, h := range s.hosts {
		if !h.warm {
			continue
		}
		certain := h.vacant()
		fair := min((total*h.weight()-1)/weights+1, h.weight()*perSlot)
		ahead := min(max(fair-h.assigned.Count()-certain, 0), spare)
		spare -= ahead
		s.assign(h, certain+ahead)
	}
}

func (s *Session) assign(h *host, count int64) {
	for count > 0 && (h.vacant() > 0 || int64(h.assigned.Bytes()) < h.weight()*aheadBytes) {
		spans := s.pending.Take(count, messageBytes, s.history.Version())
		if len(spans) == 0 {
			return
		}
		count += h.assigned.Count()
		h.assigned.Insert(spans...)
		count -= h.assigned.Count()
		h.dry = false
		s.toHost(h, &messages.Tasks{Spans: spans})
	}
}

// recall takes back tasks that wait on one node while another has a vacant slot.
func (s *Session) recall(now time.Time) {
	var vacant, idleWeight int64
	for _, h := range s.hosts {
		if h.recalling {
			return
		}
		if h.vacant() > 0 {
			vacant += h.vacant()
			idleWeight += h.weight()
		}
	}
	taskTime := s.taskTime(now)
	for _, h := range s.hosts {
		waiting := h.waiting()
		if vacant <= 0 || h.dry || scale(taskTime, waiting, 1) < recallTime {
			continue
		}
		count := max(waiting*idleWeight/(idleWeight+h.held), min(waiting, vacant))
		vacant -= count
		h.recalling = true
		s.toHost(h, &messages.Recall{Count: count})
	}
}
