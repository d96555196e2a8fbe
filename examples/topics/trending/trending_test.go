package trending

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func want(t *testing.T, err error, got any, want string) {
	t.Helper()
	if err != nil || fmt.Sprint(got) != want {
		t.Fatalf("got %v and %v, want %s", got, err, want)
	}
}

func TestEachHashtagIsSeenInLowerCase(t *testing.T) {
	pe := gridtest.NewElement(t, Extractors, "node")
	err := gridtest.Send(pe, Statuses, Status{"#Go, # and ##go2#Café or #cafe\u0301 #"})
	want(t, err, gridtest.Emitted(pe, seen), "[{go 1} {go2 1} {café 1} {café 1}]")
}

func TestATotalIsReportedFromFourOnWhenItHasChanged(t *testing.T) {
	pe := gridtest.NewElement(t, Counters, "go")
	for _, step := range []struct {
		count   int64
		reports string
	}{{3, "[]"}, {1, "[{go 4}]"}, {0, "[]"}, {2, "[{go 6}]"}} {
		err := errors.Join(gridtest.Send(pe, seen, Topic{"go", step.count}), pe.Advance(5*time.Second))
		want(t, err, gridtest.Emitted(pe, aggregated), step.reports)
	}
}

func TestTheTopTenAreByTheirLatestTotals(t *testing.T) {
	pe := gridtest.NewElement(t, Rankers, ReportKey)
	var err error
	for i, name := range "abcdefghijklak" {
		err = errors.Join(err, gridtest.Send(pe, aggregated, Topic{string(name), int64(i + 4)}))
	}
	err = errors.Join(err, pe.Advance(10*time.Second))
	want(t, err, gridtest.Emitted(pe, Reports), "[{[{k 17} {a 16} {l 15} {j 13} {i 12} {h 11} {g 10} {f 9} {e 8} {d 7}]}]")
}
