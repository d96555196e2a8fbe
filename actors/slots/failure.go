package slots

import (
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// failureMemory is how long a failed Update answers for later tasks. After
	// that it is tried again, in case the cause has passed.
	failureMemory = time.Second
	// The pause after a failed enter doubles between these.
	firstEnterPause = 250 * time.Millisecond
	maxEnterPause   = time.Minute
)

// failure is an Update that did not succeed. It would fail on any node, so it fails the tasks that need it.
type failure struct {
	cause   *messages.Error
	version uint64
	seen    time.Time
}

// entering is an enter that does not succeed. The fault may be this node's, so its tasks go elsewhere.
type entering struct {
	failures uint32 // in a row
	cause    *messages.Error
	retryAt  time.Time
}

func (t *tenant) enterFailed(cause *messages.Error, times uint32, now time.Time) {
	e := &t.entering
	if now.Before(e.retryAt) { // instances that were entered side by side fail as one
		return
	}
	e.failures, e.cause = e.failures+times, cause
	e.retryAt = now.Add(messages.Backoff(firstEnterPause, maxEnterPause, e.failures))
	t.pendingReport()
}

// refusing reports whether the session is to keep its tasks away for now.
func (t *tenant) refusing() bool {
	return t.entering.failures > 0 && t.borrowable() == 0 && !slices.ContainsFunc(t.instances, func(i *instance) bool { return i.entered })
}

func (t *tenant) applyFailure(now time.Time) {
	if t.refusing() {
		t.announced = false
		if tasks := slices.Concat(t.queue.TakeAll(), t.suspects.TakeAll()); len(tasks) > 0 {
			t.pendingReport().Returned = append(t.pendingReport().Returned, messages.Ranges(tasks)...)
		}
	}
	f := t.failure
	if f == nil {
		return
	}
	live := t.history.Live()
	needed := len(live) > 0 && live[0].Version <= f.version && f.version <= t.history.Version()
	if !needed || now.Sub(f.seen) > failureMemory {
		t.failure = nil
		return
	}
	t.announce()
	t.fail(t.queue.TakeAll(), 1, f.cause)
	t.fail(t.suspects.TakeAll(), 1, f.cause)
}
