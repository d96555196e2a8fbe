package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
)

// linesBytes of input go to the grid at a time, or as much as has come.
const linesBytes = 1 << 20

func emitCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "emit STREAM [FILE]",
		Short:   "Emit events from JSON Lines, and wait until they have taken effect",
		Example: `  echo '{"Text":"to be"}' | emit --grid host1 lines`,
		Args:    cobra.RangeArgs(1, 2),
	}
	settle := cmd.Flags().Bool("settle", false, "also wait for all that the events cause")
	return withClient(cmd, keysDir, func(c *client.Client) error {
		ctx, args := cmd.Context(), cmd.Flags().Args()
		input, err := openInput(cmd)
		if err != nil {
			return err
		}
		defer input.Close()
		if _, err := c.EmitJSON(ctx, args[0]); err != nil { // a wrong name should not wait for input
			return err
		}
		failure := emitLines(ctx, c, args[0], input)
		if failure == nil && *settle {
			return c.Settle(ctx)
		}
		return errors.Join(failure, c.Flush(ctx))
	})
}

// emitLines sends what has been read whenever the grid is ready for more, so a pipe's lines are not held back.
func emitLines(ctx context.Context, c *client.Client, stream string, input io.Reader) error {
	lines := make(chan line, 16<<10)
	go func() {
		for l := range readLines(input) {
			l.text = bytes.Clone(l.text)
			lines <- l
		}
		lines <- line{err: io.EOF}
	}()
	for emitted := 0; ; {
		var last line
		select {
		case <-ctx.Done():
			return ctx.Err()
		case last = <-lines:
		}
		var texts [][]byte
		var numbers []int
		for size := 0; last.err == nil; last = <-lines {
			texts, numbers = append(texts, last.text), append(numbers, last.number)
			if size += len(last.text); size >= linesBytes || len(lines) == 0 {
				break
			}
		}
		count, err := c.EmitJSON(ctx, stream, texts...)
		switch emitted += count; {
		case err != nil && count < len(texts):
			return fmt.Errorf("line %d: %w; the %d events before it are emitted", numbers[count], err, emitted)
		case err != nil || errors.Is(last.err, io.EOF):
			return err
		case last.err != nil:
			return fmt.Errorf("line %d: %w; the %d events before it are emitted", last.number, last.err, emitted)
		}
	}
}
