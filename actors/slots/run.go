package slots

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/messages"
)

// run is a batch of one tenant's tasks on a slot, or one task that has lent its slot.
type run struct {
	number   uint64
	tenant   *tenant
	instance *instance
	tasks    messages.Backlog // those still wanted and unanswered
	depth    uint32           // of its session, which may close before the run ends
	began    time.Time
	answered int64
	busy     time.Duration // on slots that it has given up

	slot  uint32    // its last, if it is lent
	since time.Time // when it got that
	lent  bool

	// Nothing that an abandoned run says is passed on.
	abandoned bool
	cut       bool
	suspect   bool
	former    *effigy // set if its nested session has ended under it
	conduct
}

var everything = []*messages.Range{{Count: math.MaxInt64}}

func (p *Pool) start(t *tenant, i *instance, tasks []*messages.Span, now time.Time) *run {
	p.lastRun++
	r := &run{number: p.lastRun, tenant: t, instance: i, depth: t.depth(), began: now}
	r.tasks.Insert(tasks...)
	p.runs[r.number] = r
	t.runs = append(t.runs, r)
	i.runs = append(i.runs, r)
	p.seat(r, now)
	p.setDeadline(r, now)
	p.toWorker(&messages.Run{
		Slot: r.slot, Number: r.number, Instance: i.id, Spans: tasks,
		PayloadLimit: t.attach.PayloadLimit, Session: t.attach.Session, Policy: t.attach.Policy,
	})
	return r
}

func (p *Pool) seat(r *run, now time.Time) {
	r.slot, r.since, r.lent = p.free[len(p.free)-1], now, false
	p.free = p.free[:len(p.free)-1]
	p.slots[r.slot] = r
	r.tenant.account.seat(r)
}

func (p *Pool) unseat(r *run, busy time.Duration) {
	if r.lent {
		return
	}
	r.lent, r.busy = true, r.busy+busy
	r.tenant.account.unseat(r, busy)
	p.timeline.add(r.slot, r.tenant.holder, r.since, r.since.Add(busy))
	p.slots[r.slot] = nil
	p.free = append(p.free, r.slot)
}

func (p *Pool) end(r *run, now time.Time) {
	delete(p.runs, r.number)
	r.tenant.runs = without(r.tenant.runs, r)
	r.instance.runs, r.instance.idleSince = without(r.instance.runs, r), now
	p.resuming, p.watched = without(p.resuming, r), without(p.watched, r)
	if r.instance.tenant != r.tenant {
		p.activate(r.instance.tenant) // it may have an update for the instance
	}
}

// Ran takes the worker's report of a run that has ended, overrun or lent its slot.
func (p *Pool) Ran(m *messages.Ran, now time.Time) {
	r := p.runs[m.Number]
	t := r.tenant
	for _, result := range m.Results {
		r.tasks.Remove(result.First, result.Count)
		r.answered += result.Count
	}
	var running []*messages.Span
	if m.Running != nil {
		running = r.tasks.Remove(m.Running.First, m.Running.Count)
	}
	t.queue.Insert(r.tasks.TakeAll()...)
	r.tasks.Insert(running...)
	if m.Running == nil || m.Lent {
		p.unseat(r, time.Duration(m.Nanos))
	}

	if !r.abandoned {
		t.answer(m.Results...)
	}
	if !r.abandoned && m.Running == nil && r.answered > 0 {
		if now.Sub(r.began) >= t.longestLost {
			t.setback, t.longestLost = 0, 0
		}
		t.pace.Add(r.answered, r.busy)
		t.report.Ran += r.answered
		t.report.BusyNanos += int64(r.busy)
	}
	if m.Running == nil {
		p.end(r, now)
	} else if r.cut = true; !r.known {
		r.known = true
		p.setDeadline(r, now)
	}
	p.activate(t)
}

// Resume takes a run's wish for a slot, now that what it waited for has come.
func (p *Pool) Resume(number uint64) {
	if r := p.runs[number]; r != nil && r.lent && !r.unwanted() && !slices.Contains(p.resuming, r) {
		p.resuming = append(p.resuming, r)
	}
}

func (p *Pool) resume(r *run, now time.Time) {
	p.resuming = without(p.resuming, r)
	p.seat(r, now)
	p.toWorker(&messages.Resume{Number: r.number, Slot: r.slot})
}

// Logs passes on a run's log lines, unless its client is too far behind.
func (p *Pool) Logs(m *messages.Logs, now time.Time) {
	r := p.runs[m.Number]
	if r == nil || r.abandoned {
		return
	}
	t, lines := r.tenant, m.Lines
	t.droppedLines += m.Dropped
	if t.unreceived >= resultCredit {
		t.droppedLines += int64(len(lines))
		return
	}
	if t.droppedLines > 0 {
		text := fmt.Sprintf("%d log lines were dropped because they came too fast", t.droppedLines)
		lines = slices.Insert(lines, 0, &messages.LogLine{Task: -1, Time: now.UnixNano(), Level: int32(hclog.Warn), Text: text})
		t.droppedLines = 0
	}
	t.pendingReport().Lines = append(t.pendingReport().Lines, lines...)
	t.unreceived += messages.Weight(nil, lines)
	p.activate(t)
}

// cutShort ends a run at its next task boundary.
func (p *Pool) cutShort(r *run) {
	if !r.cut && r.tasks.Count() > 1 {
		r.cut = true
		p.toWorker(&messages.Cut{Slot: r.slot, Number: r.number})
	}
}
