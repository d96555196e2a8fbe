// Command solver runs a long search and steers it by messages. It shows the
// search's progress, says whether it is to go on, and stops it when time is up.
//
// By itself it starts a grid in its own process. With --grid it uses nodes
// that run examples/node.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
	"github.com/actorgrid/actorgrid/examples/solver/search"
)

var (
	towns     = flag.Int("towns", 1000, "`number` of towns")
	timeLimit = flag.Duration("time", 3*time.Second, "after which the search is stopped")
	leastGain = flag.Float64("gain", 0.001, "the search goes on while each round shortens the tour by this `fraction`")
)

func main() { demo.Main(run, search.Service) }

func run(ctx context.Context, c *client.Client) error {
	if flag.NArg() > 0 || *towns < 1 {
		return fmt.Errorf("it takes no arguments, and at least one town")
	}
	tour, err := steer(ctx, c, search.Problem{Towns: scatter(*towns), AskEvery: 5_000_000}, *timeLimit, *leastGain, os.Stdout)
	if err == nil {
		fmt.Printf("the best tour of %d towns is %.3f long, after %d moves\n", len(tour.Order), tour.Length, tour.Moves)
	}
	return err
}

func scatter(count int) (towns []search.Town) {
	random := rand.New(rand.NewPCG(0, 0))
	for range count {
		towns = append(towns, search.Town{X: random.Float64(), Y: random.Float64()})
	}
	return towns
}

func steer(ctx context.Context, c *client.Client, problem search.Problem, limit time.Duration, leastGain float64, out io.Writer) (search.Tour, error) {
	s, err := client.Open(ctx, c, search.Service, actors.None{})
	if err != nil {
		return search.Tour{}, err
	}
	defer func() { _ = s.Close(ctx) }()

	last := math.Inf(1)
	l := c.Listener(
		search.Progress.Handle(func(_ context.Context, _ actors.Message, now search.Standing) error {
			_, err := fmt.Fprintf(out, "%12d moves  %8.3f\n", now.Moves, now.Length)
			return err
		}),
		search.Question.Handle(func(ctx context.Context, m actors.Message, now search.Standing) error {
			goOn := now.Length <= last*(1-leastGain)
			last = now.Length
			fmt.Fprintln(out, "go on?", goOn)
			return client.Post(ctx, c, m.From, search.Answer, goOn, search.AnswerFlags)
		}))
	defer l.Close()
	if err := l.Listen(ctx, s.Queues().Client); err != nil {
		return search.Tour{}, err
	}
	go func() { _ = l.Serve(ctx) }() // it ends when l is closed

	task, err := s.Submit(ctx, problem)
	if err != nil {
		return search.Tour{}, err
	}
	patient, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if result, err := task.Wait(patient); err == nil || patient.Err() == nil {
		return result.Value, err
	}
	if err := client.Post(ctx, c, actors.Address{Queue: task.Queue()}, search.Stop, actors.None{}, actors.Priority); err != nil {
		return search.Tour{}, err
	}
	result, err := task.Wait(ctx)
	return result.Value, err
}
