package s4

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// waitBehind returns how long a new session waits for another.
func waitBehind(other *session) time.Duration {
	a, began := &Adapter{ctx: context.Background()}, time.Now()
	s := newSession(a, nil)
	a.sessions = []*session{other, s}
	s.followOthers()
	waited := time.Since(began)
	time.Sleep(quiet) // for its watcher to end
	return waited
}

func TestOnlyOneSessionWaitsForAFloodOrForAnEventThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flood, stuck := &session{writes: true}, &session{writes: true}
		stuck.ended.Store(true)
		stuck.received.Store(1)
		for other, limit := range map[*session]time.Duration{flood: drainTime, stuck: precedence} {
			if first, second := waitBehind(other), waitBehind(other); first < limit || first > limit+quiet || second > 3*quiet {
				t.Errorf("they waited %v and %v, want %v and next to nothing", first, second, limit)
			}
		}
	})
}

func TestNoSessionWaitsForAClientThatGoesOnSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := &session{writes: true}
		other.waitingSince.Store(time.Now().UnixNano())
		other.received.Store(1)
		const pause = 10 * time.Millisecond
		time.AfterFunc(pause, func() { other.received.Add(1) })
		if waited := waitBehind(other); waited < pause || waited > pause+2*quiet {
			t.Errorf("it waited %v, want until the next event after %v", waited, pause)
		}
	})
}
