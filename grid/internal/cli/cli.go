// Package cli is the command line of every node program. Apart from those that
// need the node key or a data folder, its commands use only what package client offers to anyone.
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
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

// Run executes the process's command line and returns its exit code.
func Run(definitions []actors.Definition) int {
	program := filepath.Base(os.Args[0])
	if err := run(program, definitions); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		return exitCode(err)
	}
	return 0
}

func run(program string, definitions []actors.Definition) error {
	registry, err := node.NewRegistry(definitions)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := rootCommand(program, registry)
	root.SetContext(ctx)
	return execute(root)
}

func rootCommand(program string, registry *hosting.Registry) *cobra.Command {
	root := &cobra.Command{
		Use:   program,
		Short: "Run and inspect the nodes of an actorgrid",
		Long: "Run and inspect the nodes of an actorgrid.\n" +
			"Each flag can also be set by a variable: --max-payload by ACTORGRID_MAX_PAYLOAD.\n\n" + exitCodesHelp,
		Example:       "  node --listen 0.0.0.0\n  status --grid host1",
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(readVariables(cmd.Flags()), checkGrid(cmd))
		},
	}
	keysDir := root.PersistentFlags().String("keys", "", "`folder` with the grid's keys (default: actorgrid in the user's config folder)")
	root.AddCommand(nodeCommand(registry, keysDir), statusCommand(keysDir), pingCommand(keysDir), keygenCommand(keysDir), tokenCommand(keysDir), versionCommand())
	root.AddCommand(drainCommand(keysDir), removeCommand(keysDir), backupCommand(keysDir), restoreCommand(keysDir), recoverCommand(keysDir))
	root.AddCommand(postCommand(keysDir), listenCommand(keysDir), queuesCommand(keysDir))
	root.AddCommand(mapCommand(keysDir), sessionsCommand(keysDir), emitCommand(keysDir), queryCommand(keysDir), deadLettersCommand(keysDir))

	addBuiltIns(root)
	walk(root, addCompletions)
	return root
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

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of actorgrid, its protocol and Go", Example: "  version --json", Args: cobra.NoArgs}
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

// release is set by the linker in make dist.
var release string

func moduleVersion() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/actorgrid/actorgrid" {
				return module.Version
			}
		}
	}
	return "(unknown)"
}
