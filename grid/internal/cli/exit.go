package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/transport"
)

// Scripts depend on these; docs/hosts.md lists them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitKeyRefused  = 4
	exitNotFound    = 5
)

const exitCodesHelp = `Exit codes:
  0  success
  1  tasks failed, or any failure that has no code of its own
  2  the command line is wrong
  3  no node answers, or the grid has no quorum
  4  the key is missing, damaged, of another grid, expired or revoked
  5  the grid has no such service, session, PE, stream or dead letter`

// usageError is a mistake in the command line.
type usageError struct{ error }

func (u usageError) Unwrap() error { return u.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.As(err, new(*client.TaskError)), errors.As(err, new(*client.PEError)):
		return exitFailed // whatever users' code has wrapped in it
	case errors.Is(err, client.ErrKeyRefused):
		return exitKeyRefused
	case errors.Is(err, client.ErrUnreachable), errors.Is(err, client.ErrNoQuorum), errors.Is(err, transport.ErrUnanswered):
		return exitUnavailable
	case errors.Is(err, client.ErrNotFound):
		return exitNotFound
	default:
		return exitFailed
	}
}

// walk visits cmd and all commands below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, below := range cmd.Commands() {
		walk(below, visit)
	}
}

// execute runs the command line. Whatever fails before a command has begun is a usageError.
func execute(root *cobra.Command) error {
	begun := false
	walk(root, func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				begun = true
				return run(cmd, args)
			}
		} else if cmd.HasParent() && !cmd.Runnable() { // cobra would print help and succeed, whatever follows
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return fmt.Errorf("%s needs a subcommand", cmd.Name()) }
		}
	})
	cmd, err := root.ExecuteC()
	if err != nil && !begun {
		return usagef("%s\nSee %s --help.", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	return err
}

// knownCommand is for help, whose arguments name a command.
func knownCommand(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("unknown command %q for %q", rest[0], cmd.CommandPath())
	}
	return err
}

func eachArgument(check func(string) error) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) (failures error) {
		for _, arg := range args {
			failures = errors.Join(failures, check(arg))
		}
		return failures
	}
}

// checkGrid finds a mistake in --grid, if cmd has that flag.
func checkGrid(cmd *cobra.Command) (err error) {
	if flag := cmd.Flags().Lookup("grid"); flag != nil {
		_, err = gridAddresses(flag.Value.String())
	}
	return err
}
