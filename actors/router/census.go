package router

import (
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// Inquiry asks the router for a census of the node's shards. Answer has room.
type Inquiry struct {
	Answer chan<- *messages.Census
}

// census gathers the counts of one worker's lanes.
type census struct {
	latest  map[int]*messages.Census // by lane
	asked   map[int]bool             // a lane is not asked again until it has answered
	waiting []Inquiry
	since   time.Time // of the first that waits
}

func (l *life) takeCensus(inquiry Inquiry) {
	c := &l.census
	if c.latest == nil {
		c.latest, c.asked = map[int]*messages.Census{}, map[int]bool{}
	}
	c.waiting = append(c.waiting, inquiry)
	if len(c.waiting) == 1 {
		c.since = time.Now()
	}
	if !l.started {
		c.answer()
		return
	}
	for lane := range l.lanes {
		if !c.asked[lane] {
			c.asked[lane] = true
			l.worker.Send(lane, &messages.Inspect{})
		}
	}
}

func (c *census) take(lane int, counts *messages.Census) {
	c.latest[lane] = counts
	delete(c.asked, lane)
	if len(c.asked) == 0 {
		c.answer()
	}
}

// hurry is called at each tick. It stops waiting for a lane that is held up in a handler, whose last counts then stand.
func (c *census) hurry() {
	if len(c.waiting) > 0 && time.Since(c.since) > tickInterval {
		c.answer()
	}
}

func (c *census) answer() {
	sum := &messages.Census{Handled: map[uint32]int64{}}
	for _, counts := range c.latest {
		sum.Shards = append(sum.Shards, counts.Shards...)
		for id, handled := range counts.Handled {
			sum.Handled[id] += handled
		}
	}
	for _, inquiry := range c.waiting {
		inquiry.Answer <- sum
	}
	c.waiting = nil
}
