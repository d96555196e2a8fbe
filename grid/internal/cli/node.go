package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

// headroom is never touched, so it takes no memory. It only makes the heap look
// larger, or a node's small heap would be collected hundreds of times a second.
const headroom = 32 << 20

func nodeCommand(registry *hosting.Registry, keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node",
		Short:   "Run a node until it is interrupted",
		Example: "  node --listen 0.0.0.0\n  node --listen 0.0.0.0 --join host1,host2",
		Args:    cobra.NoArgs,
	}
	config := node.Config{MaxPayload: messages.DefaultPayloadLimit, MaxCommonData: messages.DefaultCommonDataLimit, MaxQueue: messages.DefaultQueueLimit}
	config.MaxDeadLetters = messages.DefaultLetterLimit
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:7400", "`HOST:PORT` to bind, TCP and UDP")
	flags.StringVar(&config.Advertise, "advertise", "", "`HOST:PORT` at which other nodes reach this one (default: the bound address)")
	flags.StringSliceVar(&config.Join, "join", nil, "`addresses` of other nodes; with none, found a grid")
	flags.IntVar(&config.Expect, "expect", 0, "`number` of nodes that found the grid together, all with the same --join")
	flags.IntVar(&config.Voters, "voters", 3, "`number` of nodes that hold the journal's vote: 3 or 5")
	flags.StringVar(&config.Name, "name", "", "the node's `name` (default: the advertised address)")
	flags.StringVar(&config.Data, "data", "", "the node's own `folder` (default: in the user's config folder)")
	flags.IntVar(&config.Slots, "slots", 0, "`number` of tasks that run at once (default: the CPUs that the process may use)")
	flags.StringSliceVar(&config.Labels, "label", nil, "`labels` that sessions can require, such as gpu,zone=eu")
	flags.Var((*byteSize)(&config.WarmMemory), "warm-memory", "what the task worker may use before idle instances are evicted (default: half of the memory)")
	flags.Var((*byteSize)(&config.MaxMemory), "max-memory", "what the task worker may use before it is ended (default: nine tenths of the memory)")
	flags.Var((*byteSize)(&config.MaxPayload), "max-payload", "limit of a task's input and result, an event, a message and a PE's state")
	flags.Var((*byteSize)(&config.MaxCommonData), "max-common-data", "limit of a session's common data plus live updates")
	flags.Var((*byteSize)(&config.MaxQueue), "max-queue", "limit of the stored messages that wait for one listener or group")
	flags.Var((*byteSize)(&config.MaxDeadLetters), "max-dead-letters", "dead letters at which a queue, or a PE type on this node, takes no more")
	flags.StringVar(&config.HTTP, "http", "", "`HOST:PORT` of the dashboard, the metrics and the JSON interface (default: none)")
	flags.StringVar(&config.HTTPToken, "http-token", "", "its bearer `token` (default: the one that the token command prints)")
	flags.StringVar(&config.HTTPCert, "http-cert", "", "PEM `file` with a certificate, for HTTPS")
	flags.StringVar(&config.HTTPKey, "http-key", "", "PEM `file` with that certificate's key")
	flags.BoolVar(&config.HTTPInsecure, "http-insecure", false, "let --http bind beyond loopback without HTTPS, where something else encrypts the traffic")
	flags.StringVar(&config.S4, "s4", "", "`HOST:PORT` for S4's drivers, usually 127.0.0.1:2334 (default: none)")
	flags.BoolVar(&config.S4Insecure, "s4-insecure", false, "let --s4, which has no authentication, bind beyond loopback")
	flags.DurationVar(&config.DrainTimeout, "drain-timeout", time.Minute, "how long a signal waits for the node's work to finish or move")
	logLevel := flags.String("log-level", "info", "`level` of the log: debug, info, warn or error")
	logJSON := flags.Bool("log-json", false, "write the log as JSON, an object a line")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		level := hclog.LevelFromString(*logLevel)
		if level == hclog.NoLevel {
			return usagef("--log-level is %q and must be debug, info, warn or error", *logLevel)
		}
		log := hclog.New(&hclog.LoggerOptions{Name: "actorgrid", Level: level, JSONFormat: *logJSON})
		defer runtime.KeepAlive(make([]byte, headroom))
		if role := process.Role(); role != "" {
			return process.ServeParent(node.Work(role, registry, log.Named(role)))
		}

		config.Keys, config.Logger = *keysDir, log
		if err := config.Check(); err != nil {
			return usageError{err}
		}
		n, err := node.Start(cmd.Context(), config, node.Options{Isolate: true}, registry)
		if err != nil {
			return err
		}
		log.Info("node is up", "name", n.Config.Name, "address", n.Config.Advertise, "slots", n.Config.Slots, "data", n.Config.Data)
		if n.Config.HTTP != "" || n.Config.S4 != "" {
			log.Info("serving other languages", "http", n.Config.HTTP, "s4", n.Config.S4)
		}
		if n.Config.HTTP != "" {
			// Logs are kept and passed on, so the token stays out of them.
			log.Info("the dashboard is at " + n.Dashboard("TOKEN") + " (for TOKEN put what the token command prints, or the --http-token)")
		}
		select {
		case <-cmd.Context().Done():
			drain(n, log)
		case <-n.Done:
		}
		return nil
	}
	return cmd
}

// drain stops the node. A second signal cuts the wait short.
func drain(n *node.Node, log hclog.Logger) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, n.Config.DrainTimeout)
	defer cancel()
	log.Info("draining; a second signal stops the node at once", "timeout", n.Config.DrainTimeout)
	if err := n.Drain(ctx); err != nil {
		log.Warn("stopping before it has drained", "cause", err)
	}
	log.Info("leaving the grid")
	n.Close()
}

// byteSize is a flag such as 64MiB.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0" // which help does not show as a default
	}
	return humanize.IBytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 64MiB", text)
	}
	*b = byteSize(size)
	return nil
}
