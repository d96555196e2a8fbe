package monitor_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

// untidy makes its worker log a warning when its session ends.
type untidy struct{ actors.NoUpdates }

func (untidy) Invoke(context.Context, int) (int, error) { return 0, nil }
func (untidy) Close() error                             { return errors.New("untidy") }

var untidyService = actors.NewService("untidy", func(context.Context, actors.None) (untidy, error) { return untidy{}, nil })

// TestMain makes this binary a node program too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "node" {
		grid.Main(untidyService)
	}
	os.Exit(m.Run())
}

func TestNodeAndWorkerLogJSONWithALinkButNoToken(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	const token = "a-token-of-the-test"
	keys := t.TempDir()
	cmd := exec.CommandContext(ctx, os.Args[0], "node", "--log-json", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--keys", keys, "--data", t.TempDir())
	cmd.Args = append(cmd.Args, "--http-token", token)
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	must(0, cmd.Start())
	defer func() {
		cancel()
		_ = cmd.Wait()
	}()
	await := func(message string) map[string]any {
		for lines.Scan() {
			if strings.Contains(lines.Text(), token) {
				t.Errorf("the log has the token: %s", lines.Text())
			}
			var entry map[string]any
			if err := json.Unmarshal(lines.Bytes(), &entry); err != nil {
				t.Fatalf("%s: %v", lines.Text(), err)
			}
			if strings.HasPrefix(entry["@message"].(string), message) {
				return entry
			}
		}
		t.Fatalf("the log has no %q", message)
		return nil
	}

	c := must(client.Dial(ctx, await("node is up")["address"].(string), client.Keys(keys)))
	defer c.Close()
	const announcement = "the dashboard is at "
	link := strings.Fields(strings.TrimPrefix(await(announcement)["@message"].(string), announcement))[0]
	if got := (site{url: strings.Replace(link, "TOKEN", token, 1)}).do("GET "); got.status != http.StatusOK {
		t.Errorf("the link gives %d", got.status)
	}
	session := must(client.Open(ctx, c, untidyService, actors.None{}))
	must(session.Call(ctx, 0))
	must(0, session.Close(ctx))
	if entry := await("an instance failed to close"); entry["service"] != "untidy" {
		t.Errorf("the worker has logged %v", entry)
	}
}
