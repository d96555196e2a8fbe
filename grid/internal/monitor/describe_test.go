package monitor

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/messages"
)

// surveyOf has a node for each inspection, named a, b and so on.
func surveyOf(second int64, inspections ...*messages.Inspection) *survey {
	s := &survey{at: time.Unix(second, 0), status: client.Status{Elements: []client.ElementStatus{{Name: "pe"}}}}
	for i, inspection := range inspections {
		name := string(rune('a' + i))
		s.status.Nodes = append(s.status.Nodes, client.NodeStatus{Name: name, State: "alive", Slots: 2})
		s.reports = append(s.reports, report{gossip.Member{ID: name, Name: name}, inspection})
	}
	return s
}

func working(done, handled int64) *messages.Inspection {
	pe := messages.NameHash("pe")
	return &messages.Inspection{
		Sessions: &messages.Sessions{Sessions: []*messages.Sessions_Session{
			{Id: "s", Service: "x", Tally: &messages.Tally{Submitted: 100, Done: done}, Running: 2, TaskNanos: 5e8},
		}},
		Census: &messages.Census{
			Handled: map[uint32]int64{pe: handled},
			Shards:  []*messages.Census_Shard{{Id: messages.ShardID(pe, 9), Handled: handled}},
		},
	}
}

func TestRatesAndBacklogFollowTheCounts(t *testing.T) {
	var trend trend
	trend.describe(surveyOf(0, working(10, 1000)))
	s := trend.describe(surveyOf(2, working(30, 1600)))
	if s.Sessions[0].Rate != 10 || s.EventRate != 300 || s.Nodes[0].EventRate != 300 || s.Elements[0].Hot[0] != (Shard{Index: 9, Node: "a", Rate: 300}) {
		t.Errorf("rates: %+v", s)
	}
	if want := (demand{sessions: 1, waiting: 68, running: 2, seconds: 34}); s.services["x"] != want {
		t.Errorf("demand is %+v, want %+v", s.services["x"], want)
	}
	s = trend.describe(surveyOf(3, working(30, 5)))
	if s.EventRate != 0 {
		t.Errorf("after a worker's restart the rate is %v", s.EventRate)
	}
}

func TestMovingSessionCountsOnceAndSilentNodeIsNamed(t *testing.T) {
	left := &messages.Inspection{Past: &messages.Recollection{Ended: []*messages.Recollection_Ended{{Session: &messages.Sessions_Session{Id: "s"}}}}}
	s := new(trend).describe(surveyOf(0, left, working(0, 0), working(0, 0), nil))
	if len(s.Sessions) != 1 || !s.Sessions[0].Ended.IsZero() || s.Backlog != 98 {
		t.Errorf("sessions %+v, backlog %d", s.Sessions, s.Backlog)
	}
	if !s.Nodes[3].Silent || len(s.Warnings) != 1 {
		t.Errorf("nodes %+v, warnings %q", s.Nodes, s.Warnings)
	}
}

func TestCostlyReadRunsSeldomAndKeepsItsLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c costly[int]
		var group sync.WaitGroup
		reads := 0
		read := func(ctx context.Context) (int, time.Duration, error) {
			reads++
			if reads > 1 {
				<-ctx.Done()
			}
			return reads, time.Minute, ctx.Err()
		}
		for range 65 {
			began := time.Now()
			if got, _ := c.get(t.Context(), &group, read); got != 1 || time.Since(began) > costlyWait {
				t.Fatalf("got %d after %v", got, time.Since(began))
			}
			time.Sleep(time.Second)
		}
		group.Wait()
		if got, err := c.get(t.Context(), &group, read); got != 1 || reads != 2 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %d, %v after %d reads", got, err, reads)
		}
	})
}
