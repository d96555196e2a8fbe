package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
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

func statusCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List the grid's nodes, journal and PE types", Example: "  status --grid host1,host2 --json"}
	out := addOutput(cmd)
	return withClient(cmd, keysDir, func(c *client.Client) error {
		status, err := c.Status(cmd.Context())
		if err != nil {
			return err
		}
		var text strings.Builder
		text.WriteString("NAME\tADDRESS\tSTATE\tJOURNAL\tSLOTS\tSERVICES\tLABELS\n")
		for _, n := range status.Nodes {
			role := "replica"
			if n.Name == status.Leader {
				role = "leader"
			} else if n.Voter {
				role = "voter"
			}
			fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n", n.Name, n.Address, n.State, role, n.Slots, strings.Join(n.Services, ", "), strings.Join(n.Labels, ", "))
		}
		if status.Leader == "" {
			text.WriteString("\nThe journal has no quorum. PEs and durable sessions wait; other sessions work.\n")
		}
		fmt.Fprintf(&text, "\nVoters: %d. Deaths that the grid tolerates: %d.\n", status.Voters, status.Tolerates)
		if len(status.Elements) > 0 {
			text.WriteString("\nPE TYPE\tSTATE\tSHARDS\n")
		}
		for _, e := range status.Elements {
			state := "durable"
			if e.Volatile {
				state = fmt.Sprintf("volatile, %d shards lost so far", e.Lost)
			}
			var shards []string
			for _, name := range slices.Sorted(maps.Keys(e.Shards)) {
				shards = append(shards, fmt.Sprintf("%d on %s", e.Shards[name], name))
			}
			fmt.Fprintf(&text, "%s\t%s\t%s\n", e.Name, state, strings.Join(shards, ", "))
		}
		return out.print(status, text.String())
	})
}
