package transport

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Alarm wakes an actor at the earliest time that it has asked for. It belongs to that actor.
type Alarm struct {
	timer *time.Timer
	at    time.Time // zero unless it is set
}

// Ring is the message of an Alarm. The actor must call Rang for it.
type Ring struct{}

// NewAlarm makes one that is not set.
func NewAlarm(ctx actor.Context) *Alarm {
	post := Poster(ctx)
	a := &Alarm{timer: time.AfterFunc(time.Hour, func() { post(Ring{}) })}
	a.Stop()
	return a
}

// Set does nothing for a zero time, or if the alarm is set to ring sooner.
func (a *Alarm) Set(at time.Time) {
	if !at.IsZero() && (a.at.IsZero() || at.Before(a.at)) {
		a.at = at
		a.timer.Reset(time.Until(at))
	}
}

// Rang lets the alarm be set again.
func (a *Alarm) Rang() { a.at = time.Time{} }

// Stop keeps it from ringing.
func (a *Alarm) Stop() { a.timer.Stop() }
