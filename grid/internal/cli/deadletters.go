package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages"
)

func deadLettersCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "deadletters",
		Short:   "List the events and messages that could not be handled",
		Example: "  deadletters --grid host1 --json\n  deadletters replay --grid host1 --all",
	}
	out := addOutput(cmd)
	cmd.AddCommand(
		resolveCommand("replay", "Hand dead letters to their PEs or queues again", keysDir, (*client.Client).Replay),
		resolveCommand("discard", "Delete dead letters", keysDir, (*client.Client).Discard))
	return withClient(cmd, keysDir, func(c *client.Client) error {
		letters, total, err := c.DeadLetters(cmd.Context())
		if err != nil {
			return err
		}
		var text strings.Builder
		text.WriteString("ID\tAT\tPE OR QUEUE\tKEY OR INSTANCE\tSTREAM OR PROCEDURE\tERROR\n")
		for _, l := range letters {
			fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\t%s\n", l.ID, l.At.Format(time.RFC3339),
				printable(l.PE+l.Queue), printable(l.Key+l.Instance), printable(l.Stream+l.Procedure), printable(l.Error))
		}
		if unlisted := total - int64(len(letters)); unlisted > 0 {
			cmd.PrintErrf("%d more are too many to list\n", unlisted)
		}
		return out.print(append([]client.DeadLetter{}, letters...), text.String())
	})
}

func resolveCommand(name, short string, keysDir *string, resolve func(*client.Client, context.Context, ...client.DeadLetter) error) *cobra.Command {
	cmd := &cobra.Command{Use: name + " (ID... | --all)", Short: short, Args: cobra.ArbitraryArgs}
	all := cmd.Flags().Bool("all", false, "every one that is listed")
	cmd.Example = "  deadletters " + name + " --grid host1 --all"
	cmd.PreRunE = func(_ *cobra.Command, ids []string) error {
		if *all == (len(ids) > 0) {
			return errors.New("name the dead letters by their IDs, or with --all")
		}
		return nil
	}
	return withClient(cmd, keysDir, func(c *client.Client) error {
		ids := cmd.Flags().Args()
		letters, _, err := c.DeadLetters(cmd.Context())
		if err != nil {
			return err
		}
		for _, id := range ids {
			if !slices.ContainsFunc(letters, func(l client.DeadLetter) bool { return l.ID == id }) {
				return messages.Errorf(messages.ErrNotFound, "there is no dead letter %q", id)
			}
		}
		letters = slices.DeleteFunc(letters, func(l client.DeadLetter) bool { return !*all && !slices.Contains(ids, l.ID) })
		if err := resolve(c, cmd.Context(), letters...); err != nil {
			return err
		}
		_, left, err := c.DeadLetters(cmd.Context())
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %d done; the grid now has %d dead letters\n", name, len(letters), left)
		}
		return err
	})
}
