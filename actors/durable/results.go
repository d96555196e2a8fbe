package durable

import (
	"math"
	"slices"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

// pushBytes of results may be on their way to the attached client.
const pushBytes = 16 << 20

// pack groups what is still kept of some boxes by the nodes that gave it.
func pack(boxes []*shelf.Box, spans []*messages.Span, from int64) (packed []*messages.Results) {
	for i, box := range boxes {
		kept := box.Contents(spans[i], from)
		if len(kept) == 0 {
			continue
		}
		if last := len(packed) - 1; last < 0 || packed[last].Node != box.Node {
			packed = append(packed, &messages.Results{Node: box.Node})
		}
		last := packed[len(packed)-1]
		last.Spans = append(last.Spans, kept...)
	}
	return packed
}

// push sends a client the results of the tasks that it has submitted itself.
func (a *sessionActor) push(v *visitor) {
	for len(v.unsent) > 0 && v.unreceived < pushBytes && !v.pushing {
		boxes := take(slices.Values(v.unsent), readBytes)
		clear(v.unsent[:len(boxes)])
		v.unsent, v.pushing = v.unsent[len(boxes):], true
		a.ledger.results.Read(a.tenure, boxes, a.later, func(spans []*messages.Span, err error) {
			v.pushing = false
			if err != nil {
				a.fail(err)
				return
			}
			for _, results := range pack(boxes, spans, v.awaited) {
				v.unreceived, results.Held = v.unreceived+messages.Weight(results.Spans, nil), v.held
				a.ctx.Request(v.relay, results)
			}
		})
	}
}

// answerFetch sends the next uncollected results, or says that there will be none.
func (a *sessionActor) answerFetch(v *visitor) {
	l, fetch := a.ledger, v.fetch
	if fetch == nil || v.fetching {
		return
	}
	before := int64(math.MaxInt64)
	if open := l.tasks.Front(); fetch.InOrder && open != nil {
		before = open.Kept[0].First
	}
	more := false
	boxes := take(func(yield func(*shelf.Box) bool) {
		for box := range l.results.From(fetch.From) {
			more = true
			if box.All.First >= before || !box.Committed || !yield(box) {
				return
			}
		}
	}, readBytes)

	switch {
	case len(boxes) > 0:
		v.fetching = true
		l.results.Read(a.tenure, boxes, a.later, func(spans []*messages.Span, err error) {
			v.fetching = false
			if err != nil {
				a.fail(err)
			} else if results := pack(boxes, spans, fetch.From); len(results) > 0 && v.fetch == fetch {
				a.reply(v, &messages.Fetched{Results: results})
			}
		})
	case l.tasks.Count() == 0 && !more:
		// A later owner of the shard may have more, so the end waits for a commit.
		v.fetching = true
		a.afterCommit = append(a.afterCommit, func() {
			v.fetching = false
			if v.fetch == fetch {
				a.reply(v, &messages.Fetched{})
			}
		})
	case a.trouble != nil && !a.writing && !l.dirty:
		a.reply(v, &messages.Fetched{Error: messages.ToError(a.trouble)})
	}
}

func (a *sessionActor) reply(v *visitor, m *messages.Fetched) {
	m.Id, v.fetch = v.fetch.Id, nil
	a.ctx.Request(v.relay, m)
}
