// Command speech joins sentences with their speeches, as S4's speech02 does. With
// the argument speeches or sentences it only prints those as JSON Lines, for S4's own injectors.
//
// By itself it starts a grid in its own process. With --grid it uses nodes
// that run examples/node.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
	"github.com/actorgrid/actorgrid/examples/speech/speeches"
)

func main() { demo.Main(run, speeches.Definitions...) }

func run(ctx context.Context, c *client.Client) error {
	all, sentences := speeches.Sample()
	switch flag.Arg(0) {
	case "speeches":
		return printLines(all)
	case "sentences":
		return printLines(sentences)
	case "":
	default:
		return fmt.Errorf("unexpected argument %q; it takes speeches, sentences or none", flag.Arg(0))
	}

	joined := client.Subscribe(ctx, c, speeches.Joined)
	// The speeches must have landed, or a join would keep only the last sentence that came before.
	if err := emitAll(ctx, c, speeches.RawSpeeches, all); err != nil {
		return err
	}
	if err := emitAll(ctx, c, speeches.RawSentences, sentences); err != nil {
		return err
	}
	left := len(sentences)
	for sentence, err := range joined {
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", sentence.Location, sentence.Text)
		left--
		if left == 0 {
			break
		}
	}
	answers, err := c.QueryPrototypes(ctx, speeches.Joiners.Name(), "count")
	for _, answer := range answers {
		fmt.Printf("node %s has %v joiners\n", answer.Node, answer.Values["count"])
	}
	return err
}

func emitAll[E any](ctx context.Context, c *client.Client, stream *actors.Stream[E], events []E) error {
	for _, e := range events {
		if err := client.Emit(ctx, c, stream, e); err != nil {
			return err
		}
	}
	return c.Settle(ctx)
}

func printLines[E any](events []E) error {
	encoder := json.NewEncoder(os.Stdout)
	for _, e := range events {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	return nil
}
