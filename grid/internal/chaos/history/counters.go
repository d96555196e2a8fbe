//go:build linux

package history

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

type counter struct {
	key      string
	volatile bool
}

func (c *checker) counters() {
	accesses := slices.Clone(c.Accesses)
	for _, f := range c.FanOuts {
		for at, key := range f.Found {
			accesses = append(accesses, Access{Span: f.Span, Key: key, Count: Count{Value: f.Values[at]}})
		}
	}
	for which, all := range groupBy(accesses, func(a Access) counter { return counter{a.Key, a.Volatile} }) {
		byOutcome := groupBy(all, func(a Access) bool { return a.Unknown })
		tried, answered := byOutcome[true], byOutcome[false]
		if !which.volatile {
			c.linearizable(7, tried, answered)
			continue
		}
		lives := groupBy(answered, func(a Access) uint64 { return a.Life })
		for _, life := range lives {
			c.linearizable(11, tried, life)
		}
		c.livesFollowLosses(slices.Collect(maps.Values(lives)))
	}
}

func byEnd(a, b Access) int   { return cmp.Compare(a.Ended, b.Ended) }
func byStart(a, b Access) int { return cmp.Compare(a.Began, b.Began) }

// linearizable needs no search, since a counter's values give the order of its calls.
func (c *checker) linearizable(promise int, tried, answered []Access) {
	ended := slices.SortedFunc(slices.Values(answered), byEnd)
	slices.SortFunc(tried, byStart)
	var highest Access // of those that have ended
	added := map[int64]Access{}
	for _, a := range slices.SortedFunc(slices.Values(answered), byStart) {
		for ; len(ended) > 0 && ended[0].Ended < a.Began; ended = ended[1:] {
			if ended[0].Value > highest.Value {
				highest = ended[0]
			}
		}
		c.expect(promise, a.Value > highest.Value || (a.Value == highest.Value && !a.Adds), "%+v came after %+v", a, highest)
		if twin, taken := added[a.Value]; a.Adds && taken {
			c.expect(promise, false, "%+v and %+v got the same value", a, twin)
		} else if a.Adds {
			added[a.Value] = a
		}
		if begun := sort.Search(len(tried), func(i int) bool { return tried[i].Began > a.Ended }); a.Value > int64(begun) {
			c.expect(promise, false, "%+v counts more than the %d calls that had begun", a, begun)
		}
	}
}

// livesFollowLosses checks that a volatile PE starts anew only when the grid says that it lost shards, and never has two lives at once.
func (c *checker) livesFollowLosses(lives [][]Access) {
	type life struct{ first, last Access }
	var ordered []life
	for _, accesses := range lives {
		ordered = append(ordered, life{slices.MinFunc(accesses, byEnd), slices.MaxFunc(accesses, byStart)})
	}
	// A life had begun by its first answer, and still went on at its last call. If any order fits, this one does.
	slices.SortFunc(ordered, func(a, b life) int { return cmp.Compare(a.first.Ended+a.last.Began, b.first.Ended+b.last.Began) })
	for at := 1; at < len(ordered); at++ {
		older, newer := ordered[at-1], ordered[at]
		c.expect(11, older.last.Began < newer.first.Ended, "a volatile PE had two lives at once: %+v and %+v", older, newer)
		between := Span{min(older.last.Began, newer.last.Began), max(older.first.Ended, newer.first.Ended)}
		c.expect(11, c.lostDuring(between), "a volatile PE lost its state, and the grid did not say so: %+v and %+v", older.last, newer.first)
	}
}

func (c *checker) lostDuring(s Span) bool {
	before := uint64(0)
	for _, l := range c.Losses {
		if l.Ended < s.Began {
			before = l.Shards
		} else if l.Began > s.Ended {
			return l.Shards > before
		}
	}
	return false
}

func (c *checker) fanOuts() {
	made := map[string]Time{} // by when each key is known to exist
	for _, a := range c.Accesses {
		if known, seen := made[a.Key]; !a.Volatile && !a.Unknown && a.Value > 0 && (!seen || a.Ended < known) {
			made[a.Key] = a.Ended
		}
	}
	for _, f := range c.FanOuts {
		times := groupBy(f.Found, func(key string) string { return key })
		for key, at := range made {
			found, mayLack := len(times[key]), at > f.Began || slices.Contains(f.Named, key)
			c.expect(10, found == 1 || (found == 0 && mayLack), "a fan-out at %v counted key %s %d times", f.Began, key, found)
		}
	}
}
