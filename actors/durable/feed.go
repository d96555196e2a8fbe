package durable

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// The crew holds about this much of the backlog. The rest stays on disk.
	windowTasks = 256 << 10
	windowBytes = 32 << 20
	// readBytes of boxes are read at a time.
	readBytes = 4 << 20
	// troublePause is how long tasks that no node can run wait before they are tried again.
	troublePause = 10 * time.Second
	// A disk that fails the common data is tried again after spoiledPause. Clients hear of it after maxSpoilings with no result between.
	spoiledPause = time.Second
	maxSpoilings = 15
)

// feeding is the part of a session's actor that gets its tasks run.
type feeding struct {
	crew       *session.Crew // nil while there is neither work nor a client
	fed        int64         // the index after the last task that it has been given
	fedVersion uint64
	reading    bool
	winding    bool

	trouble   error // why the last crew gave up
	retryAt   time.Time
	spoilings int
}

// work keeps the crew supplied, and shelves what it has done.
func (a *sessionActor) work(now time.Time) {
	if a.crew == nil && a.ledger.tasks.Count() > 0 {
		if now.Before(a.retryAt) {
			a.alarm.Set(a.retryAt)
			return
		}
		a.hire()
	}
	if a.crew == nil {
		return
	}
	a.feed()
	wake, err := a.crew.Act(a.ctx, now, a.fromCrew)
	a.alarm.Set(wake)
	switch {
	case err != nil:
		a.pause(err, now)
	case a.holder == nil && a.ledger.tasks.Count() == 0:
		a.disband()
	}
}

// windDown lets the running tasks finish and their results commit, so that the shard can move without repeating any.
func (a *sessionActor) windDown(now time.Time) {
	running := a.crew != nil && a.crew.WindDown()
	if a.crew != nil {
		_, _ = a.crew.Act(a.ctx, now, a.fromCrew) // it starts nothing, so it can neither fail nor need waking
	}
	a.winding = running || (a.crew != nil && (a.writing || a.ledger.dirty))
	if !a.winding && a.crew != nil {
		a.crew.Leave(a.ctx)
		a.crew = nil
	}
}

func (a *sessionActor) hire() {
	l := a.ledger
	a.crew, a.fed, a.fedVersion, a.reading = session.NewCrew(a.config.Config, &messages.Open{
		Session: l.open.Session, Generation: a.tenure.Epoch, Service: l.open.Service, Common: l.open.Common,
		Pinned: l.open.Pinned, Policy: l.open.Policy, Durable: l.open.Durable, Version: l.history.Version(),
	}), 0, 0, false
	crew := a.crew
	crew.Holdings.OnSpoiled = func(cause error) {
		a.later(func() {
			if a.crew != crew {
				return
			}
			a.disband() // the next crew reads the blob from the journal again
			a.retryAt = time.Now().Add(spoiledPause)
			a.spoilings++
			if a.spoilings > maxSpoilings {
				a.trouble = cause
			}
		})
	}
	a.restore(0, l.open.Common)
}

func (a *sessionActor) disband() {
	if a.crew != nil {
		a.crew.Close(a.ctx)
		a.crew.Leave(a.ctx)
		a.crew = nil
	}
}

// pause keeps the tasks for later, and tells the clients that wait for them.
func (a *sessionActor) pause(cause error, now time.Time) {
	a.disband()
	a.trouble, a.retryAt = cause, now.Add(troublePause)
	a.alarm.Set(a.retryAt)
	if h := a.holder; h != nil && !h.blocked && len(take(a.ledger.tasks.From(h.awaited), 1)) > 0 {
		a.sendOffOnceStored(h, cause)
	}
}

func (a *sessionActor) feed() {
	l, crew := a.ledger, a.crew
	a.feedUpdates(l.history.Version())
	for !a.reading && !a.ending {
		if tasks, bytes := crew.Load(); (tasks >= windowTasks || bytes >= windowBytes) && !crew.Hungry() {
			return
		}
		boxes := take(l.tasks.From(a.fed), readBytes)
		if len(boxes) == 0 {
			a.feedUpdates(l.history.Latest())
			return
		}
		a.reading = true
		l.tasks.Read(a.tenure, boxes, a.later, func(spans []*messages.Span, err error) {
			if a.crew != crew {
				return
			}
			a.reading = false
			for i := 0; i < len(boxes) && err == nil; i++ {
				a.feedUpdates(boxes[i].Version)
				a.fed, err = boxes[i].All.End(), crew.Submit(boxes[i].Contents(spans[i], 0))
			}
			if err != nil {
				a.fail(err)
			}
		})
	}
}

// feedUpdates holds back those after a version, or a pinned session would pass them on before it has the tasks that they wait for.
func (a *sessionActor) feedUpdates(version uint64) {
	updates := a.ledger.history.All()
	next := sort.Search(len(updates), func(i int) bool { return updates[i].Version > a.fedVersion })
	for _, update := range updates[next:] {
		if update.Version > version {
			return
		}
		a.fedVersion = update.Version
		a.restore(update.Version, update.Data)
		if err := a.crew.Update(update); err != nil {
			a.fail(err)
		}
	}
}

func (a *sessionActor) fromCrew(message messages.Message) {
	results, ok := message.(*messages.Results)
	if !ok {
		return
	}
	if len(results.Spans) > 0 {
		a.trouble, a.spoilings = nil, 0
		a.ledger.answer(results.Node, results.Spans)
	}
	if weight, crew := messages.Weight(results.Spans, results.Lines), a.crew; weight > 0 {
		a.afterCommit = append(a.afterCommit, func() { crew.Received(weight) })
	}
	if h := a.holder; h != nil && h.unreceived < pushBytes && (len(results.Lines) > 0 || results.Held != h.held) {
		h.unreceived, h.held = h.unreceived+messages.Weight(nil, results.Lines), results.Held
		a.ctx.Request(h.relay, &messages.Results{Node: results.Node, Lines: results.Lines, Held: h.held})
	}
}

// take collects boxes until they fill some bytes.
func take(boxes iter.Seq[*shelf.Box], bytes int64) []*shelf.Box {
	return slices.Collect(func(yield func(*shelf.Box) bool) {
		for box := range boxes {
			bytes -= box.Size
			if !yield(box) || bytes <= 0 {
				return
			}
		}
	})
}
