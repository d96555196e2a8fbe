package slots

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

// script drives a Pool step by step. Its worker prepares at once unless the service is "slow", and ends a run when told to.
type script struct {
	*testing.T
	pool     *Pool
	now      time.Time
	wake     time.Time
	services map[uint64]string // by instance
	slow     []uint64          // instances that are being prepared
	runs     []*messages.Run
	left     []string
	freed    []string
	results  map[string][]*messages.Span
	tasks    int64
}

func newScript(t *testing.T, slots int) *script {
	return &script{T: t, pool: NewPool(slots), now: time.Unix(1, 0), services: map[uint64]string{}, results: map[string][]*messages.Span{}}
}

func (s *script) attach(m *messages.Attach, perSlot bool) {
	s.pool.Attach(m, perSlot, func(*messages.Data) bool { return true })
	s.decide()
}

func (s *script) open(name string) { s.attach(&messages.Attach{Session: name, Service: name}, false) }

func (s *script) submit(session string) {
	s.pool.Tasks(session, []*messages.Span{{First: s.tasks, Count: 1, Packed: []byte{0}}})
	s.tasks++
	s.decide()
}

func (s *script) decide() {
	d := s.pool.Decide(s.now)
	s.wake = d.Wake
	for _, freed := range d.Freed {
		s.freed = append(s.freed, string(freed.Data.Inline))
	}
	for _, action := range slices.Clone(d.Actions) {
		switch m := action.Message.(type) {
		case *messages.Prepare:
			s.prepare(m)
		case *messages.Run:
			s.runs = append(s.runs, m)
		case *messages.Leave:
			s.left = append(s.left, s.services[m.Instance])
		case *messages.Report:
			s.results[action.Session] = append(s.results[action.Session], m.Results...)
		}
	}
}

func (s *script) prepare(m *messages.Prepare) {
	s.services[m.Instance] = m.Service
	if m.Service == "slow" {
		s.slow = append(s.slow, m.Instance)
		return
	}
	answer := &messages.Prepared{Instance: m.Instance, EnterNanos: 1}
	for _, update := range m.Updates {
		answer.Version = update.Version
	}
	s.pool.Prepared(answer, s.now)
	s.decide()
}

// finish ends the oldest run.
func (s *script) finish() {
	r := s.runs[0]
	s.runs = s.runs[1:]
	s.pool.Ran(&messages.Ran{Number: r.Number, Results: r.Spans}, s.now)
	s.decide()
}

func (s *script) crash() {
	s.runs, s.slow = nil, nil
	s.pool.Crashed(&process.Exit{Started: true, Cause: &messages.Error{Message: "crash"}}, s.now)
	s.decide()
}

func TestIdleInstancesAreEvictedLeastRecentlyUsedFirstAndComeBack(t *testing.T) {
	s := newScript(t, 1)
	for _, name := range []string{"a", "b", "c", "busy"} {
		s.open(name)
	}
	for _, name := range []string{"b", "c", "a"} {
		s.submit(name)
		s.now = s.now.Add(time.Millisecond)
		s.finish()
	}
	s.submit("busy")
	s.pool.Crowded(s.now)
	if len(s.pool.instances) != 4 {
		t.Error("an instance was evicted between two calls")
	}
	s.now = s.now.Add(minIdle)
	for range 5 {
		s.pool.Crowded(s.now)
		s.decide()
	}
	if fmt.Sprint(s.left) != "[b c a]" {
		t.Errorf("evicted %v", s.left)
	}
	s.submit("b")
	s.finish()
	if len(s.runs) != 1 || s.runs[0].Session != "b" {
		t.Errorf("after its eviction, b's task gave the runs %v", s.runs)
	}
}

func TestATimeoutNeedsNoOtherEventToFire(t *testing.T) {
	s := newScript(t, 1)
	s.attach(&messages.Attach{Session: "s", Policy: &messages.Policy{TimeoutNanos: int64(time.Second)}}, false)
	s.submit("s")
	s.now = s.wake
	s.decide()
	if len(s.results["s"]) != 1 || s.results["s"][0].Error == nil {
		t.Errorf("woken at %v, it gave %v", s.now, s.results["s"])
	}
}

func TestReplacedUpdatesAreKeptOnlyForTasksThatHaveSeenThem(t *testing.T) {
	s := newScript(t, 2)
	s.attach(&messages.Attach{Session: "s"}, true)
	for version := uint64(1); version <= 4; version++ { // one task is always running
		if err := s.pool.Update("s", &messages.Update{Version: version, Replace: true, Data: &messages.Data{Inline: fmt.Append(nil, version)}}); err != nil {
			t.Fatal(err)
		}
		s.submit("s")
		if len(s.freed) != max(int(version)-2, 0) {
			t.Fatalf("with tasks at versions %d and %d, it has freed %v", version-1, version, s.freed)
		}
		if version > 1 {
			s.finish()
		}
	}
	if fmt.Sprint(s.freed) != "[1 2 3]" {
		t.Errorf("it has freed %v", s.freed)
	}
}

func TestAConvictedChildCondemnsNoneWithOtherCommonData(t *testing.T) {
	s := newScript(t, 1)
	child := func(name, common string) {
		s.attach(&messages.Attach{Session: name, Common: &messages.Data{Inline: []byte(common)}, Policy: &messages.Policy{Depth: 1, Family: "root"}}, false)
		s.submit(name)
	}
	child("first", "bad")
	for range process.MaxStrikes {
		s.crash()
	}
	child("again", "bad")
	child("other", "good")
	if len(s.results["first"]) != 1 || len(s.results["again"]) != 1 || len(s.runs) != 1 || s.runs[0].Session != "other" {
		t.Errorf("results %v, runs %v", s.results, s.runs)
	}
}

func TestAnEnterThatWaitsOnTheGridLetsOthersRunAfterACrash(t *testing.T) {
	s := newScript(t, 1)
	s.open("slow")
	s.crash()
	s.open("needed")
	s.submit("needed")
	if len(s.runs) != 0 {
		t.Fatal("a task ran beside a suspect enter")
	}
	s.pool.Prepared(&messages.Prepared{Instance: s.slow[0], Waits: true}, s.now)
	s.decide()
	if len(s.runs) != 1 {
		t.Error("the task that it waits for does not run")
	}
}

func TestAFullPoolKeepsNothingOfClosedSessions(t *testing.T) {
	s := newScript(t, 1)
	s.open("busy")
	s.submit("busy")
	for n := range 10 {
		s.open(fmt.Sprint(n))
		s.pool.Close(fmt.Sprint(n))
		s.decide()
	}
	p := s.pool
	if sizes := []int{len(p.tenants), len(p.active), len(p.crowdedOut), len(p.accounts), len(p.lineages), len(p.instances)}; slices.Max(sizes) > 1 {
		t.Errorf("it holds %v", sizes)
	}
}
