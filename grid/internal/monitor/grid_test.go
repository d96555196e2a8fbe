package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/grid/internal/monitor"
	"github.com/actorgrid/actorgrid/grid/internal/web"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

// hostile would be markup, if it were not kept as text.
func hostile(what string) string {
	return `"><img id=` + what + `><script>document.body.remove()</script>`
}

type tally struct{ N int }

var (
	// The service fails a task of false, and holds one of true until it is cancelled.
	service = actors.NewFunc(hostile("service"), func(ctx context.Context, hold bool) (bool, error) {
		if !hold {
			panic(hostile("panic"))
		}
		<-ctx.Done()
		return true, nil
	})
	stream  = actors.NewStream[string]("keys")
	tallies = actors.NewPE(hostile("pe"), actors.On(stream, func(key string) string { return key }, func(t *tally, _ *actors.Context, key string) error {
		t.N++
		if key == hostile("key") {
			return errors.New(hostile("error"))
		}
		return nil
	}))
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var eventually = testkit.Eventually

type site struct {
	*grid.Node
	url, bearer string
}

func start(t *testing.T, config grid.Config, defs ...actors.Definition) site {
	config.Listen, config.HTTP, config.Data, config.Slots = "127.0.0.1:0", "127.0.0.1:0", t.TempDir(), 1
	config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: t.Output()})
	n := must(grid.Start(t.Context(), config, defs...))
	t.Cleanup(func() { _ = n.Close() })
	address, token := n.HTTP()
	return site{n, "http://" + address, "Authorization: Bearer " + token}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// do takes a request such as "GET /", and headers such as "Cookie: a=b".
func (s site) do(line string, headers ...string) answer {
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequest(method, s.url+path, nil))
	request.Close = true
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (s site) ready() bool { return s.do("GET /readyz").status == http.StatusOK }

func TestAnyNodeShowsTheWholeGrid(t *testing.T) {
	t.Parallel()
	ctx, keys := t.Context(), t.TempDir()
	worker := start(t, grid.Config{Name: hostile("node"), Keys: keys}, service, tallies)
	viewer := start(t, grid.Config{Name: "viewer", Keys: keys, Join: []string{worker.Address()}})
	eventually(t, "both nodes are ready", func() bool { return worker.ready() && viewer.ready() })
	c := must(client.Dial(ctx, worker.Address(), client.Keys(keys)))
	defer c.Close()
	for _, key := range []string{"a", "b", hostile("key")} {
		must(0, client.Emit(ctx, c, stream, key))
	}
	must(0, client.Post(ctx, c, actors.Address{Queue: hostile("queue")}, actors.NewProcedure[int]("p"), 1))
	must(0, c.Flush(ctx))
	session := must(client.Open(ctx, c, service, actors.None{}, client.Durable(hostile("session"))))
	defer func() { _ = session.Abort(ctx) }()
	if _, err := session.Call(ctx, false); err == nil {
		t.Fatal("the task has not failed")
	}
	for range 5 {
		must(session.Submit(ctx, true))
	}

	var s monitor.Snapshot
	eventually(t, "the snapshot has everything", func() bool {
		s = monitor.Snapshot{}
		must(0, json.Unmarshal([]byte(viewer.do("GET /dashboard/snapshot", viewer.bearer).body), &s))
		return len(s.Warnings) == 0 && s.Backlog == 4 && s.Sessions[0].Running == 1 && len(s.Nodes[0].Holders) == 1 && s.Waiting == 1 && s.Letters.Total == 1
	})

	t.Run("in the snapshot", func(t *testing.T) {
		got := s.Sessions[0]
		if got.Failed != 1 || len(got.Failures) != 1 || !strings.Contains(got.Failures[0].Stack, "grid_test.go") || got.Warm[0] != worker.Name() {
			t.Errorf("the session is %+v", got)
		}
		if s.Nodes[0].Holders[0].Session != got.ID || s.Elements[0].PEs[worker.Name()] != 2 || s.Elements[0].Letters != 1 || s.Journal.Leader == "" {
			t.Errorf("the snapshot is %+v", s)
		}
	})

	t.Run("in the metrics", func(t *testing.T) {
		for site, lines := range map[site][]string{
			viewer: {
				fmt.Sprintf("backlog_tasks{service=%q} 4", hostile("service")), `backlog_tasks{service="ping"} 0`, `nodes{state="alive"} 2`,
				fmt.Sprintf("pes{pe=%q} 2", hostile("pe")), "dead_letters 1", "node_busy_slots 0",
			},
			worker: {fmt.Sprintf("node_events_total{pe=%q} 3", hostile("pe")), "node_busy_slots 1"},
		} {
			var metrics string
			eventually(t, "every node answers in time", func() bool {
				metrics = site.do("GET /metrics", site.bearer).body
				return strings.Contains(metrics, "\nactorgrid_silent_nodes 0\n")
			})
			for _, line := range lines {
				if !strings.Contains(metrics, "\nactorgrid_"+line+"\n") {
					t.Errorf("no %s in:\n%s", line, metrics)
				}
			}
		}
	})

	t.Run("in a browser, where users' text stays text", func(t *testing.T) {
		var page string
		eventually(t, "every node answers in time", func() bool {
			page = render(t, viewer.Dashboard())
			return !strings.Contains(page, ">silent<")
		})
		for _, what := range []string{"node", "service", "session", "panic", "pe", "key", "error", "queue"} {
			if text := strings.ReplaceAll(html.EscapeString(hostile(what)), "&#34;", `"`); !strings.Contains(page, text) {
				t.Errorf("the page lacks the text of the %s", what)
			}
			if strings.Contains(page, `<img id="`+what) {
				t.Errorf("the %s has become markup", what)
			}
		}
		if !strings.Contains(page, ">live<") || t.Failed() {
			t.Errorf("the page is:\n%s", page)
		}
	})
}

// render returns a page's DOM once its scripts have run.
func render(t *testing.T, link string) string {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH, so the dashboard is not tested in a browser")
	}
	// Not t.TempDir, which fails the test if one of the browser's processes is still writing there.
	profile := must(os.MkdirTemp("", "chromium"))
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile, "--virtual-time-budget=900", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var log strings.Builder
	cmd := exec.CommandContext(ctx, chromium, append(args, link)...)
	cmd.Stderr, cmd.WaitDelay = &log, 10*time.Second
	page, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &log)
	}
	return string(page)
}

func TestCookieOpensOnlyTheDashboard(t *testing.T) {
	t.Parallel()
	s := start(t, grid.Config{Keys: t.TempDir(), HTTPToken: "a token & its odd+signs"})
	eventually(t, "the node is ready", s.ready)
	page := s.do("GET " + strings.TrimPrefix(s.Dashboard(), s.url))
	cookie := must(http.ParseSetCookie(page.header.Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || !strings.Contains(page.header.Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("the headers are %v", page.header)
	}
	const ok, refused = http.StatusOK, http.StatusUnauthorized
	credentials := [][]string{
		nil, {"Cookie: " + cookie.Name + "=wrong"}, {"Authorization: Bearer " + cookie.Value},
		{"Cookie: " + cookie.Name + "=" + cookie.Value},
		{s.bearer},
	}
	for request, want := range map[string][3]int{ // for strangers, viewers and holders of the token
		"GET /healthz":                       {ok, ok, ok},
		"GET /":                              {refused, ok, ok},
		"GET /?token=wrong":                  {refused, ok, ok},
		"GET /dashboard/main.js":             {refused, ok, ok},
		"GET /dashboard/snapshot":            {refused, ok, ok},
		"GET /dashboard/..%2Fopenapi.yaml":   {refused, http.StatusNotFound, http.StatusNotFound},
		"GET /metrics":                       {refused, refused, ok},
		"GET /debug/pprof/":                  {refused, refused, ok},
		"GET /debug/pprof/heap":              {refused, refused, ok},
		"GET /debug/pprof/profile?seconds=0": {refused, refused, http.StatusBadRequest},
		"GET /v1/status":                     {refused, refused, ok},
		"DELETE /v1/results/x":               {refused, refused, http.StatusNotFound},
	} {
		for i, headers := range credentials {
			if got := s.do(request, headers...); got.status != want[max(i-2, 0)] {
				t.Errorf("%s with %q: %d %.200s", request, headers, got.status, got.body)
			}
		}
	}
}

func TestNodeWithoutAGridOrDrainingIsHealthyButNotReady(t *testing.T) {
	t.Parallel()
	keys := t.TempDir()
	founder := start(t, grid.Config{Keys: keys})
	must(0, founder.Close()) // it has written the keys
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	defer web.Serve(socket, web.Config{Token: "unused", Log: hclog.NewNullLogger(), Draining: func() bool { return true }}).Close(t.Context())
	for reason, s := range map[string]site{"not joined": start(t, grid.Config{Keys: keys, Expect: 3}), "draining": {url: "http://" + socket.Addr().String()}} {
		if got := s.do("GET /readyz"); got.status != http.StatusServiceUnavailable || !strings.Contains(got.body, reason) {
			t.Errorf("%s: /readyz says %d %s", reason, got.status, got.body)
		}
		if got := s.do("GET /healthz"); got.status != http.StatusOK {
			t.Errorf("%s: /healthz says %d", reason, got.status)
		}
	}
}
