//go:build linux

package history

import (
	"fmt"
	"slices"
)

// Promises is how many there are. They are numbered from 1, as in docs/guarantees.md.
const Promises = 13

// Verdict is what the history shows of one promise.
type Verdict struct {
	Cases      int // in which it could have been broken
	Violations []string
}

// Report has a verdict for each promise. The one at 0 is on the grid's staying up and recovering.
type Report [Promises + 1]Verdict

type checker struct {
	*History
	report Report
}

// Check judges a history.
func Check(h *History) Report {
	c := &checker{History: h}
	c.report[0].Cases = len(h.Faults)
	for _, t := range h.Troubles {
		c.expect(t.Promise, false, "at %v: %s", t.At, t.What)
	}
	c.sessions()
	c.counters()
	c.fanOuts()
	c.chains()
	c.queues()
	return c.report
}

func (c *checker) expect(promise int, holds bool, otherwise string, args ...any) {
	verdict := &c.report[promise]
	if verdict.Cases++; !holds {
		verdict.Violations = append(verdict.Violations, fmt.Sprintf(otherwise, args...))
	}
}

func (s Span) overlaps(other Span) bool { return s.Began <= other.Ended && other.Began <= s.Ended }

func (c *checker) calm(s Span) bool {
	return !slices.ContainsFunc(c.Faults, func(f Fault) bool { return f.overlaps(s) })
}

func groupBy[K comparable, R any](records []R, keyOf func(R) K) map[K][]R {
	groups := map[K][]R{}
	for _, r := range records {
		groups[keyOf(r)] = append(groups[keyOf(r)], r)
	}
	return groups
}
