package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
)

// output is how a command that reads prints what it has found.
type output struct {
	cmd    *cobra.Command
	asJSON *bool
}

func addOutput(cmd *cobra.Command) output {
	return output{cmd, cmd.Flags().Bool("json", false, "print JSON")}
}

// print writes value as JSON, or else text with its tabs aligned.
func (o output) print(value any, text string) error {
	if *o.asJSON {
		return json.NewEncoder(o.cmd.OutOrStdout()).Encode(value)
	}
	table := tabwriter.NewWriter(o.cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}

// withClient makes cmd one that talks to the grid named by --grid.
func withClient(cmd *cobra.Command, keysDir *string, run func(*client.Client) error) *cobra.Command {
	addresses := cmd.Flags().String("grid", "127.0.0.1:7400", "`addresses` of one or more nodes")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		c, err := client.Dial(cmd.Context(), *addresses, client.Keys(*keysDir))
		if err != nil {
			return err
		}
		defer func() { _ = c.Close() }()
		return run(c)
	}
	return cmd
}

func statusCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List the grid's nodes and their services", Example: "  status --grid host1,host2 --json"}
	out := addOutput(cmd)
	return withClient(cmd, keysDir, func(c *client.Client) error {
		status, err := c.Status(cmd.Context())
		if err != nil {
			return err
		}
		var text strings.Builder
		text.WriteString("NAME\tADDRESS\tSTATE\tSLOTS\tSERVICES\n")
		for _, n := range status.Nodes {
			fmt.Fprintf(&text, "%s\t%s\t%s\t%d\t%s\n", n.Name, n.Address, n.State, n.Slots, strings.Join(n.Services, ", "))
		}
		return out.print(status, text.String())
	})
}
