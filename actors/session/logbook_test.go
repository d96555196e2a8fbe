package session

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

func TestLogbookIsBoundedAndOneFailingSessionHidesNoOther(t *testing.T) {
	var l Logbook
	fail := func(session string, task int64) {
		span := &messages.Span{First: task, Count: 1, Error: &messages.Error{Stack: strings.Repeat("x", 2*stackBytes)}}
		l.note(&messages.Open{Session: session, Service: &messages.Signature{Name: "s"}}, &messages.Results{Spans: []*messages.Span{span}}, time.Time{})
	}
	fail("quiet", 7)
	for task := range int64(100) {
		fail("loud", task)
	}
	var kept []string
	for _, f := range l.Recollect().Failures {
		kept = append(kept, fmt.Sprint(f.Session, f.Task))
		if len(f.Error.Stack) > stackBytes+10 {
			t.Errorf("a stack has %d bytes", len(f.Error.Stack))
		}
	}
	if got := strings.Join(kept, " "); got != "quiet7 loud97 loud98 loud99" {
		t.Errorf("it has kept %s", got)
	}
	for i := range 100 {
		fail(fmt.Sprint(i), 0)
		l.End(&messages.Sessions_Session{Id: fmt.Sprint(i)}, time.Time{})
	}
	if r := l.Recollect(); len(r.Failures) != keptFailures || len(r.Ended) != keptEnded || r.Outcomes["s"].Failed != 201 {
		t.Errorf("%d failures, %d ended, outcomes %v", len(r.Failures), len(r.Ended), r.Outcomes)
	}
}
