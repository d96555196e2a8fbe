package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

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
		_, failure := jsonl.Emit(ctx, c, args[0], input)
		if failure == nil && *settle {
			return c.Settle(ctx)
		}
		return errors.Join(failure, c.Flush(ctx))
	})
}
