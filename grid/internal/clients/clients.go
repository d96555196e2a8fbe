// Package clients gives a node's front ends their clients of that node.
package clients

import (
	"context"
	"errors"
	"sync"

	"github.com/actorgrid/actorgrid/client"
)

// maxIdle clients are kept for the next borrower.
const maxIdle = 8

// Pool has one client for all, and lends others to those whose Flush and Settle must not wait for anyone else's events.
type Pool struct {
	Shared *client.Client
	dial   func(context.Context) (*client.Client, error)

	mu     sync.Mutex
	idle   []*client.Client
	closed bool
}

// Dial connects the shared client.
func Dial(ctx context.Context, address, keys string) (*Pool, error) {
	p := &Pool{dial: func(ctx context.Context) (*client.Client, error) { return client.Dial(ctx, address, client.Keys(keys)) }}
	var err error
	p.Shared, err = p.dial(ctx)
	return p, err
}

// Borrow returns a client that nobody else is using.
func (p *Pool) Borrow(ctx context.Context) (*client.Client, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := p.idle[last]
		p.idle = p.idle[:last]
		return c, nil
	}
	p.mu.Unlock()
	return p.dial(ctx)
}

// Return flushes a borrowed client, and keeps it if that has worked.
func (p *Pool) Return(ctx context.Context, c *client.Client) error {
	err := c.Flush(ctx)
	p.mu.Lock()
	keep := err == nil && !p.closed && len(p.idle) < maxIdle
	if keep {
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
	if !keep {
		go func() { _ = c.Close() }() // it goes on trying for a while, and the caller has its answer
	}
	return err
}

// Close closes the clients that are not borrowed.
func (p *Pool) Close() error {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	err := p.Shared.Close()
	for _, c := range idle {
		err = errors.Join(err, c.Close())
	}
	return err
}
