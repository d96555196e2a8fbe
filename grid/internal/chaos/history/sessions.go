//go:build linux

package history

import (
	"slices"
	"time"
)

const (
	// orphanLife is how long a node keeps the instances of a session that it has lost touch with.
	orphanLife = time.Minute
	// orphanedWorkerLife is longer than a worker outlives its node. It may still enter a session meanwhile.
	orphanedWorkerLife = 3 * time.Second
	// leastWarming is the least that warming a node is taken to cost.
	leastWarming = 20 * time.Millisecond
)

func (c *checker) sessions() {
	results := groupBy(c.Results, func(r Result) string { return r.Session })
	instances := groupBy(c.Instances, func(i Instance) string { return i.Session })
	submissions := groupBy(c.Submissions, func(s Submission) string { return s.Session })
	lastEnter := map[string]Time{} // by worker
	for _, i := range c.Instances {
		if !i.Leaves {
			lastEnter[i.Worker] = max(lastEnter[i.Worker], i.At)
		}
	}
	for _, s := range c.Sessions {
		for _, r := range results[s.Name] {
			c.sight(s, r)
		}
		c.atMostOneResult(s, results[s.Name])
		c.enteredOnce(s, instances[s.Name])
		for _, done := range submissions[s.Name] {
			c.atLeastOneResult(done, results[s.Name])
			if life := (Span{s.At, done.At}); !s.Durable {
				c.sentOnce(s, life)
				c.staysWarm(s, life, instances[s.Name], lastEnter)
				c.warmsForBacklog(s, life, results[s.Name], instances[s.Name])
			}
		}
	}
}

// atMostOneResult lets a durable session yield the same result again, to a later loop.
func (c *checker) atMostOneResult(s Session, results []Result) {
	for index, same := range groupBy(results, func(r Result) int64 { return r.Index }) {
		loops := groupBy(same, func(r Result) string { return r.Loop })
		runs := groupBy(same, func(r Result) uint64 { return r.Sight.Run })
		once := len(same) == 1 || (s.Durable && len(loops) == len(same) && len(runs) == 1)
		c.expect(1, once, "task %d of session %s has the results %+v", index, s.Name, same)
	}
}

func (c *checker) atLeastOneResult(done Submission, results []Result) {
	answered := groupBy(results, func(r Result) int64 { return r.Index })
	for index := range done.Tasks {
		if answered[index] == nil {
			c.expect(1, false, "task %d of session %s has no result", index, done.Session)
		}
	}
}

func (c *checker) sight(s Session, r Result) {
	if r.Error != "" || r.Sight.Index != r.Index || r.Version > uint64(len(s.Replaces)) {
		c.expect(1, false, "a task that cannot fail gave %+v", r)
		return
	}
	c.expect(3, r.Sight.Sum == s.Sum, "a task saw other common data than its session was given: %+v", r)
	c.expect(4, r.Version == r.Sight.After || (r.Version > r.Sight.After && !s.Pinned), "a task of %+v saw the wrong version: %+v", s, r)

	var live []uint64
	promise := 4
	for at, replaces := range s.Replaces[:r.Version] {
		if replaces {
			live, promise = nil, 5
		}
		live = append(live, uint64(at+1))
	}
	c.expect(promise, slices.Equal(r.Sight.Updates, live) && !r.Sight.Halfway, "a task should have seen the updates %v: %+v", live, r)
}

// enteredOnce allows for an instance's Close overlapping its successor's enter, which a durable session has after a rest.
func (c *checker) enteredOnce(s Session, instances []Instance) {
	for worker, events := range groupBy(instances, func(i Instance) string { return i.Worker }) {
		byKind := groupBy(events, func(i Instance) bool { return i.Leaves })
		enters, leaves := len(byKind[false]), len(byKind[true])
		c.expect(2, enters <= leaves+1, "worker %s has entered session %s %d times, and left it %d times", worker, s.Name, enters, leaves)
	}
}

// sentOnce looks at the sessions that no fault has touched. No other session's transfers come near their size.
func (c *checker) sentOnce(s Session, life Span) {
	if s.Lone || !c.calm(life) {
		return
	}
	fromClient, toNode := 0, map[int]int{}
	for _, t := range c.Transfers {
		if t.Began < life.Began || t.Began > life.Ended || t.Bytes < s.Bytes/2 {
			continue
		}
		if toNode[t.To] += t.Bytes; t.FromClient {
			fromClient += t.Bytes
		}
	}
	once := s.Bytes + s.Bytes/4
	c.expect(3, s.Bytes <= fromClient && fromClient < once, "session %s has %d bytes, and its client sent %d", s.Name, s.Bytes, fromClient)
	for node, bytes := range toNode {
		c.expect(3, bytes < once, "session %s has %d bytes, and host %d got %d", s.Name, s.Bytes, node, bytes)
	}
}

// staysWarm excuses a worker that enters nothing later, since one whose node has died closes its instances.
func (c *checker) staysWarm(s Session, life Span, instances []Instance, lastEnter map[string]Time) {
	for _, i := range instances {
		if i.Leaves && life.Ended-life.Began < orphanLife && lastEnter[i.Worker] > i.At+orphanedWorkerLife {
			c.expect(6, i.At > life.Ended, "worker %s let go of open session %s", i.Worker, s.Name)
		}
	}
}

// warmsForBacklog allows for a session's tasks having waited for a slot that another session held.
// What counts against warming is all the waiting so far, and the longest once more for what is still to come.
func (c *checker) warmsForBacklog(s Session, life Span, results []Result, instances []Instance) {
	var total, longest time.Duration
	for _, r := range results {
		total, longest = total+r.Ended-r.Began, max(longest, r.Ended-r.Began)
	}
	if s.Lone && total+longest < leastWarming && c.calm(life) {
		entered := groupBy(instances, func(i Instance) bool { return i.Leaves })[false]
		c.expect(6, len(entered) == 1, "session %s never had a backlog, and warmed %d instances", s.Name, len(entered))
	}
}
