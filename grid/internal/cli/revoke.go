package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/messages"
)

func revokeCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke (NAME | ID)...",
		Short: "Refuse client keys on every node for good, and end their connections",
		Long: "Refuse client keys on every node for good, and end their connections. It takes the node key.\n" +
			"An ID revokes one key. A name revokes all keys of that name, also those that are issued later.",
		Example:           "  keygen revoke --grid host1 alice\n  keygen revoke --grid host1 nightly-job/5c1f0e9a7b3d2468",
		Args:              cobra.MatchAll(cobra.MinimumNArgs(1), eachArgument(keys.CheckNameOrID)),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withKeySurvey(cmd, keysDir, func(_ *keys.Identity, answer *messages.KeyAnswer) (failures error) {
		var told []string
		for _, n := range answer.Nodes {
			switch {
			case n.Gone:
				cmd.PrintErrf("node %s is away, and will learn it from the others\n", n.Name)
			case n.Trouble != "":
				failures = errors.Join(failures, fmt.Errorf("node %s has not confirmed, and the others keep trying: %s", n.Name, n.Trouble))
			default:
				told = append(told, n.Name)
			}
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "revoked %s on: %s\n", strings.Join(cmd.Flags().Args(), ", "), strings.Join(told, ", "))
		return errors.Join(err, failures)
	})
}

type keyStatus struct {
	Nodes   []nodeKeys `json:"nodes"`
	Revoked []string   `json:"revoked"`
}

type nodeKeys struct {
	Name         string      `json:"name"`
	Fingerprints []string    `json:"fingerprints"` // the current one first
	Clients      []keyReport `json:"clients"`
	Trouble      string      `json:"trouble,omitempty"`
}

func keyStatusCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List each node's node key, the client keys in use, and the revoked ones",
		Long: "List each node's node key, the client keys in use, and the revoked ones. It takes the node key.\n" +
			"The exit code is 1 unless every living node has the same node key as this host.",
		Example: "  keygen status --grid host1 --json",
		Args:    cobra.NoArgs,
	}
	out := addOutput(cmd)
	return withKeySurvey(cmd, keysDir, func(own *keys.Identity, answer *messages.KeyAnswer) (failure error) {
		status := keyStatus{Revoked: append([]string{}, answer.Revoked...)}
		for _, n := range answer.Nodes {
			node := nodeKeys{Name: n.Name, Fingerprints: append([]string{}, n.Fingerprints...), Clients: keysInUse(n), Trouble: n.Trouble}
			if n.Gone {
				node.Trouble = "away"
			} else if !slices.Equal(n.Fingerprints, own.Fingerprints()) {
				failure = fmt.Errorf("not every living node has this host's node key (%s)", strings.Join(own.Fingerprints(), ", "))
			}
			status.Nodes = append(status.Nodes, node)
		}
		return errors.Join(out.print(status, status.text()), failure)
	})
}

func keysInUse(n *messages.NodeKeys) []keyReport {
	reports := []keyReport{}
	for _, key := range n.Clients {
		report := keyReport{ID: key.Id, IssuedBy: key.Authority}
		if key.Expires != 0 {
			report.Expires = time.Unix(key.Expires, 0).UTC()
		}
		reports = append(reports, report)
	}
	slices.SortFunc(reports, func(a, b keyReport) int { return strings.Compare(a.ID, b.ID) })
	return reports
}

func (s keyStatus) text() string {
	var text, clients strings.Builder
	text.WriteString("NODE\tCURRENT KEY\tALSO ACCEPTS\tTROUBLE\n")
	for _, n := range s.Nodes {
		shown := []string{"-", "-"}
		copy(shown, n.Fingerprints)
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\n", n.Name, shown[0], shown[1], printable(n.Trouble))
		for _, key := range n.Clients {
			fmt.Fprintf(&clients, "%s\t%s\t%s\t%s\n", key.ID, key.IssuedBy, key.expiry(), n.Name)
		}
	}
	if clients.Len() > 0 {
		text.WriteString("\nCLIENT KEY\tISSUED BY\tEXPIRES\tCONNECTED TO\n" + clients.String())
	}
	if len(s.Revoked) > 0 {
		text.WriteString("\nRevoked: " + strings.Join(s.Revoked, ", ") + "\n")
	}
	return text.String()
}
