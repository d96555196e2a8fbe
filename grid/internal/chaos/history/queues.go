//go:build linux

package history

import (
	"math"
	"slices"
	"time"
)

const (
	never = Time(math.MaxInt64)
	// listenerSilence is how long a group waits for a member before it takes back what that one has.
	listenerSilence = 8 * time.Second
)

func (c *checker) queues() {
	posts := map[Message]Post{}
	for _, p := range c.Posts {
		posts[p.Message] = p
	}
	listeners := map[string]Listener{}
	handlings := groupBy(c.Handlings, func(h Handling) string { return h.Listener })
	for _, l := range c.Listeners {
		listeners[l.Name] = l
		c.onceAndInOrder(l, handlings[l.Name], posts)
		if !l.Grouped {
			c.getsEverything(l, handlings[l.Name])
		}
		if l.Stuck {
			c.delaysNobody(l, handlings)
		}
	}
	byMessage := groupBy(c.Handlings, func(h Handling) Message { return h.Message })
	for _, p := range c.Posts {
		handled := byMessage[p.Message]
		c.expect(12, len(handled) > 0, "nobody has handled %+v", p)
		if len(handled) > 0 && listeners[handled[0].Listener].Grouped {
			c.sharesOneCopy(handled, listeners)
		}
	}
}

func (c *checker) death(l Listener) Time {
	for _, d := range c.Deaths { // they are in order, and a process ID may be used again
		if d.PID == l.PID && d.At > l.At {
			return d.At
		}
	}
	return never
}

// onceAndInOrder leaves out of the order what may have passed to the listener from one that has gone.
func (c *checker) onceAndInOrder(l Listener, handlings []Handling, posts map[Message]Post) {
	seen, last := map[Message]bool{}, map[string]int64{}
	for _, h := range handlings {
		c.expect(12, !seen[h.Message], "a living listener has handled a message twice: %+v", h)
		seen[h.Message] = true
		if !l.Grouped && posts[h.Message].Began > l.At {
			c.expect(12, h.Number > last[h.Sender], "%+v came after number %d", h, last[h.Sender])
			last[h.Sender] = h.Number
		}
	}
}

// getsEverything asks of a listener that was killed only that it has skipped nothing.
func (c *checker) getsEverything(l Listener, handlings []Handling) {
	seen, last := map[Message]bool{}, map[string]int64{}
	for _, h := range handlings {
		seen[h.Message], last[h.Sender] = true, max(last[h.Sender], h.Number)
	}
	survived := c.death(l) == never
	for _, p := range c.Posts {
		if p.Queue == l.Queue && p.Began > l.At && (survived || p.Number < last[p.Sender]) {
			c.expect(13, seen[p.Message], "listener %s has missed %+v", l.Name, p)
		}
	}
}

func (c *checker) delaysNobody(stuck Listener, handlings map[string][]Handling) {
	for _, l := range c.Listeners {
		own, others := handlings[stuck.Name], handlings[l.Name]
		if l.Queue == stuck.Queue && !l.Stuck && len(own) > 0 && len(others) > 0 {
			c.expect(13, others[len(others)-1].At < own[0].At, "listener %s has waited for one that was stuck", l.Name)
		}
	}
}

// sharesOneCopy lets a group handle a message again only after a fault, which can kill a member or silence it.
func (c *checker) sharesOneCopy(handled []Handling, listeners map[string]Listener) {
	between := Span{never, 0}
	for _, h := range handled {
		between = Span{min(between.Began, h.At), max(between.Ended, h.At)}
	}
	excused := slices.ContainsFunc(c.Faults, func(f Fault) bool {
		return f.overlaps(between) && slices.ContainsFunc(handled, func(h Handling) bool {
			return c.death(listeners[h.Listener]) < between.Ended || f.Ended-f.Began > listenerSilence
		})
	})
	c.expect(13, len(handled) == 1 || excused, "a group has handled one message as %+v", handled)
}
