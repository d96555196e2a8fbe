//go:build linux

package grid_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

func TestStatusAndPing(t *testing.T) {
	t.Parallel()
	h := newHosts(t, 2)
	h.env = append(h.env, "ACTORGRID_GRID="+h.nodes[0].address)
	var status struct{ Nodes []map[string]any }
	must(0, json.Unmarshal([]byte(must(h.command("status", "--json"))), &status))
	if n := status.Nodes[1]; len(status.Nodes) != 2 || n["name"] != "node1" || n["address"] != h.nodes[1].address || n["state"] != "alive" {
		t.Errorf("status %v", status)
	}
	if text := must(h.command("status")); !strings.Contains(text, "double, grow, ping, spin, sums") {
		t.Errorf("status:\n%s", text)
	}

	var ping map[string]any
	must(0, json.Unmarshal([]byte(must(h.command("ping", "--json", "--duration", "50ms"))), &ping))
	if ping["tasks_per_second"].(float64) <= 0 || ping["round_trip_p50_us"].(float64) <= 0 {
		t.Errorf("ping %v", ping)
	}
}

func TestMistakesGiveAnErrorThatNamesTheCause(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newHosts(t, 0)
	data := t.TempDir()
	address := h.add("--max-payload", "1KiB", "--max-common-data", "1MiB", "--data", data).address
	noKeys, otherKeys := t.TempDir(), t.TempDir()
	must(h.command("keygen", "--keys", otherKeys))
	node := []string{"node", "--listen", "127.0.0.1:0"}
	for _, c := range []struct {
		want string
		args []string
	}{
		{"no client key", []string{"status", "--grid", address, "--keys", noKeys}},
		{"another grid's key", []string{"status", "--grid", address, "--keys", otherKeys}},
		{"cannot reach 127.0.0.1:1", []string{"ping", "--grid", "127.0.0.1:1"}},
		{`"host:port" is not HOST`, []string{"status", "--grid", "host:port"}},
		{"the limit is 1.0 KiB (the nodes' --max-payload)", []string{"ping", "--grid", address, "--size", "1025"}},
		{"address already in use", []string{"node", "--listen", address}},
		{"no node key", append(node, "--join", address, "--keys", noKeys)},
		{"another grid's key", append(node, "--join", address, "--keys", otherKeys)},
		{`already named "node0"`, append(node, "--join", address, "--name", "node0")},
		{"another node is using", append(node, "--data", data)},
		{"--slots is -1", append(node, "--slots", "-1")},
		{"cannot be printed", append(node, "--name", "two\nlines")},
	} {
		if output, err := h.command(c.args...); err == nil || !strings.Contains(output, c.want) {
			t.Errorf("%v gave %v and %q; want %q in it", c.args, err, output, c.want)
		}
	}
	if entries := must(os.ReadDir(noKeys)); len(entries) > 0 {
		t.Errorf("a joining node wrote %v", entries)
	}

	c := h.client()
	expect := func(err, kind error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) || (kind != nil && !errors.Is(err, kind)) {
			t.Errorf("got %v; want %v with %q in it", err, kind, want)
		}
	}
	_, err := client.Open(ctx, c, extra, actors.None{})
	expect(err, client.ErrNotFound, `service "extra" is on no node (the grid has: double, grow, ping, spin, sums)`)
	_, err = client.Open(ctx, c, actors.Declare[actors.None, actors.None, string, int]("double"), actors.None{})
	expect(err, nil, "its input is string in the client and int (integer) on the node")
	_, err = client.Open(ctx, c, summer, make([]byte, megabyte+1))
	expect(err, client.ErrLimit, "--max-common-data")

	sums := must(client.Open(ctx, c, summer, make([]byte, megabyte-10)))
	must(sums.Update(ctx, make([]byte, 10)))
	_, err = sums.Update(ctx, make([]byte, 1))
	expect(err, client.ErrLimit, "--max-common-data")
	must(sums.Replace(ctx, make([]byte, 10)))
	must(sums.Call(ctx, 0))

	var outcomes []error
	sizes := []int{1025, 513, 512}
	for _, err := range must(client.Open(ctx, c, grower, actors.None{})).Map(ctx, sequence(3, func(i int) []byte { return make([]byte, sizes[i]) })) {
		outcomes = append(outcomes, err)
	}
	expect(outcomes[0], client.ErrLimit, "a task's input of 1025 bytes")
	expect(outcomes[1], client.ErrLimit, "a task's result of 1026 bytes")
	if outcomes[2] != nil {
		t.Errorf("at the limit, and after all those mistakes: %v", outcomes[2])
	}
}

func TestAQueryOfAMissingKeyExitsWith5(t *testing.T) {
	t.Parallel()
	h, _ := newChoreHosts(t, nil)
	h.expectExit(5, `account "nobody": not found`, "query", "--grid", h.nodes[0].address, "account", "--key", "nobody", "Balance")
}
