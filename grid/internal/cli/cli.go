// Package cli is the command line of every node program. Apart from node and
// keygen, its commands use only what package client offers to anyone.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

// Run executes the process's command line and returns its exit code.
func Run(definitions []actors.Definition) int {
	program := filepath.Base(os.Args[0])
	if err := run(program, definitions); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		return 1
	}
	return 0
}

func run(program string, definitions []actors.Definition) error {
	registry, err := node.NewRegistry(definitions)
	if err != nil {
		return err
	}
	root := &cobra.Command{
		Use:               program,
		Short:             "Run and inspect the nodes of an actorgrid",
		Long:              "Run and inspect the nodes of an actorgrid.\nEach flag can also be set by a variable: --max-payload by ACTORGRID_MAX_PAYLOAD.",
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) },
	}
	keysDir := root.PersistentFlags().String("keys", "", "`folder` with the grid's keys (default: actorgrid in the user's config folder)")
	root.AddCommand(nodeCommand(registry, keysDir), statusCommand(keysDir), pingCommand(keysDir), keygenCommand(keysDir), tokenCommand(keysDir), versionCommand())
	root.AddCommand(drainCommand(keysDir), removeCommand(keysDir), backupCommand(keysDir), restoreCommand(keysDir), recoverCommand(keysDir))
	root.AddCommand(postCommand(keysDir), listenCommand(keysDir), queuesCommand(keysDir))
	root.AddCommand(mapCommand(keysDir), sessionsCommand(keysDir), emitCommand(keysDir), queryCommand(keysDir), deadLettersCommand(keysDir))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return root.ExecuteContext(ctx)
}

// readVariables sets each flag that was not given from its ACTORGRID_* variable.
func readVariables(flags *pflag.FlagSet) (failures error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "ACTORGRID_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return failures
}

func keygenCommand(keysDir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Write the keys of a new grid, or the client key for a node key; never overwrites",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := keys.Folder(*keysDir)
			if err != nil {
				return err
			}
			founded, err := keys.Create(dir)
			if err != nil {
				return err
			}
			identity, err := keys.LoadNode(dir)
			if err != nil {
				return err
			}
			which := "existing"
			if founded {
				which = "new"
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s keys %s:\n  %s  for nodes\n  %s  for clients\n",
				which, identity.Fingerprint(), filepath.Join(dir, keys.NodeFile), filepath.Join(dir, keys.ClientFile))
			return err
		},
	}
}

func tokenCommand(keysDir *string) *cobra.Command {
	return &cobra.Command{
		Use:     "token",
		Short:   "Print the bearer token of the HTTP ports, which derives from the node key",
		Example: `  curl -H "Authorization: Bearer $(node token)" host1:7480/v1/status`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := keys.Folder(*keysDir)
			if err != nil {
				return err
			}
			identity, err := keys.LoadNode(dir)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), identity.Token())
			}
			return err
		},
	}
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of actorgrid, its protocol and Go", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		v := struct {
			Version  string `json:"version"`
			Protocol int    `json:"protocol"`
			Go       string `json:"go"`
		}{moduleVersion(), messages.Protocol, runtime.Version()}
		return out.print(v, fmt.Sprintf("actorgrid %s, protocol %d, %s\n", v.Version, v.Protocol, v.Go))
	}
	return cmd
}

func moduleVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/actorgrid/actorgrid" {
				return module.Version
			}
		}
	}
	return "(unknown)"
}
