package element

import (
	"maps"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	choreInterval = 10 * time.Second
	// originLife is far longer than two waves of a Settle.
	originLife = 10 * time.Minute
	// stalled is how old a round may be before timers wait for it, since what they write piles up meanwhile.
	stalled = time.Second
)

// schedule is the part of a lane that does things by the clock.
type schedule struct {
	wakeAt    time.Time
	choresAt  time.Time
	resendAt  time.Time // zero unless something is to be sent again
	resendAll bool
}

func (l *lane) wakeBy(t time.Time) {
	if t.Before(l.wakeAt) {
		l.wakeAt = t
	}
}

// resendSoon sends again what was refused, or with all set whatever is unacknowledged.
func (l *lane) resendSoon(all bool) {
	l.resendAll = l.resendAll || all
	l.resendIn(messages.ResendPause)
}

func (l *lane) resendIn(pause time.Duration) {
	if at := l.now.Add(pause); l.resendAt.IsZero() || at.Before(l.resendAt) {
		l.resendAt = at
		l.wakeBy(at)
	}
}

func (l *lane) tick() {
	chores := !l.now.Before(l.choresAt)
	if chores {
		l.choresAt = l.now.Add(choreInterval)
	}
	l.wakeAt = l.choresAt
	resend := !l.resendAt.IsZero() && !l.now.Before(l.resendAt)
	hold := !l.began.IsZero() && l.now.Sub(l.began) > stalled
	for _, s := range l.shards {
		if s.handedOver {
			continue
		}
		if resend {
			for _, o := range s.outboxes {
				if o.Rewind(l.resendAll) {
					l.offer(o)
				}
			}
		}
		if !hold {
			s.runTimers()
			s.schedule()
		}
		if chores {
			s.doChores()
		}
	}
	if hold {
		l.wakeBy(l.now.Add(messages.ResendPause))
	}
	if resend {
		l.resendAt, l.resendAll = time.Time{}, false
	} else if !l.resendAt.IsZero() {
		l.wakeBy(l.resendAt)
	}
	l.throttle()
}

// due is the first multiple of a timer's period after it last ran. Ticks that were missed run as one.
func (s *shard) due(timer int) time.Time {
	period := s.kind.Timers[timer]
	due := time.Unix(0, s.ticks[timer]-s.ticks[timer]%int64(period)).Add(period)
	if due.Before(s.kind.heldUntil) {
		return s.kind.heldUntil
	}
	return due
}

func (s *shard) sweepAt() time.Time { return s.swept.Add(max(s.kind.TTL/2, 100*time.Millisecond)) }

func (s *shard) schedule() {
	for timer := range s.kind.Timers {
		s.lane.wakeBy(s.due(timer))
	}
	if s.kind.TTL > 0 {
		s.lane.wakeBy(s.sweepAt())
	}
}

func (s *shard) runTimers() {
	now := s.lane.now
	for timer := range s.kind.Timers {
		if !now.Before(s.due(timer)) {
			s.ticks[timer] = now.UnixNano()
			s.visit(messages.Timer, uint32(timer), func(*entry) bool { return true })
		}
	}
	if s.kind.TTL > 0 && !now.Before(s.sweepAt()) {
		s.swept = now
		s.visit(messages.Expire, 0, func(e *entry) bool { return s.expired(e, now.UnixNano()) })
	}
}

// visit delivers to the chosen PEs, in one record, so that a tick reaches all of them or none.
func (s *shard) visit(kind messages.DeliveryKind, route uint32, chosen func(*entry) bool) {
	var parts []*messages.Part
	for key, e := range s.entries {
		if !chosen(e) {
			continue
		}
		if len(parts) == 0 || len(parts[len(parts)-1].Packed) >= messages.PartBytes {
			parts = append(parts, &messages.Part{Shard: s.id, Origin: uint64(messages.ShardType(s.id))})
		}
		part := parts[len(parts)-1]
		part.Packed = messages.AppendDelivery(part.Packed, kind, route, key, nil)
	}
	for _, part := range parts {
		s.lane.batch.run(s, part, &messages.Row{}, time.Time{})
	}
	if len(parts) > 0 {
		s.write()
	}
}

func (s *shard) doChores() {
	now := s.lane.now
	oldest := now.Add(-messages.RowLife).UnixNano()
	for sender, row := range s.rows {
		// A durable shard may send a part again after any absence, so its row stays.
		if sender&messages.Transient != 0 && row.Seen < oldest {
			s.forget(sender)
		}
	}
	maps.DeleteFunc(s.remembered, func(_ string, known *messages.Remembered) bool { return known.At < oldest })
	maps.DeleteFunc(s.origins, func(_ uint64, o *origin) bool { return o.open == 0 && now.Sub(o.at) > originLife })
	for _, o := range s.outboxes {
		if o.Stalled() && o.Rewind(true) {
			s.lane.offer(o)
		}
	}
	if len(s.changes.Rows)+len(s.changes.Outboxes) > 0 {
		s.write()
	}
	s.answerSubscribers()
}
