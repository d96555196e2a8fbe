package s4

import (
	"errors"
	"slices"
	"time"
)

const (
	maxSessions = 1024
	// dispensableAfter is how long a session must have been idle to make room for another.
	dispensableAfter = time.Minute
)

var errNoSeat = errors.New("the node has 1,024 busy sessions, which is the fixed limit")

// seat adds a session. If there is no room it ends the one that has been idle longest, or idle ones could lock all others out.
func (a *Adapter) seat(s *session) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	seated := slices.DeleteFunc(slices.Clone(a.sessions), func(other *session) bool { return other.ousted })
	if len(seated) >= maxSessions {
		idlest := slices.MinFunc(seated, func(a, b *session) int { return a.idleSince().Compare(b.idleSince()) })
		if time.Since(idlest.idleSince()) < dispensableAfter {
			a.warn("refused an S4 client", "error", errNoSeat)
			return errNoSeat
		}
		a.log.Warn("ended an idle S4 session to make room", "address", idlest.conn.RemoteAddr())
		idlest.ousted = true
		_ = idlest.conn.SetReadDeadline(time.Now())
	}
	s.out.send(framed(accepted)) // before any event can reach it
	a.setSessions(append(slices.Clone(a.sessions), s))
	return nil
}

// idleSince is when bytes last came or went.
func (s *session) idleSince() time.Time {
	if waiting := s.waitingSince.Load(); waiting != 0 {
		return time.Unix(0, max(waiting, s.out.written.Load()))
	}
	return time.Now()
}
