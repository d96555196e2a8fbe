//go:build linux

package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
)

// Audit collects what the clients have left in the grid, once they have stopped and the faults are over.
func Audit(ctx context.Context, c *client.Client) error {
	h, err := history.Read(os.Getenv(history.FolderVariable))
	if err != nil {
		return err
	}
	if err := errors.Join(collect(ctx, c), replayLetters(ctx, c)); err != nil {
		return err
	}
	read := map[string]bool{}
	for _, e := range h.Emissions {
		if !read[e.Key] {
			read[e.Key], err = true, errors.Join(err, readTally(ctx, c, e.Key, true))
		}
	}
	if !fanOut(ctx, c) {
		return errors.Join(err, errors.New("the last fan-out was not complete"))
	}
	return err
}

func replayLetters(ctx context.Context, c *client.Client) error {
	letters, total, err := c.DeadLetters(ctx)
	if err != nil || total != int64(len(letters)) {
		return errors.Join(err, fmt.Errorf("%d of %d dead letters are listed", len(letters), total))
	}
	for _, letter := range letters {
		var e event
		if err := json.Unmarshal(letter.Event, &e); err != nil || e.Fate == succeeds {
			complain(9, "a dead letter that cannot have failed: %+v", letter)
		}
		history.Add(history.Letter{Key: e.Key, Number: e.Number})
	}
	return errors.Join(os.WriteFile(curedFile(), nil, 0o600), c.Replay(ctx, letters...), c.Settle(ctx))
}

// Backlog says which queue has messages for more than so many living listeners, or for a group.
func Backlog(ctx context.Context, c *client.Client, allowed int) error {
	queues, err := c.Queues(ctx)
	for _, q := range queues {
		behind := slices.DeleteFunc(q.Copies, func(c client.CopyStatus) bool { return c.Messages == 0 || (c.Listeners == 0 && c.Group == "") })
		if len(behind) > allowed || (len(behind) > 0 && q.Name == jobsQueue) {
			return fmt.Errorf("queue %s has a backlog: %+v", q.Name, behind)
		}
	}
	return err
}

// Release lets the stuck listener go on.
func Release() error { return os.WriteFile(releaseFile(), nil, 0o600) }
