// Package search looks for a short round trip through some towns, and talks to its client while it does.
package search

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// Problem is a task's input.
type Problem struct {
	Towns []Town
	// The search asks whether to go on each time it has tried this many moves.
	AskEvery int64
}

// Town is a point in the plane.
type Town struct{ X, Y float64 }

// Tour is a round trip, and how the search stands.
type Tour struct {
	Order  []int
	Length float64
	Moves  int64
}

// Standing is a Tour without its order.
type Standing struct {
	Length float64
	Moves  int64
}

var (
	// Progress is posted live to the client, and Question when the search waits for its word.
	Progress = actors.NewProcedure[Standing]("progress")
	Question = actors.NewProcedure[Standing]("go on?")
	// Answer and Stop are for the task's inbox.
	Answer = actors.NewProcedure[bool]("answer")
	Stop   = actors.NewProcedure[actors.None]("stop")

	// Service searches until it is told to stop, and returns its best tour.
	Service = actors.NewFunc("solver", solve)
)

// AnswerFlags keep an Answer for the Wait that expects it.
const AnswerFlags = actors.SyncOnly | actors.User

const (
	movesAtATime    = 10_000
	updatesInSecond = 10
	patience        = time.Minute
)

func solve(ctx context.Context, p Problem) (Tour, error) {
	c, task := client.From(ctx), client.Task(ctx)
	toClient := actors.Address{Queue: task.Queues.Client}
	stopped, stop := context.WithCancel(ctx)
	defer stop()
	var goOn atomic.Bool
	inbox := c.Listener(
		Stop.Handle(func(context.Context, actors.Message, actors.None) error {
			stop()
			return nil
		}),
		Answer.Handle(func(_ context.Context, _ actors.Message, yes bool) error {
			goOn.Store(yes)
			return nil
		}))
	if err := inbox.Listen(ctx, task.Inbox); err != nil {
		return Tour{}, err
	}
	go func() { _ = inbox.Serve(ctx) }() // it ends with the task
	if err := c.LimitPosts(updatesInSecond); err != nil {
		return Tour{}, err
	}

	s := newSearch(p.Towns)
	for asked := int64(0); stopped.Err() == nil && len(p.Towns) > 3; {
		s.try(movesAtATime)
		standing := Standing{s.best.Length, s.best.Moves}
		if err := client.Post(ctx, c, toClient, Progress, standing, actors.Live); err != nil {
			return Tour{}, err
		}
		if s.best.Moves-asked < p.AskEvery {
			continue
		}
		asked = s.best.Moves
		goOn.Store(false)
		if err := client.Post(ctx, c, toClient, Question, standing); err != nil {
			return Tour{}, err
		}
		if _, err := inbox.Wait(stopped, client.Filter{Flags: AnswerFlags}, patience); err != nil && stopped.Err() == nil {
			return Tour{}, err
		}
		if !goOn.Load() { // it has said no, or nothing
			break
		}
	}
	return s.best, nil
}

// search is simulated annealing. A move reverses a stretch of the tour.
type search struct {
	towns       []Town
	order       []int
	length      float64
	temperature float64
	random      *rand.Rand
	best        Tour
}

func newSearch(towns []Town) *search {
	s := &search{towns: towns, random: rand.New(rand.NewPCG(1, 2))}
	for i := range towns {
		s.order = append(s.order, i)
	}
	s.length = Length(towns, s.order)
	s.temperature = s.length / float64(max(len(towns), 1)) / 10
	s.best = Tour{Order: slices.Clone(s.order), Length: s.length}
	return s
}

// Length is that of the round trip through towns in some order.
func Length(towns []Town, order []int) (length float64) {
	for i, town := range order {
		length += distance(towns[town], towns[order[(i+1)%len(order)]])
	}
	return length
}

func distance(a, b Town) float64 { return math.Hypot(a.X-b.X, a.Y-b.Y) }

func (s *search) try(moves int64) {
	const cooling = 0.999
	n := len(s.order)
	at := func(i int) Town { return s.towns[s.order[i%n]] }
	for range moves {
		i := s.random.IntN(n - 2)
		j := i + 2 + s.random.IntN(n-i-2)
		gain := distance(at(i), at(i+1)) + distance(at(j), at(j+1)) - distance(at(i), at(j)) - distance(at(i+1), at(j+1))
		if gain > -s.temperature*s.random.ExpFloat64() {
			slices.Reverse(s.order[i+1 : j+1])
			s.length -= gain
		}
	}
	s.temperature *= cooling
	s.best.Moves += moves
	if s.length < s.best.Length {
		s.best.Order, s.best.Length = slices.Clone(s.order), s.length
	}
}
