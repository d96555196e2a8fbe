//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/load"
)

// patience is how long the grid may take over anything, with no fault under way.
const patience = time.Minute

func complain(format string, args ...any) {
	history.Add(history.Trouble{At: history.Now(), What: fmt.Sprintf(format, args...)})
}

// await ends the campaign if what stands in the way does not go.
func (c *campaign) await(what string, obstacle func() error) {
	deadline := time.Now().Add(patience)
	for err := obstacle(); err != nil && !c.stuck; err = obstacle() {
		if c.lastObstacle, c.stuck = err, time.Now().After(deadline); c.stuck {
			complain("waited %v until %s: %v", patience, what, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// recover waits, and does nothing to help, until the grid is whole and every client gets work through it.
func (c *campaign) recover() (at history.Time) {
	since := history.Now()
	c.await("the grid has recovered", func() error {
		for _, p := range c.processes() {
			if !p.running() {
				complain("%s has ended by itself", p.name)
				p.start()
			}
		}
		if err := c.behind(since); err != nil {
			return err
		}
		return c.unwell()
	})
	c.await("the grid says what it has lost", c.noteLosses)
	return history.Now()
}

func (c *campaign) behind(since history.Time) (err error) {
	for _, role := range load.Roles {
		err = errors.Join(err, role.Behind(since))
	}
	return err
}

// status is the leader's, since a node that was cut off shows the grid as it was until it has caught up.
func (c *campaign) status() (client.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	status, err := c.client.Status(ctx)
	at := slices.IndexFunc(status.Nodes, func(n client.NodeStatus) bool { return n.Name == status.Leader })
	if err != nil || at < 0 {
		return client.Status{}, cmp.Or(err, errors.New("the status has no leader"))
	}
	leader, err := client.Dial(ctx, status.Nodes[at].Address)
	if err != nil {
		return client.Status{}, err
	}
	defer leader.Close()
	own, err := leader.Status(ctx)
	if err == nil && own.Leader != status.Leader {
		return client.Status{}, fmt.Errorf("%s does not lead any more", status.Leader)
	}
	return own, err
}

func (c *campaign) unwell() error {
	status, err := c.status()
	if err != nil {
		return err
	}
	alive := slices.DeleteFunc(slices.Clone(status.Nodes), func(n client.NodeStatus) bool { return n.State != "alive" })
	unsettled := slices.ContainsFunc(status.Elements, func(e client.ElementStatus) bool { return e.Moving > 0 || len(e.Shards) < nodeCount })
	if len(alive) < nodeCount || status.Voters != 3 || status.Tolerates == 0 || len(status.Elements) == 0 || unsettled {
		return fmt.Errorf("the status is %+v", status)
	}
	c.leader = status.Leader
	return nil
}

func (c *campaign) noteLosses() error {
	began := history.Now()
	status, err := c.status()
	for _, e := range status.Elements {
		if e.Name == load.VolatileType {
			history.Add(history.Loss{Span: history.Since(began), Shards: e.Lost})
			return nil
		}
	}
	return errors.Join(err, errors.New("the status lacks the volatile type"))
}
