package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
	"github.com/actorgrid/actorgrid/messages"
)

func mapCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "map SERVICE [FILE]",
		Short: "Run a task for each line of JSON, and print the results in the same order",
		Long: "Run a task for each line of JSON, and print the results in the same order.\n" +
			"A task that fails prints null, its error goes to standard error, and the exit code is 1.",
		Example: "  map --grid host1 pricer --common market.json trades.jsonl > prices.jsonl\n  map --grid host1 pricer --durable nightly trades.jsonl",
		Args:    cobra.RangeArgs(1, 2),
	}
	commonFile := cmd.Flags().String("common", "", "`file` with the JSON of the common data")
	durable := cmd.Flags().String("durable", "", "store the tasks under this `name` and return; see sessions results")
	showLogs := cmd.Flags().Bool("logs", false, "print the tasks' log lines to standard error")
	options := addSessionFlags(cmd)

	return withClient(cmd, keysDir, func(c *client.Client) error {
		common, err := readCommon(*commonFile)
		if err != nil {
			return fmt.Errorf("--common: %w", err)
		}
		file, err := openInput(cmd)
		if err != nil {
			return err
		}
		defer file.Close()
		opts := options()
		if *durable != "" {
			opts = append(opts, client.Durable(*durable))
		}
		ctx := cmd.Context()
		s, err := client.OpenJSON(ctx, c, cmd.Flags().Arg(0), common, opts...)
		if err != nil {
			return err
		}
		if *durable != "" {
			return storeLines(cmd, s, *durable, file)
		}
		defer func() { _ = s.Close(ctx) }() // it cannot fail for a session that is not durable
		return mapLines(ctx, s, file, *showLogs)
	})
}

func addSessionFlags(cmd *cobra.Command) func() []client.SessionOption {
	flags := cmd.Flags()
	priority := flags.Int("priority", 0, "higher ones get slots first")
	weight := flags.Int("weight", 1, "share of the slots within the priority")
	preempt := flags.Duration("preempt", 0, "cancel running tasks of lower priority after this long (default: never)")
	labels := flags.StringSlice("require", nil, "`labels` that the nodes must have")
	timeout := flags.Duration("timeout", 0, "of each attempt of a task (default: none)")
	retries := flags.Int("retries", 0, "of a task that returns an error or times out")
	stragglers := flags.Bool("rerun-stragglers", false, "run the slowest last tasks on a second node too")
	cmd.PreRunE = func(*cobra.Command, []string) error { // the client would apply the same rules, but only once it has a grid
		policy := &messages.Policy{Labels: *labels, TimeoutNanos: int64(*timeout), GraceNanos: int64(*preempt)}
		return cmp.Or(policy.SetWeight(*weight), policy.SetRetries(*retries), policy.Check())
	}
	return func() []client.SessionOption {
		opts := []client.SessionOption{
			client.Priority(*priority), client.Weight(*weight), client.Require(*labels...), client.Timeout(*timeout), client.Retries(*retries),
		}
		if flags.Changed("preempt") {
			opts = append(opts, client.Preempt(*preempt))
		}
		if *stragglers {
			opts = append(opts, client.RerunStragglers())
		}
		return opts
	}
}

func readCommon(name string) ([]byte, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := jsonl.Document(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// countLines reads a file ahead for its number of tasks. It gives 0 for a pipe.
func countLines(file *os.File) (tasks int64) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		for range jsonl.Lines(io.NewSectionReader(file, 0, info.Size())) {
			tasks++
		}
	}
	return tasks
}

func mapLines(ctx context.Context, s *client.JSONSession, file *os.File, showLogs bool) (err error) {
	input := &jsonl.Tasks{Input: file}
	var done atomic.Int64
	total := sync.OnceValue(func() int64 { return countLines(file) })
	out := newConsole(func() (int64, int64) { return done.Load(), max(total(), input.Count()) })
	following, stopFollowing := context.WithCancel(ctx)
	var followed sync.WaitGroup
	defer func() {
		stopFollowing()
		followed.Wait()
		if closeErr := out.close(); err == nil {
			err = closeErr
		}
	}()
	if showLogs {
		followed.Go(func() {
			for line := range s.Logs(following) {
				out.log(line)
			}
		})
	}

	failed := 0
	for r, err := range s.Map(ctx, input.All) {
		if err != nil {
			failure, ofTask := errors.AsType[*client.TaskError](err)
			if !ofTask {
				return err
			}
			out.note("line %d: %s", input.LineOf(r.Index), printable(failure.Err.Error()))
			failed, r.Value = failed+1, []byte("null")
		}
		if err := out.value(r.Value); err != nil {
			return err
		}
		done.Add(1)
	}
	return errors.Join(input.Err(), failedTasks(failed, done.Load()))
}

func failedTasks(failed int, all int64) error {
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d tasks failed", failed, all)
}

// storeLines stores all the lines or none, so that the command can simply be run again.
func storeLines(cmd *cobra.Command, s *client.JSONSession, name string, input io.Reader) error {
	ctx := cmd.Context()
	tasks, err := readInterruptibly(ctx, func() (int, error) { return submitLines(ctx, s, input) })
	if err != nil {
		if abortErr := s.Abort(context.WithoutCancel(ctx)); abortErr != nil {
			return fmt.Errorf("%w; %q may have some of the tasks, and sessions cancel discards it: %w", err, name, abortErr)
		}
		return fmt.Errorf("%w; nothing is stored", err)
	}
	if err := s.Detach(ctx); err != nil {
		return fmt.Errorf("%w; %q may have only some of the tasks, and sessions cancel discards it", err, name)
	}
	cmd.PrintErrf("%d tasks are stored as %q\n", tasks, name)
	return nil
}

// submitLines refuses a line that is not JSON, since nobody would be there to see its task fail.
func submitLines(ctx context.Context, s *client.JSONSession, input io.Reader) (int, error) {
	tasks, err := jsonl.Each(input, "", func(text []byte) error {
		_, err := s.Submit(ctx, text)
		return err
	})
	if bad, ok := errors.AsType[*jsonl.LineError](err); ok {
		err = fmt.Errorf("line %d: %w", bad.Line, bad.Err)
	}
	return tasks, err
}
