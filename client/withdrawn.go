package client

import (
	"context"
	"errors"

	"github.com/actorgrid/actorgrid/cluster/keys"
)

// endListenersWith keeps listeners, which outwait any outage, from waiting on a key that has expired or is revoked.
func (c *Client) endListenersWith(s *sender) {
	context.AfterFunc(s.ctx, func() {
		if cause := context.Cause(s.ctx); errors.Is(cause, keys.ErrWithdrawn) {
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, l := range c.listeners {
				l.cancel(cause)
			}
		}
	})
}
