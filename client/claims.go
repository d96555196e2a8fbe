package client

import (
	"math"
	"slices"
	"sort"

	"github.com/actorgrid/actorgrid/messages"
)

// maxClaimFutures keeps one slow task from holding on to a long list of finished futures.
const maxClaimFutures = 512

// answer is the results of consecutive tasks from one node.
type answer struct {
	span *messages.Span
	node string
}

// part cuts out the count tasks from first.
func (a answer) part(first, count int64) answer {
	a.span = a.span.Slice(first, count)
	return a
}

// owner is who waits for a task: a future, or a position in a stream.
type owner struct {
	future   *future
	stream   *stream
	position int64
}

// claim says who owns a run of consecutive tasks: one stream, or a future each.
type claim struct {
	first, count int64
	open         int64 // tasks without an answer
	stream       *stream
	position     int64 // of the first task, in the stream
	futures      []*future
}

// claims finds the owners of tasks. The zero value is empty.
type claims struct {
	list    []*claim // by index
	futures int64    // without an answer
	settled int      // those in the list with nothing open
}

// add claims the session's next task.
func (c *claims) add(index int64, o owner) {
	var last *claim
	if len(c.list) > 0 {
		last = c.list[len(c.list)-1]
	}
	if last == nil || !last.continuedBy(index, o) {
		last = &claim{first: index, stream: o.stream, position: o.position}
		c.list = append(c.list, last)
	}
	last.count++
	last.open++
	if o.future != nil {
		c.futures++
		o.future.index = index
		last.futures = append(last.futures, o.future)
	}
}

func (c *claim) continuedBy(index int64, o owner) bool {
	if c.open == 0 || c.first+c.count != index || c.stream != o.stream {
		return false
	}
	if c.stream != nil {
		return c.position+c.count == o.position
	}
	return c.count < maxClaimFutures
}

// deliver hands over an answer to tasks that have had none.
func (c *claims) deliver(a answer) {
	at := sort.Search(len(c.list), func(i int) bool { return c.list[i].first+c.list[i].count > a.span.First })
	for rest := a.span; rest != nil; at++ {
		owners := c.list[at]
		offset := rest.First - owners.first
		a.span, rest = rest.Split(owners.count-offset, math.MaxInt)
		if owners.stream != nil {
			owners.stream.add(owners.position+offset, a)
		} else {
			c.futures -= a.span.Count
			resolve(owners.futures[offset:offset+a.span.Count], a)
		}
		owners.open -= a.span.Count
		if owners.open == 0 {
			c.settled++
		}
	}
	if c.settled > len(c.list)/2 {
		c.list = slices.DeleteFunc(c.list, func(owners *claim) bool { return owners.open == 0 })
		c.settled = 0
	}
}

func resolve(futures []*future, a answer) {
	packed := a.span.Packed
	for _, f := range futures {
		f.offset = len(a.span.Packed) - len(packed)
		if a.span.Error == nil {
			_, packed = messages.Unpack(packed)
		}
		f.answer.Store(&a)
		f.changed.notify()
	}
	clear(futures)
}

// of lists the tasks of a stream that may still be open.
func (c *claims) of(s *stream) []*messages.Range {
	var ranges []*messages.Range
	for _, owners := range c.list {
		if owners.stream == s && owners.open > 0 {
			ranges = append(ranges, &messages.Range{First: owners.first, Count: owners.count})
		}
	}
	return ranges
}
