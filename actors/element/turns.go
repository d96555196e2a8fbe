package element

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// slice is how long a lane handles parts before it turns to its messages, so
	// that a flood for a slow PE holds up neither commits, reads nor other shards.
	slice = 20 * time.Millisecond
	// sliceGap lets the lane's reader in between slices.
	sliceGap = 100 * time.Microsecond
)

// turns is the part of a lane that shares its time among shards with parts left over.
type turns struct {
	sliceEnd time.Time
	waiting  []*shard // those with an inbox, next first
}

type arrival struct {
	from uint64
	part *messages.Part
}

func (l *lane) receive(from uint64, part *messages.Part) {
	s := l.serving(part.Shard)
	switch {
	case s == nil && part.Number > 0:
		l.acknowledge(from, messages.Refusal(part))
	case s == nil:
	case len(s.inbox) == 0 && l.batch.call.Now.Before(l.sliceEnd) && s.receive(from, part):
	default:
		s.await(from, part)
	}
}

// await keeps a part for the shard's turn.
func (s *shard) await(from uint64, part *messages.Part) {
	if at := slices.IndexFunc(s.inbox, func(a arrival) bool { return a.part.Sender == part.Sender && a.part.Number == part.Number }); at >= 0 {
		s.inbox[at].from = from // the way that the first copy came may have broken
		return
	}
	s.inbox = append(s.inbox, arrival{from, part})
	if len(s.inbox) == 1 {
		s.lane.waiting = append(s.lane.waiting, s)
	}
}

// takeTurns gives each waiting shard one part at a time, until the slice ends.
func (l *lane) takeTurns() {
	for len(l.waiting) > 0 && l.clock().Before(l.sliceEnd) {
		s := l.waiting[0]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
		if l.serving(s.id) != s { // its senders send again when they see the new table
			continue
		}
		if next := s.inbox[0]; s.receive(next.from, next.part) {
			s.inbox[0], s.inbox = arrival{}, s.inbox[1:]
		}
		if len(s.inbox) > 0 {
			l.waiting = append(l.waiting, s)
		}
	}
}
