package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actorgrid/actorgrid/client"
)

// completionTime is how long a shell waits for a grid's names.
const completionTime = 2 * time.Second

// flagValues are offered for the flags of these names.
var flagValues = map[string][]string{
	"log-level": {"debug", "info", "warn", "error"},
	"voters":    {"3", "5"},
	"expires":   {"12h", "7d", "30d", "90d", "365d", "never"},
}

// names lists what a grid has of one kind.
type names func(context.Context, *client.Client) []string

// argumentNames are offered for the arguments that a command's usage line calls so.
var argumentNames = map[string]names{
	"SERVICE": ofNodes(func(n client.NodeStatus) []string { return n.Services }),
	"NODE":    ofNodes(func(n client.NodeStatus) []string { return []string{n.Name} }),
	"PE":      elementNames,
	"QUEUE":   queueNames,
}

// addBuiltIns adds cobra's own commands now rather than when it runs, so that they get examples and exit codes too.
func addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range map[string]string{
		"help":                  "help keygen rotate",
		"completion":            "source <(@ completion bash)",
		"completion bash":       "source <(@ completion bash)",
		"completion zsh":        "source <(@ completion zsh)",
		"completion fish":       "@ completion fish | source",
		"completion powershell": "@ completion powershell | Out-String | Invoke-Expression",
	} {
		cmd, _, _ := root.Find(strings.Fields(path))
		cmd.Example = "  " + strings.ReplaceAll(example, "@", root.Name())
		if path == "help" {
			cmd.Args = knownCommand
		}
	}
}

// addCompletions goes by what a command's help says, so a new command needs nothing here.
func addCompletions(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() != "bool" {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeFlag(flag)) // it fails for a flag that has its own, which stays
		}
	})
	if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
		cmd.ValidArgsFunction = completeArgument
	}
}

func completeFlag(flag *pflag.Flag) cobra.CompletionFunc {
	switch kind, _ := pflag.UnquoteUsage(flag); {
	case kind == "folder":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case kind == "file":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case flag.Name == "require":
		return fromGrid(ofNodes(func(n client.NodeStatus) []string { return n.Labels }))
	default:
		return cobra.FixedCompletions(flagValues[flag.Name], cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveKeepOrder)
	}
}

func completeArgument(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if usage := strings.Fields(cmd.Use)[1:]; len(args) < len(usage) {
		switch kind := strings.Trim(usage[len(args)], "[]()."); {
		case kind == "FILE":
			return nil, cobra.ShellCompDirectiveDefault
		case argumentNames[kind] != nil:
			return fromGrid(argumentNames[kind])(cmd, args, prefix)
		}
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// fromGrid offers nothing, and says nothing, if the grid does not answer.
func fromGrid(list names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		_ = readVariables(cmd.Flags())
		grid, _ := cmd.Flags().GetString("grid")
		keysDir, _ := cmd.Flags().GetString("keys")
		c, err := client.Dial(ctx, grid, client.Keys(keysDir))
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// The process ends now, and Close could keep the shell waiting.
		found := slices.DeleteFunc(list(ctx, c), func(name string) bool { return !strings.HasPrefix(name, prefix) || printable(name) != name })
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

func ofNodes(pick func(client.NodeStatus) []string) names {
	return func(ctx context.Context, c *client.Client) (all []string) {
		status, _ := c.Status(ctx)
		for _, n := range status.Nodes {
			all = append(all, pick(n)...)
		}
		return all
	}
}

func elementNames(ctx context.Context, c *client.Client) (all []string) {
	status, _ := c.Status(ctx)
	for _, e := range status.Elements {
		all = append(all, e.Name)
	}
	return all
}

func queueNames(ctx context.Context, c *client.Client) (all []string) {
	queues, _ := c.Queues(ctx)
	for _, q := range queues {
		all = append(all, q.Name)
	}
	return all
}

func completeSession(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return fromGrid(func(ctx context.Context, c *client.Client) (all []string) {
		sessions, _ := c.Sessions(ctx)
		for _, s := range sessions {
			if s.Name != "" {
				all = append(all, s.Name)
			} else if strings.Contains(cmd.Use, "ID") {
				all = append(all, s.ID)
			}
		}
		return all
	})(cmd, args, prefix)
}
