package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
)

// openInput opens the file that the second argument names, or else standard input.
func openInput(cmd *cobra.Command) (*os.File, error) {
	if name := cmd.Flags().Arg(1); name != "" && name != "-" {
		return os.Open(name)
	}
	return os.Stdin, nil
}

// readInterruptibly calls read on another goroutine, and leaves that behind if ctx ends, since nothing interrupts the reading of a pipe.
func readInterruptibly(ctx context.Context, read func() (lines int, err error)) (int, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	done := make(chan int, 1)
	go func() {
		if lines, err := read(); err != nil {
			fail(err)
		} else {
			done <- lines
		}
	}()
	select {
	case lines := <-done:
		return lines, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}
