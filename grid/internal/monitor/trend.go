package monitor

import (
	"slices"
	"time"
)

const (
	// rateTime is about how far back a rate looks. Less, and a session of slow tasks would flicker.
	rateTime = 3 * time.Second
	// After staleTime without a survey, rates start afresh.
	staleTime   = 20 * time.Second
	historyTime = 2 * time.Minute
)

// trend turns the counters of one survey after another into rates.
type trend struct {
	readings []reading // oldest first; the last is being filled
	history  []Sample
}

type reading struct {
	at     time.Time
	counts map[counter]int64
}

// counter names a count that rises for as long as its source lives.
type counter struct {
	what, source string
	id, epoch    uint64
}

func (t *trend) begin(at time.Time) {
	t.readings = slices.DeleteFunc(t.readings, func(r reading) bool { return at.Sub(r.at) > staleTime })
	t.readings = append(t.readings, reading{at, map[counter]int64{}})
	for len(t.readings) > 2 && at.Sub(t.readings[1].at) >= rateTime {
		t.readings = t.readings[1:]
	}
}

// rate notes a count, and compares it with the oldest that is kept. It is 0 for one that is new, or has started again.
func (t *trend) rate(c counter, count int64) float64 {
	last := len(t.readings) - 1
	now := t.readings[last]
	now.counts[c] = count
	for _, r := range t.readings[:last] {
		if was, known := r.counts[c]; known && was <= count {
			return float64(count-was) / now.at.Sub(r.at).Seconds()
		}
	}
	return 0
}

// plot adds a sample to the history, and returns that. The first has no rates, and is left out.
func (t *trend) plot(sample Sample) []Sample {
	t.history = slices.DeleteFunc(t.history, func(s Sample) bool { return sample.At.Sub(s.At) > historyTime })
	if len(t.readings) > 1 {
		t.history = append(t.history, sample)
	}
	return append([]Sample{}, t.history...)
}
