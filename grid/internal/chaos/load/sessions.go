//go:build linux

package load

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
)

const (
	tasksPerUpdate = 20
	updates        = 4
	// blobBytes is just too much to travel inside a message.
	blobBytes = 70 << 10
)

type session struct {
	history.Session
	*grid
}

type grid = client.Session[update, history.Task, history.Sight]

var opened atomic.Int64

func open(ctx context.Context, c *client.Client, plan history.Session) (session, error) {
	plan.Name, plan.At = fmt.Sprint(history.Process, "-", opened.Add(1)), history.Now()
	data := commonData{plan.Name, make([]byte, plan.Bytes)}
	_, _ = cryptorand.Read(data.Bytes)
	plan.Sum = crc32.ChecksumIEEE(data.Bytes)
	for range updates {
		plan.Replaces = append(plan.Replaces, rand.N(3) == 0)
	}
	var options []client.SessionOption
	if plan.Pinned = rand.N(3) == 0; plan.Pinned {
		options = append(options, client.Pinned())
	}
	if plan.Durable {
		options = append(options, client.Durable(plan.Name))
	}
	history.Add(plan)
	s, err := client.Open(ctx, c, witnesses, data, options...)
	clear(data.Bytes) // the caller may
	return session{plan, s}, err
}

// tasks makes the session's updates between its tasks. It ends early if one fails.
func (s session) tasks(ctx context.Context, failure *error) iter.Seq[history.Task] {
	return func(yield func(history.Task) bool) {
		for index := range int64(tasksPerUpdate * (updates + 1)) {
			version := uint64(index / tasksPerUpdate)
			if version > 0 && index%tasksPerUpdate == 0 {
				*failure = s.change(ctx, version)
			}
			if *failure != nil || !yield(history.Task{Index: index, After: version}) {
				return
			}
		}
	}
}

func (s session) change(ctx context.Context, version uint64) error {
	u, apply := update{version, bytes.Repeat([]byte{byte(version)}, []int{10, 10, blobBytes}[rand.N(3)])}, s.Update
	if s.Replaces[version-1] {
		apply = s.Replace
	}
	got, err := apply(ctx, u)
	clear(u.Padding)
	if err == nil && got != version {
		complain(4, "update %d of session %s got version %d", version, s.Name, got)
	}
	return err
}

// record returns the error that ends a loop early.
func record(session string, results iter.Seq2[client.Result[history.Sight], error]) error {
	began := history.Now()
	for r, err := range results {
		result := history.Result{
			Span: history.Since(began), Session: session, Loop: fmt.Sprint(history.Process, "-", began), Index: r.Index, Version: r.Version, Sight: r.Value,
		}
		if _, ofTask := errors.AsType[*client.TaskError](err); ofTask {
			result.Error = err.Error()
		} else if err != nil {
			return err
		}
		history.Add(result)
	}
	return nil
}

func plainSessions(_ context.Context, c *client.Client) []loop {
	return []loop{
		{200 * time.Millisecond, func(ctx context.Context) bool {
			return plainSession(ctx, c, history.Session{Bytes: 1 << 20}, session.spread)
		}},
		{200 * time.Millisecond, func(ctx context.Context) bool {
			return plainSession(ctx, c, history.Session{Lone: true}, session.oneByOne)
		}},
	}
}

// plainSession allows no error once it is open, since such a session needs no quorum.
func plainSession(ctx context.Context, c *client.Client, plan history.Session, work func(session, context.Context) error) bool {
	s, err := open(ctx, c, plan)
	if !allowed(1, err) {
		return false
	}
	if err = work(s, ctx); err != nil {
		complain(1, "session %s ended early: %v", s.Name, err)
	}
	history.Add(history.Submission{Session: s.Name, At: history.Now(), Tasks: s.Progress().Submitted})
	return allowed(1, s.Close(ctx)) && err == nil
}

func (s session) spread(ctx context.Context) error {
	var updating error
	if err := record(s.Name, s.MapUnordered(ctx, s.tasks(ctx, &updating))); err != nil {
		return err
	}
	return updating
}

func (s session) oneByOne(ctx context.Context) error {
	for index := range int64(3) {
		if err := record(s.Name, func(yield func(client.Result[history.Sight], error) bool) {
			future, err := s.Submit(ctx, history.Task{Index: index})
			if err != nil {
				yield(client.Result[history.Sight]{}, err)
				return
			}
			yield(future.Wait(ctx))
		}); err != nil {
			return err
		}
	}
	return nil
}

// durableSessions leaves each session to the grid for a round, and collects those of killed clients too.
func durableSessions(_ context.Context, c *client.Client) []loop {
	return []loop{{300 * time.Millisecond, func(ctx context.Context) bool {
		return allowed(1, collect(ctx, c)) && allowed(1, leave(ctx, c))
	}}}
}

func leave(ctx context.Context, c *client.Client) error {
	s, err := open(ctx, c, history.Session{Durable: true, Bytes: blobBytes})
	if err != nil {
		return err
	}
	for task := range s.tasks(ctx, &err) {
		_, err = s.Submit(ctx, task)
	}
	if err = errors.Join(s.Detach(ctx), err); err == nil {
		history.Add(history.Submission{Session: s.Name, At: history.Now(), Tasks: s.Progress().Submitted})
	}
	return err
}

func collect(ctx context.Context, c *client.Client) error {
	listed, err := c.Sessions(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", client.ErrUnreachable, err) // a list may be incomplete whenever a node is away
	}
	for _, entry := range listed {
		if entry.Name == "" {
			continue
		}
		s, err := client.Attach(ctx, c, witnesses, entry.Name)
		if errors.Is(err, client.ErrNotFound) { // its deletion was under way
			continue
		}
		if err == nil {
			err = errors.Join(record(entry.Name, s.Results(ctx)), s.Close(ctx))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
