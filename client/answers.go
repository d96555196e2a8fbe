package client

import (
	"context"
	"strings"

	"github.com/actorgrid/actorgrid/messages"
)

// receive keeps the first result of each task, and drops any other.
func (d *delegate) receive(results *messages.Results) {
	d.mu.Lock()
	node := d.nodeName(results.Node)
	if len(results.Lines) > 0 {
		d.addLines(node, results.Lines)
		if d.client.task != nil {
			d.client.task.Relay(results.Lines)
		}
	}
	d.held, d.unreceipted = int64(results.Held), d.unreceipted+messages.Weight(results.Spans, results.Lines)
	for _, span := range results.Spans {
		d.seen = max(d.seen, span.Version)
		d.settle(answer{span: span, node: node})
	}
	d.mu.Unlock()
	d.acknowledgeResults()
}

func (d *delegate) nodeName(name string) string {
	if _, known := d.nodes[name]; !known && name != "" {
		name = strings.Clone(name)
		d.nodes[name] = name
	}
	return d.nodes[name]
}

// receipt returns the nodes' credit, unless results are piling up and nobody waits for one that has yet to come.
func (d *delegate) receipt() (queued bool) {
	if d.unreceipted < receiptBytes || (d.unread.Load() > unreadBytes && d.starving.Load() == 0 && d.claims.futures == 0) {
		return false
	}
	d.queue(&messages.Received{Bytes: d.unreceipted})
	d.unreceipted = 0
	return true
}

func (d *delegate) acknowledgeResults() {
	d.mu.Lock()
	queued := d.receipt()
	d.mu.Unlock()
	if queued {
		d.batcher.Now()
	}
}

// settle hands the owners whatever part of an answer is for unanswered tasks, and returns those.
func (d *delegate) settle(a answer) []*messages.Range {
	answered := d.unanswered.Remove(a.span.First, a.span.Count)
	if d.durable == nil {
		d.client.budget.release(answered)
	}
	ranges := messages.Ranges(answered)
	for _, tasks := range ranges {
		switch {
		case d.durable != nil: // the grid counts, since it has earlier clients' tasks too
		case a.span.Error == nil:
			d.done += tasks.Count
		default:
			d.failures += tasks.Count
		}
		d.claims.deliver(a.part(tasks.First, tasks.Count))
	}
	if a.span.Error != nil && len(ranges) > 0 {
		d.noticeFailure(a.span)
	}
	d.noticeCompletion()
	d.advance()
	d.moved.notify()
	return ranges
}

var canceled = messages.ToError(context.Canceled)

// withdraw cancels those of the tasks that are unanswered. It calls find with the lock held.
func (d *delegate) withdraw(find func() []*messages.Range) {
	d.mu.Lock()
	if d.refusal() != nil { // a durable session that is being left keeps its tasks
		d.mu.Unlock()
		return
	}
	d.seal()
	var open []*messages.Range
	for _, tasks := range find() {
		open = append(open, d.settle(answer{span: &messages.Span{First: tasks.First, Count: tasks.Count, Error: canceled}})...)
	}
	if len(open) > 0 {
		d.queue(&messages.Cancel{Ranges: open})
	}
	d.mu.Unlock()
	d.batcher.Now()
}
