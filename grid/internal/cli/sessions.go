package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

func sessionsCommand(keysDir *string) *cobra.Command {
	cmd := listSessionsCommand("sessions", keysDir)
	cmd.Example = "  sessions --grid host1\n  sessions results --grid host1 nightly"
	cmd.AddCommand(listSessionsCommand("list", keysDir), showSessionCommand(keysDir), cancelSessionCommand(keysDir), resultsCommand(keysDir))
	return cmd
}

func listSessionsCommand(name string, keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: "List the sessions of all clients", Example: "  sessions list --grid host1 --json"}
	out := addOutput(cmd)
	return withClient(cmd, keysDir, func(c *client.Client) error {
		sessions, failure := c.Sessions(cmd.Context())
		if sessions == nil {
			return failure
		}
		var text strings.Builder
		text.WriteString("ID\tNAME\tSERVICE\tSTATE\tPRIORITY\tWEIGHT\tSUBMITTED\tRUNNING\tDONE\tFAILED\tAGE\n")
		for _, s := range sessions {
			fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n", printable(s.ID), printable(cmp.Or(s.Name, "-")), printable(s.Service), stateOf(s),
				s.Priority, s.Weight, s.Submitted, s.Running, s.Done, s.Failed, time.Since(s.Opened).Round(time.Second))
		}
		return errors.Join(out.print(sessions, text.String()), failure)
	})
}

func stateOf(s client.SessionStatus) string {
	switch {
	case s.Running > 0:
		return "running"
	case s.Submitted == s.Done+s.Failed && s.Attached:
		return "idle"
	case s.Submitted == s.Done+s.Failed:
		return "finished"
	case s.Trouble != "":
		return "failing"
	default:
		return "waiting"
	}
}

func showSessionCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "show (ID | NAME)", Short: "Describe one session", Args: cobra.ExactArgs(1)}
	cmd.Example, cmd.ValidArgsFunction = "  sessions show --grid host1 nightly", completeSession
	out := addOutput(cmd)
	return withClient(cmd, keysDir, func(c *client.Client) error {
		s, err := c.FindSession(cmd.Context(), cmd.Flags().Arg(0))
		if err != nil {
			return err
		}
		var text strings.Builder
		for _, row := range [][2]string{
			{"id", s.ID}, {"name", s.Name}, {"service", s.Service}, {"its version", s.ServiceVersion}, {"state", stateOf(s)}, {"trouble", s.Trouble},
			{"opened", s.Opened.Format(time.RFC3339)}, {"nested in", s.Root}, {"node", s.Node}, {"warm on", strings.Join(s.Warm, ", ")},
			{"priority", fmt.Sprint(s.Priority)}, {"weight", fmt.Sprint(s.Weight)}, {"requires", strings.Join(s.Labels, ", ")},
			{"data version", fmt.Sprint(s.Version)}, {"has a client", fmt.Sprint(s.Attached)},
			{"tasks", fmt.Sprintf("%d submitted, %d running, %d done, %d failed", s.Submitted, s.Running, s.Done, s.Failed)},
			{"uncollected", fmt.Sprint(s.Uncollected)},
		} {
			if row[1] != "" {
				fmt.Fprintf(&text, "%s\t%s\n", row[0], printable(row[1]))
			}
		}
		return out.print(s, text.String())
	})
}

func cancelSessionCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "cancel (ID | NAME)...", Short: "End sessions; a durable one is discarded with its results", Args: cobra.MinimumNArgs(1)}
	cmd.Example, cmd.ValidArgsFunction = "  sessions cancel --grid host1 nightly", completeSession
	return withClient(cmd, keysDir, func(c *client.Client) (failures error) {
		for _, session := range cmd.Flags().Args() {
			failures = errors.Join(failures, c.CancelSession(cmd.Context(), session))
		}
		return failures
	})
}

func resultsCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "results NAME",
		Short: "Print a durable session's results as JSON Lines, until no task is open",
		Long:  "Print a durable session's uncollected results as JSON Lines, in order, until no task is open.\nThey stay in the grid; sessions cancel discards them.",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Example, cmd.ValidArgsFunction = "  sessions results --grid host1 nightly > results.jsonl", completeSession
	cmd.Flags().Bool("json", true, "print JSON, as it always does")
	return withClient(cmd, keysDir, func(c *client.Client) error {
		out := newConsole(nil)
		return errors.Join(printResults(cmd, c, out), out.close())
	})
}

func printResults(cmd *cobra.Command, c *client.Client, out *console) error {
	var writer jsonl.Results
	failed, all := 0, int64(0)
	for r, failure := range c.ResultsJSON(cmd.Context(), cmd.Flags().Arg(0)) {
		if failure != nil {
			failed++
		}
		text, err := writer.Encode(r, failure)
		if err == nil {
			err = out.value(text)
		}
		all++
		if err != nil {
			return err
		}
	}
	return failedTasks(failed, all)
}
