package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
	"github.com/actorgrid/actorgrid/messages"
)

func postCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "post QUEUE PROCEDURE [JSON]",
		Short:   "Post a message, and wait until it is stored",
		Long:    "Post a message, and wait until it is stored. Without JSON its argument is null.\nWith - in its place, post one for each line of standard input.",
		Example: "  post --grid host1 orders cancel '{\"ID\":7}' --priority\n  post --grid host1 orders place - < orders.jsonl",
		Args:    cobra.RangeArgs(2, 3),
	}
	flags := cmd.Flags()
	live := flags.Bool("live", false, "only to those who listen now")
	priority := flags.Bool("priority", false, "ahead of the messages that wait")
	instance := flags.String("instance", "", "`name` of the instance within the listener")
	from := flags.String("from", "", "`queue` for replies")
	expiry := flags.Duration("expiry", 0, "how long it may wait (default: for ever)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *expiry < 0 {
			return fmt.Errorf("--expiry is %v and must not be negative", *expiry)
		}
		return nil
	}

	return withClient(cmd, keysDir, func(c *client.Client) error {
		ctx, to := cmd.Context(), actors.Address{Queue: flags.Arg(0), Instance: *instance}
		procedure, err := wire.JSONProcedure(flags.Arg(1))
		switch err = cmp.Or(messages.CheckName("queue", to.Queue), err); {
		case err != nil:
			return err
		case *expiry > 0:
			procedure = procedure.Expiring(*expiry)
		}
		if *from != "" {
			ctx = client.PostingAs(ctx, actors.Address{Queue: *from})
		}
		var set actors.Flags
		if *live {
			set |= actors.Live
		}
		if *priority {
			set |= actors.Priority
		}
		send := func(text []byte) error { return client.Send(ctx, c, to, procedure, text, set) }
		argument := []byte("null") // only if there is none: an empty one is a mistake
		if flags.NArg() > 2 {
			argument = []byte(flags.Arg(2))
		}
		if string(argument) == "-" {
			_, err = readInterruptibly(ctx, func() (int, error) { return jsonl.Each(os.Stdin, "messages before it are posted", send) })
		} else if err = jsonl.Check(argument); err != nil {
			err = usagef("the argument: %w", err)
		} else {
			err = send(argument)
		}
		return errors.Join(err, c.Flush(ctx))
	})
}

func listenCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "listen QUEUE",
		Short:   "Handle a queue's messages by printing them as JSON Lines",
		Example: "  listen --grid host1 orders --group billing --count 10",
		Args:    cobra.ExactArgs(1),
	}
	group := cmd.Flags().String("group", "", "share the messages with the listeners of this `name`")
	exclusive := cmd.Flags().Bool("exclusive", false, "be the queue's only listener")
	count := cmd.Flags().Uint64("count", 0, "stop after this `number` of messages (default: when interrupted)")
	cmd.Flags().Bool("json", true, "print JSON, as it always does")

	return withClient(cmd, keysDir, func(c *client.Client) error {
		var options []client.ListenOption
		if *group != "" {
			options = append(options, client.Group(*group))
		}
		if *exclusive {
			options = append(options, client.Exclusive())
		}
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		p := &printer{left: *count, stop: stop}
		l := c.Listener(actors.Fallback(p.print))
		err := l.Listen(ctx, cmd.Flags().Arg(0), options...)
		for listening := err == nil; listening && (err == nil || errors.Is(err, client.ErrNoQuorum)); {
			_, err = l.Wait(ctx, client.Filter{}, time.Hour) // Serve would leave out what is SyncOnly
		}
		if ctx.Err() != nil {
			err = p.failure
		}
		return errors.Join(err, l.Close())
	})
}

// printer writes each message before that counts as handled, so it has no buffer.
type printer struct {
	writer  jsonl.Messages
	left    uint64
	stop    func()
	failure error
}

func (p *printer) print(_ context.Context, m actors.Message) error {
	text, err := p.writer.Encode(m)
	if err != nil {
		return err
	}
	_, p.failure = os.Stdout.Write(append(text, '\n'))
	p.left--
	if p.left == 0 || p.failure != nil {
		p.stop()
	}
	return p.failure
}

func queuesCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "queues", Short: "List the queues, with their listeners and groups", Example: "  queues --grid host1 --json"}
	out := addOutput(cmd)
	purge := &cobra.Command{Use: "purge QUEUE", Short: "Delete a queue's messages, and its groups that have no listener", Args: cobra.ExactArgs(1)}
	purge.Example = "  queues purge --grid host1 orders --group billing"
	group := purge.Flags().String("group", "", "only those of the group of this `name`")
	cmd.AddCommand(withClient(purge, keysDir, func(c *client.Client) error { return c.Purge(purge.Context(), purge.Flags().Arg(0), *group) }))

	return withClient(cmd, keysDir, func(c *client.Client) error {
		queues, failure := c.Queues(cmd.Context())
		if queues == nil {
			return failure
		}
		var text strings.Builder
		text.WriteString("QUEUE\tNODE\tWAITING\tSIZE\tEXPIRED\tMISSED\tLISTENERS\n")
		for _, q := range queues {
			fmt.Fprintf(&text, "%s\t%s\t%d\t%s\t%d\t%d\t%s\n",
				printable(q.Name), q.Node, q.Waiting, humanize.IBytes(uint64(q.Bytes)), q.Expired, q.Missed, describeCopies(q.Copies))
		}
		return errors.Join(out.print(queues, text.String()), failure)
	})
}

func describeCopies(copies []client.CopyStatus) string {
	var parts []string
	for _, c := range copies {
		who := "one"
		switch {
		case c.Group != "":
			who = fmt.Sprintf("%d in group %s", c.Listeners, printable(c.Group))
		case c.Listeners == 0:
			who = "one absent"
		case c.Exclusive:
			who = "one exclusive"
		}
		parts = append(parts, fmt.Sprintf("%s, %d behind", who, c.Messages))
	}
	return strings.Join(parts, "; ")
}
