//go:build linux

package history

import (
	"slices"
	"testing"
	"time"
)

// sound is a short history in which every promise is tried, and none is broken.
func sound() *History {
	result := func(index int64, version uint64, updates ...uint64) Result {
		return Result{Session: "s", Index: index, Version: version, Sight: Sight{Task: Task{index, version}, Sum: 7, Updates: updates}}
	}
	access := func(began Time, volatile bool, life uint64, value int64) []Access {
		a := Access{Span: Span{began, began + 1}, Key: "k", Volatile: volatile, Adds: true, Unknown: true}
		return []Access{a, {Span: a.Span, Key: "k", Volatile: volatile, Adds: true, Count: Count{life, value}}}
	}
	news, job := func(n int64) Message { return Message{"news", "p", n} }, Message{"jobs", "p", 1}
	return &History{
		Faults:    []Fault{{Span: Span{time.Hour, time.Hour + 1}}},
		Transfers: []Transfer{{Span{1, 2}, 6, 1, true, 1000}, {Span{1, 2}, 1, 2, false, 1000}},
		Losses:    []Loss{{Span{0, 0}, 0}, {Span{50, 50}, 1}},
		Sessions:  []Session{{Name: "s", Pinned: true, Bytes: 1000, Sum: 7, Replaces: []bool{false, true}}, {Name: "lone", Lone: true}},
		Results:   []Result{result(0, 1, 1), result(1, 2, 2)},
		Instances: []Instance{{1, "s", "w", false}, {11, "s", "w", true}, {time.Minute, "lone", "w", false}},

		Submissions: []Submission{{"s", 10, 2}, {"lone", 20, 0}},
		Accesses:    slices.Concat(access(0, false, 1, 1), access(10, false, 1, 2), access(10, true, 1, 1), access(20, true, 1, 2), access(30, true, 2, 1)),
		FanOuts:     []FanOut{{Span: Span{20, 21}, Found: []string{"k"}, Values: []int64{2}}},
		Emissions:   []Emission{{1, "e", 5, 1, false}, {2, "e", 5, 1, true}},
		Tallies:     []Tally{{Span{3, 4}, "e", true, Chain{Good: 5, Replayed: 1}}},
		Letters:     []Letter{{"e", 1}},

		Posts: []Post{{Span{1, 2}, news(1)}, {Span{2, 3}, news(2)}, {Span{2, 3}, job}},
		Listeners: []Listener{
			{Name: "quick", Queue: "news"}, {Name: "stuck", Queue: "news", Stuck: true},
			{Name: "first", Queue: "jobs", Grouped: true}, {Name: "second", Queue: "jobs", Grouped: true},
		},
		Handlings: []Handling{{2, "quick", news(1)}, {3, "quick", news(2)}, {8, "stuck", news(1)}, {9, "stuck", news(2)}, {3, "first", job}},
	}
}

func TestASoundHistoryTriesEveryPromiseAndBreaksNone(t *testing.T) {
	for promise, verdict := range Check(sound()) {
		if verdict.Cases == 0 || len(verdict.Violations) > 0 {
			t.Errorf("promise %d: %+v", promise, verdict)
		}
	}
}

func TestTheCheckerNoticesEachKindOfViolation(t *testing.T) {
	for _, test := range []struct {
		what    string
		promise int
		edit    func(*History)
	}{
		{"no recovery", 0, func(h *History) { h.Troubles = []Trouble{{}} }},
		{"no result", 1, func(h *History) { h.Results = h.Results[1:] }},
		{"two results", 1, func(h *History) { h.Results = append(h.Results, h.Results[0]) }},
		{"a second enter", 2, func(h *History) { h.Instances = append(h.Instances, h.Instances[2]) }},
		{"other data", 3, func(h *History) { h.Results[0].Sight.Sum++ }},
		{"data that leaves twice", 3, func(h *History) { h.Transfers[1].FromClient = true }},
		{"data that arrives twice", 3, func(h *History) { h.Transfers = append(h.Transfers, h.Transfers[1]) }},
		{"a missed update", 4, func(h *History) { h.Results[0].Sight.After++ }},
		{"a later update than was pinned", 4, func(h *History) { h.Results[0].Sight.After-- }},
		{"half an update", 4, func(h *History) { h.Results[0].Sight.Halfway = true }},
		{"a replaced update", 5, func(h *History) { h.Results[1].Sight.Updates = []uint64{1, 2} }},
		{"an instance that leaves early", 6, func(h *History) { h.Instances[1].At = 5 }},
		{"a needless cold node", 6, func(h *History) { h.Instances = append(h.Instances, Instance{13, "lone", "other", false}) }},
		{"a lost write", 7, func(h *History) { h.Accesses[3].Value = 1 }},
		{"a stale read", 7, func(h *History) { h.FanOuts[0].Values[0] = 1 }},
		{"a write that counts twice", 7, func(h *History) { h.FanOuts[0].Values[0] = 3 }},
		{"a lost event", 8, func(h *History) { h.Tallies[0].Good-- }},
		{"a repeated event", 8, func(h *History) { h.Tallies[0].Good++ }},
		{"events out of order", 8, func(h *History) { h.Tallies[0].Disorder = []int64{3} }},
		{"a failure's trace", 9, func(h *History) { h.Tallies[0].Traces++ }},
		{"a missing dead letter", 9, func(h *History) { h.Letters, h.Tallies[0].Replayed = nil, 0 }},
		{"a replay that counts twice", 9, func(h *History) { h.Tallies[0].Replayed++ }},
		{"a PE that is left out", 10, func(h *History) { h.FanOuts[0].Found = nil }},
		{"a PE that counts twice", 10, func(h *History) { h.FanOuts[0].Found, h.FanOuts[0].Values = []string{"k", "k"}, []int64{2, 2} }},
		{"a silent loss", 11, func(h *History) { h.Losses[1].Shards = 0 }},
		{"two owners", 11, func(h *History) {
			read := func(at Time, life uint64, value int64) Access {
				return Access{Span: Span{at, at + 1}, Key: "k", Volatile: true, Count: Count{life, value}}
			}
			h.Accesses = append(h.Accesses, read(35, 1, 2), read(40, 2, 1))
		}},
		{"a lost message", 12, func(h *History) { h.Handlings = h.Handlings[:4] }},
		{"a repeated message", 12, func(h *History) { h.Handlings = append(h.Handlings, h.Handlings[4]) }},
		{"messages out of order", 12, func(h *History) { slices.Reverse(h.Handlings[:2]) }},
		{"a listener that is passed over", 13, func(h *History) { h.Handlings = h.Handlings[1:] }},
		{"a listener that is held up", 13, func(h *History) { h.Handlings[1].At = 9 }},
		{"a group with two copies", 13, func(h *History) { h.Handlings = append(h.Handlings, Handling{4, "second", h.Posts[2].Message}) }},
	} {
		h := sound()
		if test.edit(h); len(Check(h)[test.promise].Violations) == 0 {
			t.Errorf("%s does not break promise %d", test.what, test.promise)
		}
	}
}

func TestShortWaitsTogetherMayWarmAColdNode(t *testing.T) {
	h := sound()
	for index := range int64(3) {
		h.Results = append(h.Results, Result{Span: Span{0, leastWarming / 2}, Session: "lone", Index: index, Sight: Sight{Task: Task{Index: index}}})
	}
	h.Instances = append(h.Instances, Instance{13, "lone", "other", false})
	if violations := Check(h)[6].Violations; len(violations) > 0 {
		t.Error(violations)
	}
}
