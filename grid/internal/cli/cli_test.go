package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/client"
)

func TestEveryHelpTextHasAnExampleWithRealFlags(t *testing.T) {
	root := rootCommand("grid", nil)
	flagPattern := regexp.MustCompile(` --([a-z0-9-]+)`)
	walk(root, func(cmd *cobra.Command) {
		if cmd.Example == "" || (cmd.HasParent() && !strings.Contains(cmd.Example, cmd.Name())) {
			t.Errorf("%s has no example of itself: %q", cmd.CommandPath(), cmd.Example)
		}
		for line := range strings.Lines(cmd.Example) {
			shown, _, err := root.Find(strings.Fields(line))
			if err != nil { // the line starts with another program
				continue
			}
			for _, flag := range flagPattern.FindAllStringSubmatch(line, -1) {
				if shown.Flag(flag[1]) == nil {
					t.Errorf("%s has no --%s, as in its example %q", shown.CommandPath(), flag[1], line)
				}
			}
		}
	})
}

func TestAWrongCommandLineExitsWith2(t *testing.T) {
	lines := []string{
		"bogus", "help bogus", "help keygen bogus", "completion", "status --bogus", "status --grid host:port", "status --grid ,", "map",
		"node --slots -1", "node --log-level loud", "ping --size 2GiB", "post q p --expiry -1s", "deadletters replay",
		"keygen client node", "keygen client a/b", "keygen client a --expires 0d", "keygen revoke a/b", "keygen rotate twice",
		"restore grid.backup", "recover", "recover --dry-run",
		"map s --weight 0", "map s --weight 10001", "map s --retries -1", "map s --timeout -1s", "map s --preempt -1s",
	}
	walk(rootCommand("", nil), func(cmd *cobra.Command) {
		if cmd.HasSubCommands() {
			lines = append(lines, cmd.CommandPath()+" bogus")
		}
	})
	for _, line := range lines {
		root := rootCommand("grid", nil)
		root.SetArgs(append(strings.Fields(line), "--keys", t.TempDir()))
		if err := execute(root); exitCode(err) != exitUsage {
			t.Errorf("%s: code %d: %v", line, exitCode(err), err)
		}
	}
}

func TestExitCodesGoByTheCause(t *testing.T) {
	for err, want := range map[error]int{
		fmt.Errorf("flush: %w", client.ErrNoQuorum):              exitUnavailable,
		errors.Join(client.ErrUnreachable, client.ErrKeyRefused): exitKeyRefused,
		&client.TaskError{Err: client.ErrNotFound}:               exitFailed,
		client.ErrLimit: exitFailed,
	} {
		if got := exitCode(err); got != want {
			t.Errorf("%v: code %d, want %d", err, got, want)
		}
	}
}
