package client

import (
	"errors"
	"maps"
	"slices"
)

func (c *Client) linkedPeers() []*peer {
	s := c.elements.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.owners.linked))
}

// Shortcuts counts the client's links to the owners of shards.
func (c *Client) Shortcuts() int { return len(c.linkedPeers()) }

// BreakShortcuts ends those links, as a network would that still carries the others.
func (c *Client) BreakShortcuts() {
	for _, p := range c.linkedPeers() {
		c.elements.Load().dialer.network.Disconnect(p.node, errors.New("a test has broken it"))
	}
}

const AnswerWait = answerWait

// MaxWindow is how far Map may read ahead on the session's link, which a busy host makes look long.
func (s *Session[U, In, Out]) MaxWindow() int64 {
	s.delegate.mu.Lock()
	defer s.delegate.mu.Unlock()
	return s.delegate.stretch * maxWindow
}

// Learn is what a node's list of addresses does.
func (c *Client) Learn(addresses ...string) { c.dialer.learn(addresses) }
