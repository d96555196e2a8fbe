package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

func drainCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drain [NODE]",
		Short:   "Have a node finish or hand over its work and exit, as it does on SIGTERM",
		Example: "  drain --grid host1,host2 host3:7400\n  drain --grid host3 --timeout 1h",
		Args:    cobra.MaximumNArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 0, "after which it exits anyway (default: the node's --drain-timeout)")
	return withRequest(cmd, keysDir, func() messages.Message {
		return &messages.Drain{Node: cmd.Flags().Arg(0), TimeoutNanos: int64(*timeout)}
	}, func(io.Reader) error {
		cmd.PrintErrln("the node has drained, and is exiting")
		return nil
	})
}

func removeCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove NODE",
		Short:   "Forget a node that is gone; its data folder can never join again",
		Example: "  remove --grid host1,host2 host3:7400",
		Args:    cobra.ExactArgs(1),
	}
	return withRequest(cmd, keysDir, func() messages.Message { return &messages.Remove{Node: cmd.Flags().Arg(0)} }, func(io.Reader) error { return nil })
}

func backupCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backup FILE",
		Short:   "Copy all that the grid stores, as of one moment, while it runs",
		Example: "  backup --grid host1,host2 grid.backup\n  backup --grid host1 - | gzip > grid.backup.gz",
		Args:    cobra.ExactArgs(1),
	}
	return withRequest(cmd, keysDir, func() messages.Message { return &messages.Backup{} }, func(backup io.Reader) error {
		check := func(to io.Writer) error {
			if err := journal.ReadBackup(io.TeeReader(backup, to), func(messages.Message) error { return nil }); err != nil {
				return fmt.Errorf("the backup has failed: %w", err)
			}
			return nil
		}
		if cmd.Flags().Arg(0) == "-" {
			return check(cmd.OutOrStdout())
		}
		size, err := replaceFile(cmd.Flags().Arg(0), check)
		if err == nil {
			cmd.PrintErrf("wrote %s\n", humanize.IBytes(uint64(size)))
		}
		return err
	})
}

// replaceFile leaves an earlier file of that name alone unless write succeeds.
func replaceFile(name string, write func(io.Writer) error) (size int64, err error) {
	draft, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".draft")
	if err != nil {
		return 0, err
	}
	if err = write(draft); err == nil {
		size, err = draft.Seek(0, io.SeekCurrent)
	}
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), name)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return size, err
}

// dieOfSignals is for work that takes no context, and is safe to end at any moment.
func dieOfSignals() { signal.Reset(os.Interrupt, syscall.SIGTERM) }

const nextSteps = "Start a node on it without --join. Let others join it with empty folders."

func restoreCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Make an empty data folder that of the first node of a new grid, from a backup",
		Example: "  restore --data /var/lib/actorgrid grid.backup\n  gunzip < grid.backup.gz | restore --data /var/lib/actorgrid -",
		Args:    cobra.ExactArgs(1),
	}
	data := cmd.Flags().String("data", "", "the new node's `folder`")
	_ = cmd.MarkFlagRequired("data") // it fails only for a flag that does not exist
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		dieOfSignals()
		backup := os.Stdin
		if args[0] != "-" {
			if backup, err = os.Open(args[0]); err != nil {
				return err
			}
			defer backup.Close()
		}
		if err = node.Restore(*data, *keysDir, backup); err == nil {
			cmd.PrintErrln("The folder is restored.", nextSteps)
		}
		return err
	}
	return cmd
}

func recoverCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a stopped node the first of a new grid, when the quorum is lost for good",
		Long: "Make a stopped node the first of a new grid, when the quorum is lost for good.\n" +
			"Writes that only the lost nodes had are lost. Of several survivors take the one with the highest term, and then index.",
		Example: "  recover --data /var/lib/actorgrid --dry-run\n  recover --data /var/lib/actorgrid",
		Args:    cobra.NoArgs,
	}
	data := cmd.Flags().String("data", "", "the survivor's `folder`")
	_ = cmd.MarkFlagRequired("data") // as above
	dry := cmd.Flags().Bool("dry-run", false, "only show how far its log goes")
	cmd.RunE = func(*cobra.Command, []string) error {
		dieOfSignals()
		reach, err := node.Recover(*data, *keysDir, *dry)
		if err != nil {
			return err
		}
		if !*dry {
			cmd.PrintErrln("The folder is recovered.", nextSteps)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "term %d, index %d\n", reach.Term, reach.Index)
		return err
	}
	return cmd
}
