package session

import (
	"math"

	"github.com/actorgrid/actorgrid/messages"
)

// WindDown starts no more tasks, so that the session can move to another node without
// restarting any. It reports whether some are still running.
func (s *Session) WindDown() (running bool) {
	s.windingDown = true
	return s.assigned() > 0
}

func (s *Session) recallAll() {
	for _, h := range s.hosts {
		if h.assigned.Count() > 0 && !h.recalling && !h.dry {
			h.recalling = true
			s.toHost(h, &messages.Recall{Count: math.MaxInt64})
		}
	}
}
