package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/cluster/keys"
)

const day = 24 * time.Hour

// withKeys makes cmd one that works on the folder named by --keys.
func withKeys(cmd *cobra.Command, keysDir *string, run func(dir string) error) *cobra.Command {
	cmd.RunE = func(*cobra.Command, []string) error {
		dir, err := keys.Folder(*keysDir)
		if err != nil {
			return err
		}
		return run(dir)
	}
	return cmd
}

func keygenCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keygen",
		Short:   "Write the keys of a new grid; issue, revoke and rotate keys",
		Long:    "Write the keys of a new grid, or the client key for a node key. It never overwrites.",
		Example: "  keygen --keys ./keys\n  keygen client alice --expires 30d",
		Args:    cobra.NoArgs,
	}
	cmd.AddCommand(issueCommand(keysDir), showKeyCommand(keysDir), revokeCommand(keysDir), rotateCommand(keysDir), keyStatusCommand(keysDir))
	return withKeys(cmd, keysDir, func(dir string) error {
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
	})
}

func issueCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "client NAME",
		Short:             "Issue a named client key that expires, from the node key",
		Example:           "  keygen client alice\n  keygen client nightly-job --expires 12h --out /srv/job/keys",
		Args:              cobra.MatchAll(cobra.ExactArgs(1), eachArgument(keys.CheckName)),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := addOutput(cmd)
	life := lifetime(90 * day)
	cmd.Flags().Var(&life, "expires", "after how long, such as 12h or 30d, or never")
	folder := cmd.Flags().String("out", "", "`folder` to write client.key to (default: NAME)")
	return withKeys(cmd, keysDir, func(dir string) error {
		name := cmd.Flags().Arg(0)
		var expires time.Time
		if life != 0 {
			expires = time.Now().Add(time.Duration(life))
		}
		to := cmp.Or(*folder, name)
		key, err := keys.IssueClient(dir, to, name, expires)
		if err != nil {
			return err
		}
		report := describeKey(key)
		report.File = filepath.Join(to, keys.ClientFile)
		return out.print(report, report.text()+"file\t"+report.File+"\n")
	})
}

func showKeyCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Print the ID and expiry of a client key", Example: "  keygen show --keys ./alice", Args: cobra.NoArgs}
	out := addOutput(cmd)
	return withKeys(cmd, keysDir, func(dir string) error {
		identity, err := keys.LoadClient(dir)
		if err != nil {
			return err
		}
		if identity.Credential().OfNodeKey() {
			return keys.Refusef(keys.ErrRefused, "%s has a node key and no client key", dir)
		}
		report := describeKey(identity.Credential())
		return out.print(report, report.text())
	})
}

type keyReport struct {
	ID       string    `json:"id"`
	IssuedBy string    `json:"issued_by"`
	Expires  time.Time `json:"expires,omitzero"`
	File     string    `json:"file,omitempty"`
}

func describeKey(key keys.Credential) keyReport {
	return keyReport{ID: key.ID, IssuedBy: key.Authority, Expires: key.Expires}
}

func (r keyReport) expiry() string {
	if r.Expires.IsZero() {
		return "never"
	}
	return r.Expires.Format(time.RFC3339)
}

func (r keyReport) text() string {
	return fmt.Sprintf("id\t%s\nissued by\t%s\nexpires\t%s\n", r.ID, r.IssuedBy, r.expiry())
}

var afterStep = map[keys.Step]string{
	keys.Add:    "Once keygen status succeeds, go on with: keygen rotate switch",
	keys.Switch: "Once keygen status succeeds, give every client a new key, and HTTP callers the new token.\nThen go on with: keygen rotate retire",
	keys.Retire: "The rotation is over once keygen status succeeds.",
}

func rotateCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate (add | switch | retire)",
		Short: "Take one step of replacing the node key, while the grid runs",
		Long: "Take one step of replacing the node key. After each, copy node.key to every node; they read it as they run.\n" +
			"  add     a new secret is accepted beside the old one\n" +
			"  switch  it becomes the current one, from which client keys and the token come\n" +
			"  retire  the old one, its client keys and its token are refused",
		Example:   "  keygen rotate add\n  keygen status --grid host1",
		ValidArgs: []string{string(keys.Add), string(keys.Switch), string(keys.Retire)},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	return withKeys(cmd, keysDir, func(dir string) error {
		step := keys.Step(cmd.Flags().Arg(0))
		if err := keys.Rotate(dir, step); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "Copy %s to every node.\n%s\n", filepath.Join(dir, keys.NodeFile), afterStep[step])
		return err
	})
}

func tokenCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Print the bearer token of the HTTP ports, which derives from the node key",
		Example: `  curl -H "Authorization: Bearer $(node token)" host1:7480/v1/status`,
		Args:    cobra.NoArgs,
	}
	return withKeys(cmd, keysDir, func(dir string) error {
		identity, err := keys.LoadNode(dir)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), identity.Token())
		}
		return err
	})
}

// lifetime is a flag such as 30d. Zero is never.
type lifetime time.Duration

func (l *lifetime) Type() string { return "duration" }

func (l *lifetime) String() string {
	switch d := time.Duration(*l); {
	case d == 0:
		return "never"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	default:
		return d.String()
	}
}

func (l *lifetime) Set(text string) error {
	if text == "never" {
		*l = 0
		return nil
	}
	d, err := time.ParseDuration(text)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		var count uint64
		count, err = strconv.ParseUint(days, 10, 16) // more would overflow
		d = time.Duration(count) * day
	}
	if err != nil || d < time.Second {
		return errors.New("it must be never, or from 1s to 65535d, such as 12h or 30d")
	}
	*l = lifetime(d)
	return nil
}
