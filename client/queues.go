package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// QueueStatus describes a queue that has messages, listeners or groups.
type QueueStatus struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// Waiting is how many stored messages nobody has handled, and Bytes the size of all that are stored.
	Waiting int64        `json:"waiting"`
	Bytes   int64        `json:"bytes"`
	Copies  []CopyStatus `json:"copies"`
	// These count since the queue came to its node: stored messages that nobody handled in time, and live ones that a slow listener lost.
	Expired int64 `json:"expired"`
	Missed  int64 `json:"missed"`
}

// CopyStatus describes what one listener, or one group, has yet to handle.
type CopyStatus struct {
	Group     string `json:"group,omitempty"`
	Listeners int    `json:"listeners"`
	Exclusive bool   `json:"exclusive"`
	Messages  int64  `json:"messages"`
	Bytes     int64  `json:"bytes"`
}

// Queues lists the grid's queues by name. With an *IncompleteError it still returns those that it has found.
func (c *Client) Queues(ctx context.Context) ([]QueueStatus, error) {
	s, err := c.sender()
	if err != nil {
		return nil, err
	}
	table, err := s.refresh(ctx)
	if err != nil {
		return nil, err
	}
	readings, err := s.read(ctx, table.Type(messages.QueueShards), &messages.Read{Kind: messages.Read_QUEUES})
	queues := []QueueStatus{}
	for _, reading := range readings {
		for _, q := range reading.Queues {
			status := QueueStatus{Name: q.Name, Node: reading.Node, Waiting: q.Messages, Bytes: q.Bytes, Copies: []CopyStatus{}, Expired: q.Expired, Missed: q.Missed}
			for _, c := range q.Copies {
				status.Copies = append(status.Copies, CopyStatus{c.Group, int(c.Listeners), c.Exclusive, c.Messages, c.Bytes})
			}
			queues = append(queues, status)
		}
	}
	slices.SortFunc(queues, func(a, b QueueStatus) int { return cmp.Compare(a.Name, b.Name) })
	return queues, err
}

// Purge deletes a queue's stored messages, and its groups that have no listener. With a group it does so only for that one.
func (c *Client) Purge(ctx context.Context, queue, group string) error {
	s, err := c.sender()
	if err = cmp.Or(err, messages.CheckName("queue", queue), messages.CheckKey(group)); err != nil {
		return err
	}
	if err := s.enqueue(ctx, func() error {
		s.deliver(messages.QueueShard(queue), messages.Purge, 0, queue, []byte(group))
		return nil
	}); err != nil {
		return err
	}
	return s.flush(ctx)
}
