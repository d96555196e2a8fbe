package messages

import "time"

// Pace is a moving average of how long a session's tasks take. The zero value
// has measured nothing.
type Pace struct {
	tasks, nanos float64
}

// Add counts a batch. Older batches weigh less with each new one.
func (p *Pace) Add(tasks int64, busy time.Duration) {
	if tasks == 0 {
		return
	}
	const memory = 0.7
	p.tasks = p.tasks*memory + float64(tasks)
	p.nanos = p.nanos*memory + float64(busy)
}

// PerTask is the average, or guess if nothing has been measured.
func (p *Pace) PerTask(guess time.Duration) time.Duration {
	if p.tasks == 0 {
		return guess
	}
	return max(time.Duration(p.nanos/p.tasks), 1)
}

// Fit is how many tasks fill d: at least one, and just one until measured.
func (p *Pace) Fit(d time.Duration) int64 {
	return max(int64(d/p.PerTask(d)), 1)
}
