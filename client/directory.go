package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// listPatience is how long a list of sessions waits for shards that are between two nodes.
const listPatience = 3 * time.Second

// SessionStatus describes one session of any client.
type SessionStatus struct {
	ID      string    `json:"id"`
	Name    string    `json:"name,omitempty"` // if it is durable
	Service string    `json:"service"`
	Node    string    `json:"node"` // of its session actor
	Opened  time.Time `json:"opened"`
	// ServiceVersion is the declared one that it keeps to.
	ServiceVersion string `json:"service_version,omitempty"`
	// Root is the ID of the session that it is nested in, at any depth.
	Root     string   `json:"root,omitempty"`
	Priority int      `json:"priority"`
	Weight   int      `json:"weight"`
	Labels   []string `json:"labels,omitempty"`
	Version  uint64   `json:"version"`
	Progress
	Uncollected int64    `json:"uncollected"`
	Attached    bool     `json:"attached"` // it has a client
	Warm        []string `json:"warm"`     // nodes
	// Trouble says why its tasks cannot run, on some node or on all.
	Trouble string `json:"trouble,omitempty"`
}

// Sessions lists the grid's sessions, oldest first. If some may be missing it returns the others, and an error that says why.
func (c *Client) Sessions(ctx context.Context) ([]SessionStatus, error) {
	return c.listSessions(ctx, &messages.ListSessions{})
}

func (c *Client) listSessions(ctx context.Context, request *messages.ListSessions) ([]SessionStatus, error) {
	list, err := c.inquire[*messages.Sessions](ctx, request)
	for began := time.Now(); err == nil && list.Shards < messages.KeyShards && request.Abort == "" && time.Since(began) < listPatience; {
		messages.Sleep(ctx, retryPause/4)
		list, err = c.inquire[*messages.Sessions](ctx, request)
	}
	if err != nil {
		return nil, err
	}
	sessions := []SessionStatus{}
	for _, s := range list.Sessions {
		sessions = append(sessions, SessionStatus{
			ID: s.Id, Name: s.Name, Service: s.Service, Node: s.Node, Opened: time.Unix(0, s.Opened), ServiceVersion: s.ServiceVersion,
			Root: s.Policy.Family, Priority: int(s.Policy.Priority), Weight: int(max(s.Policy.Weight, 1)), Labels: s.Policy.Labels, Version: s.Version,
			Submitted: s.Tally.Submitted, Running: s.Running, Done: s.Tally.Done, Failed: s.Tally.Failed,
			Uncollected: s.Uncollected, Attached: s.Attached, Warm: append([]string{}, s.Warm...), Trouble: s.Trouble,
		})
	}
	slices.SortFunc(sessions, func(a, b SessionStatus) int { return cmp.Or(a.Opened.Compare(b.Opened), cmp.Compare(a.ID, b.ID)) })
	sessions = slices.CompactFunc(sessions, func(a, b SessionStatus) bool { return a.ID == b.ID }) // one that is moving
	switch {
	case len(list.Silent) > 0:
		err = fmt.Errorf("sessions may be missing: nodes %q have not answered", list.Silent)
	case list.Shards < messages.KeyShards:
		err = fmt.Errorf("durable sessions may be missing: %d of their shards have no owner: %w", messages.KeyShards-list.Shards, ErrNoQuorum)
	}
	return sessions, err
}

// FindSession looks a session up by its ID, or a durable one by its name.
func (c *Client) FindSession(ctx context.Context, idOrName string) (SessionStatus, error) {
	sessions, err := c.Sessions(ctx)
	if at := slices.IndexFunc(sessions, func(s SessionStatus) bool { return idOrName != "" && (s.ID == idOrName || s.Name == idOrName) }); at >= 0 {
		return sessions[at], nil
	}
	return SessionStatus{}, cmp.Or(err, fmt.Errorf("session %q: %w", idOrName, ErrNotFound))
}

// CancelSession ends any client's session. Its open tasks fail with ErrClosed, and a durable one is discarded with its results.
func (c *Client) CancelSession(ctx context.Context, idOrName string) error {
	found, err := c.FindSession(ctx, idOrName)
	if err != nil {
		return err
	}
	if found.Name != "" {
		return c.discard(ctx, found.Name, found.ID)
	}
	ended, err := c.listSessions(ctx, &messages.ListSessions{Abort: found.ID})
	if slices.ContainsFunc(ended, func(s SessionStatus) bool { return s.ID == found.ID }) {
		return nil
	}
	return err
}
