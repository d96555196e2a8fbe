package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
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
		return mapLines(ctx, s, &mapInput{file: file}, *showLogs)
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
	text, err := io.ReadAll(asText(file))
	switch {
	case err != nil:
		return nil, err
	case !utf8.Valid(text):
		return nil, fmt.Errorf("%s: %w", name, errNotUTF8)
	case !json.Valid(text):
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// mapInput reads tasks, and remembers which line each was on.
type mapInput struct {
	file  *os.File
	tasks atomic.Int64

	mu     sync.Mutex
	shifts []shift // one after each run of blank lines
	err    error
}

type shift struct{ task, line int64 }

func (in *mapInput) all(yield func([]byte) bool) {
	expected := int64(0)
	for l := range readLines(in.file) {
		if number := int64(l.number); l.err != nil || number != expected {
			in.mu.Lock()
			if in.shifts = append(in.shifts, shift{in.tasks.Load(), number}); l.err != nil {
				in.err = fmt.Errorf("line %d: %w; only the lines before it have run", l.number, l.err)
			}
			in.mu.Unlock()
		}
		if expected = int64(l.number) + 1; l.err != nil || !yield(l.text) {
			return
		}
		in.tasks.Add(1)
	}
}

func (in *mapInput) lineOf(task int64) int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	last := in.shifts[sort.Search(len(in.shifts), func(i int) bool { return in.shifts[i].task > task })-1]
	return last.line + task - last.task
}

// count reads a file ahead for its number of tasks. It gives 0 for a pipe.
func (in *mapInput) count() (tasks int64) {
	if info, err := in.file.Stat(); err == nil && info.Mode().IsRegular() {
		for range readLines(io.NewSectionReader(in.file, 0, info.Size())) {
			tasks++
		}
	}
	return tasks
}

func mapLines(ctx context.Context, s *client.JSONSession, input *mapInput, showLogs bool) (err error) {
	var done atomic.Int64
	total := sync.OnceValue(input.count)
	out := newConsole(func() (int64, int64) { return done.Load(), max(total(), input.tasks.Load()) })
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
	for r, err := range s.Map(ctx, input.all) {
		if err != nil {
			failure, ofTask := errors.AsType[*client.TaskError](err)
			if !ofTask {
				return err
			}
			out.note("line %d: %s", input.lineOf(r.Index), printable(failure.Err.Error()))
			failed, r.Value = failed+1, []byte("null")
		}
		if err := out.value(r.Value); err != nil {
			return err
		}
		done.Add(1)
	}
	return errors.Join(input.err, failedTasks(failed, done.Load()))
}

func failedTasks(failed int, all int64) error {
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d tasks failed", failed, all)
}

// storeLines stores all the lines or none, so that the command can simply be run again.
func storeLines(cmd *cobra.Command, s *client.JSONSession, name string, input io.Reader) error {
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	stored := make(chan int, 1)
	go func() { // since nothing interrupts the reading of a pipe
		if tasks, err := submitLines(ctx, s, input); err != nil {
			stop(err)
		} else {
			stored <- tasks
		}
	}()
	select {
	case tasks := <-stored:
		if err := s.Detach(cmd.Context()); err != nil {
			return fmt.Errorf("%w; %q may have only some of the tasks, and sessions cancel discards it", err, name)
		}
		cmd.PrintErrf("%d tasks are stored as %q\n", tasks, name)
		return nil
	case <-ctx.Done():
		if err := s.Abort(context.WithoutCancel(ctx)); err != nil {
			return fmt.Errorf("%w; %q may have some of the tasks, and sessions cancel discards it: %w", context.Cause(ctx), name, err)
		}
		return fmt.Errorf("%w; nothing is stored", context.Cause(ctx))
	}
}

func submitLines(ctx context.Context, s *client.JSONSession, input io.Reader) (tasks int, err error) {
	for l := range readLines(input) {
		if err = l.err; err == nil && !json.Valid(l.text) { // nobody would be there to see its task fail
			err = fmt.Errorf("it is not one JSON value: %w", json.Unmarshal(l.text, new(json.RawMessage)))
		}
		if err == nil {
			_, err = s.Submit(ctx, l.text)
		}
		if err != nil {
			return tasks, fmt.Errorf("line %d: %w", l.number, err)
		}
		tasks++
	}
	return tasks, nil
}
