package worker

import (
	"context"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// loan is the part of a run whose task waits on the grid without its slot. The run's lock guards it.
type loan struct {
	// relieved is set once another goroutine serves the slot where the run started.
	relieved bool
	lent     bool
	waits    int           // of the task's goroutines
	granted  chan struct{} // set while it has asked for a slot
}

// lend gives up the slot for one wait. Only the last wait to end asks for a slot again.
func (r *run) lend(task context.Context) (resume func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if task.Err() != nil { // the task has returned, or is about to
		return func() {}
	}
	r.waits++
	if !r.lent {
		r.vacate()
	}
	return func() {
		if granted := r.askForSlot(); granted != nil {
			select {
			case <-granted:
			case <-task.Done():
			}
		}
	}
}

// vacate is called with the lock held.
func (r *run) vacate() {
	if r.finished {
		return
	}
	if !r.relieved {
		r.relieved = true
		r.slot.worker.lent.Store(r.number, r)
		go r.slot.read()
	}
	r.cut = true
	r.report(&messages.Range{First: r.current, Count: 1}, true)
	r.lent = true
}

func (r *run) askForSlot() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waits--
	if r.waits > 0 || !r.lent || r.finished {
		return nil
	}
	if r.granted == nil {
		r.granted = make(chan struct{})
		r.slot.link.Send(messages.Frame{Body: &messages.Resume{Number: r.number}})
	}
	return r.granted
}

func (r *run) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.granted)
	r.lent, r.granted, r.seated = false, nil, time.Now()
	if r.waits > 0 {
		r.vacate()
	}
}
