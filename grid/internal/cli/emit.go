package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages"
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
		ctx, args, input := cmd.Context(), cmd.Flags().Args(), cmd.InOrStdin()
		if len(args) == 2 && args[1] != "-" {
			file, err := os.Open(args[1])
			if err != nil {
				return err
			}
			defer file.Close()
			input = file
		}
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

// line is a line that is not blank, or the error that ends the input.
type line struct {
	number int
	text   []byte
	err    error
}

// emitLines sends what has been read whenever the grid is ready for more, so a pipe's lines are not held back.
func emitLines(ctx context.Context, c *client.Client, stream string, input io.Reader) error {
	lines := make(chan line, 16<<10)
	go readLines(input, lines)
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

func readLines(input io.Reader, lines chan<- line) {
	scanner := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, messages.MaxPayloadSetting)
	number := 1
	for ; scanner.Scan(); number++ {
		if !utf8.Valid(scanner.Bytes()) { // JSON's decoder would put U+FFFD in its place
			lines <- line{number: number, err: errors.New("it is not UTF-8")}
			return
		}
		if text := bytes.TrimSpace(scanner.Bytes()); len(text) > 0 {
			lines <- line{number: number, text: bytes.Clone(text)}
		}
	}
	lines <- line{number: number, err: cmp.Or(scanner.Err(), io.EOF)}
}
