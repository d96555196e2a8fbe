package client

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/messages"
)

// LimitPosts lets the client post so many messages a second, or with 0 any number, as it
// does by default. A stored message waits for its turn, and its caller with it. Of
// the live ones that wait for one address and procedure, only the latest is kept.
func (c *Client) LimitPosts(perSecond float64) error {
	if perSecond < 0 || math.IsNaN(perSecond) {
		return fmt.Errorf("the limit is %v posts a second and must not be negative", perSecond)
	}
	s, err := c.sender()
	if err != nil {
		return err
	}
	fresh := &pacer{sender: s, latest: map[topic]*turn{}, hurry: make(chan struct{}, 1)}
	fresh.batcher.Drain = fresh.drain
	c.pacer.CompareAndSwap(nil, fresh)
	gap := time.Duration(0)
	if perSecond > 0 {
		gap = time.Duration(min(float64(time.Second)/perSecond, 1<<60))
	}
	c.pacer.Load().setGap(gap)
	return nil
}

// timerSlack is how late a timer may be.
const timerSlack = 2 * time.Millisecond

// pacer spaces a client's posts.
type pacer struct {
	sender  *sender
	batcher messages.Batcher
	hurry   chan struct{} // signals that the gap has changed
	changed signal

	mu      sync.Mutex
	gap     time.Duration
	last    time.Time // when a message last left
	waiting []*turn
	latest  map[topic]*turn // the live ones among those
	leaving bool
}

type topic struct {
	to        actors.Address
	procedure string
}

// turn is a message that waits. Done is closed once it has its ticket or its error.
type turn struct {
	outgoing
	topic  topic
	ticket ticket
	err    error
	done   chan struct{}
}

func (p *pacer) setGap(gap time.Duration) {
	p.mu.Lock()
	p.gap = gap
	p.mu.Unlock()
	messages.Wake(p.hurry)
}

func (p *pacer) post(ctx context.Context, m outgoing, live bool, about topic) (ticket, error) {
	m.envelope = bytes.Clone(m.envelope)
	t := &turn{outgoing: m, topic: about, done: make(chan struct{})}
	p.mu.Lock()
	if earlier := p.latest[about]; live && earlier != nil {
		p.withdraw(earlier) // not replaced in place, or it would overtake those posted between
	}
	p.waiting = append(p.waiting, t)
	if live {
		p.latest[about] = t
	}
	p.mu.Unlock()
	p.batcher.Soon()
	if live {
		return ticket{}, nil
	}

	defer lendIfSlow(ctx)()
	select {
	case <-t.done:
		return t.ticket, t.err
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		p.withdraw(t)
		return ticket{}, ctx.Err()
	}
}

func (p *pacer) withdraw(t *turn) {
	p.waiting = slices.DeleteFunc(p.waiting, func(other *turn) bool { return other == t })
	if p.latest[t.topic] == t {
		delete(p.latest, t.topic)
	}
}

func (p *pacer) drain(bool) bool {
	defer p.changed.notify()
	for {
		p.mu.Lock()
		p.leaving = len(p.waiting) > 0
		if !p.leaving {
			p.mu.Unlock()
			return true
		}
		// A timer that is late is made up for, but an idle time is not.
		t, now := p.waiting[0], time.Now()
		due := p.last.Add(p.gap)
		early := now.Before(due) && p.sender.ctx.Err() == nil
		if !early {
			p.withdraw(t)
			if now.Sub(due) > timerSlack {
				due = now
			}
			p.last = due
		}
		p.mu.Unlock()

		if !early {
			t.ticket, t.err = p.sender.post(p.sender.ctx, t.outgoing)
			close(t.done)
			continue
		}
		select {
		case <-time.After(due.Sub(now)):
		case <-p.hurry:
		case <-p.sender.ctx.Done():
		}
	}
}

// flush waits until nothing waits.
func (p *pacer) flush(ctx context.Context) error {
	return p.changed.await(ctx, p.sender.ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.waiting) == 0 && !p.leaving
	})
}
