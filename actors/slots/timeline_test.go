package slots

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

var timelineStart = time.Unix(1e9, 0)

// sharesAt is who had a row in the tick that ended some ticks ago.
func sharesAt(use *messages.SlotUse, row int, ago uint32) map[string]uint32 {
	shares, r := map[string]uint32{}, use.Rows[row]
	for i, tick := range r.Ticks {
		if tick == Ticks-1-ago {
			shares[use.Holders[r.Holders[i]].Session] = r.Shares[i]
		}
	}
	return shares
}

func TestTimelineShowsWhoHadASlotAndWhoStillHasIt(t *testing.T) {
	p := NewPool(2)
	p.timeline.add(0, holder{session: "a"}, timelineStart, timelineStart.Add(Tick+Tick/4))
	p.slots[0] = &run{tenant: &tenant{holder: holder{session: "b"}}, since: timelineStart.Add(Tick + Tick/2)}
	now := timelineStart.Add(3 * Tick)
	for ago, want := range []map[string]uint32{{"b": 1000}, {"a": 250, "b": 500}, {"a": 1000}, {}} {
		if got := sharesAt(p.Use(2, now), 0, uint32(ago)); !maps.Equal(got, want) {
			t.Errorf("%d ticks ago: got %v, want %v", ago, got, want)
		}
	}
	if folded := p.Use(1, now); len(folded.Rows) != 1 || sharesAt(folded, 0, 0)["b"] != 500 {
		t.Errorf("two slots in one row: %v", folded)
	}
}

func TestTimelineStaysSmallHoweverOftenSlotsChangeHands(t *testing.T) {
	p, now := NewPool(1), timelineStart
	for i := range 3 * Ticks * 50 {
		p.timeline.add(0, holder{session: fmt.Sprint(i)}, now, now.Add(Tick/50))
		now = now.Add(Tick / 50)
	}
	use := p.Use(1, now)
	if got := len(use.Rows[0].Ticks); got != Ticks*(maxStints+1) {
		t.Errorf("the row has %d stints", got)
	}
	if got := sharesAt(use, 0, 0)[""]; got != 1000-20*maxStints {
		t.Errorf("the other sessions have %d thousandths", got)
	}
	if later := p.Use(1, now.Add((Ticks+1)*Tick)); len(later.Holders) > 0 || later.BusyNanos != int64(3*Ticks*Tick) {
		t.Errorf("once it has all passed: %v", later)
	}
}
