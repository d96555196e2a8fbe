package main

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

const durableTasks = 2_000_000

func rightEcho(i int, echo []byte) bool { return indexOf(echo, 64) == i }

// withDurable runs a measurement in a new durable session on three nodes.
func withDurable(measure func(ctx context.Context, c *client.Client, s *echoSession, name string) error) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		c, err := l.settledGrid(ctx, 3)
		if err != nil {
			return 0, err
		}
		name := rand.Text()
		s, err := client.Open(ctx, c, echoService, actors.None{}, client.Durable(name))
		if err != nil {
			return 0, err
		}
		began := time.Now()
		err = measure(ctx, c, s, name)
		return perSecond(durableTasks, began), err
	}
}

var mapDurable = withDurable(func(ctx context.Context, _ *client.Client, s *echoSession, _ string) error {
	_, err := timeMap(ctx, s, durableTasks, newNumbered(64).at, rightEcho)
	return errors.Join(err, s.Close(ctx))
})

var submitAndCollect = withDurable(func(ctx context.Context, c *client.Client, s *echoSession, name string) (err error) {
	for input := range sequence(durableTasks, newNumbered(64).at) {
		if _, err := s.Submit(ctx, input); err != nil {
			return err
		}
	}
	if err := s.Detach(ctx); err != nil {
		return err
	}
	if s, err = client.Attach(ctx, c, echoService, name); err != nil {
		return err
	}
	seen, count := make([]bool, durableTasks), 0
	for r, err := range s.Results(ctx) {
		if err != nil {
			return err
		}
		if seen[r.Index] || !rightEcho(int(r.Index), r.Value) {
			return errWrongResult
		}
		seen[r.Index], count = true, count+1
	}
	if count != durableTasks {
		return errWrongResult
	}
	return s.Close(ctx)
})

// amongIdleSessions is the tasks row beside other sessions that are open and warm.
func amongIdleSessions(count int) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		c, err := l.grid(ctx, 2)
		for i := 0; i < count && err == nil; i++ {
			var s *echoSession
			if s, err = client.Open(ctx, c, echoService, actors.None{}); err == nil {
				defer func() { _ = s.Close(ctx) }()
				_, err = s.Call(ctx, nil)
			}
		}
		if err != nil {
			return 0, err
		}
		return mapBytes(64, 4e6)(ctx, l)
	}
}

// treeService counts the inner tasks of a binary tree of some depth.
var treeService = actors.Declare[actors.None, actors.None, int, int]("tree")

type tree struct{ actors.NoUpdates }

func enterTree(context.Context, actors.None) (tree, error) { return tree{}, nil }

func (tree) Invoke(ctx context.Context, depth int) (forks int, err error) {
	if depth == 0 {
		return 0, nil
	}
	children, err := client.Fork(ctx, treeService)
	if err != nil {
		return 0, err
	}
	for r, err := range children.Map(ctx, sequence(2, func(int) int { return depth - 1 })) {
		if err != nil {
			return 0, err
		}
		forks += r.Value
	}
	return forks + 1, nil
}

var forkRate = withSession(treeService, func(ctx context.Context, s *client.Session[actors.None, int, int]) (float64, error) {
	const depth = 12
	began := time.Now()
	forks, err := s.Call(ctx, depth)
	if err == nil && forks != 1<<depth-1 {
		err = errWrongResult
	}
	return perSecond(forks, began), err
})
