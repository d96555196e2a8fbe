package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

func queryCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "query PE PROPERTY...",
		Short:   "Read properties of one PE, or of its type's prototype on every node",
		Example: "  query --grid host1 counter count\n  query --grid host1 counter --key whale N",
		Args:    cobra.MinimumNArgs(2),
	}
	out := addOutput(cmd)
	key := cmd.Flags().String("key", "", "of the PE (default: ask the prototypes)")
	return withClient(cmd, keysDir, func(c *client.Client) error {
		pe, properties := cmd.Flags().Arg(0), cmd.Flags().Args()[1:]
		if !cmd.Flags().Changed("key") {
			key = nil
		}
		answers, failure := jsonl.Query(cmd.Context(), c, pe, key, properties)
		if len(answers) == 0 {
			return failure
		}
		var text strings.Builder
		text.WriteString("NODE\tPROPERTY\tVALUE\n")
		for _, answer := range answers {
			if answer.Missing {
				failure = fmt.Errorf("%s %q: %w", pe, *key, client.ErrNotFound)
			}
			for _, name := range properties {
				value := string(answer.Values[name])
				if cause, failed := answer.Errors[name]; failed {
					value, failure = "error: "+printable(cause), cmp.Or(failure, errors.New("some properties have no value"))
				}
				fmt.Fprintf(&text, "%s\t%s\t%s\n", answer.Node, printable(name), value)
			}
		}
		return errors.Join(out.print(answers, text.String()), failure)
	})
}

// printable keeps users' text from breaking a table's lines or steering a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
