package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
)

type jsonAnswer struct {
	Node   string            `json:"node"`
	Values map[string]any    `json:"values"`
	Errors map[string]string `json:"errors"`
}

func queryCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "query PE PROPERTY...",
		Short:   "Read properties of one PE, or of its type's prototype on every node",
		Example: "  query --grid host1 counter count\n  query --grid host1 counter --key whale N",
		Args:    cobra.MinimumNArgs(2),
	}
	out := addOutput(cmd)
	key := cmd.Flags().String("key", "", "of the PE (default: ask the prototypes)")
	return withClient(cmd, keysDir, func(c *client.Client) (failure error) {
		pe, properties := cmd.Flags().Arg(0), cmd.Flags().Args()[1:]
		answers := make([]client.Answer, 1)
		if cmd.Flags().Changed("key") {
			answers[0], failure = c.QueryPE(cmd.Context(), pe, *key, properties...)
		} else {
			answers, failure = c.QueryPrototypes(cmd.Context(), pe, properties...)
		}
		if len(answers) == 0 || answers[0].Node == "" {
			return failure
		}

		var text strings.Builder
		var listed []jsonAnswer
		text.WriteString("NODE\tPROPERTY\tVALUE\n")
		for _, answer := range answers {
			entry := jsonAnswer{Node: answer.Node, Values: answer.Values, Errors: map[string]string{}}
			for _, name := range properties {
				value, err := json.Marshal(answer.Values[name])
				if err = errors.Join(answer.Errors[name], err); err != nil {
					delete(entry.Values, name)
					entry.Errors[name], value = err.Error(), fmt.Appendf(nil, "error: %s", printable(err.Error()))
					failure = cmp.Or(failure, errors.New("some properties have no value"))
				}
				fmt.Fprintf(&text, "%s\t%s\t%s\n", answer.Node, printable(name), value)
			}
			listed = append(listed, entry)
		}
		return errors.Join(out.print(listed, text.String()), failure)
	})
}

// printable keeps users' text from breaking a table's lines or steering a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
