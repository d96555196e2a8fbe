package web_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/text/encoding/unicode"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

type amount struct {
	Key string `json:"key"`
	N   int64  `json:"n"`
}

type adder struct{ base int64 }

func (a *adder) Update(_ context.Context, more int64) error {
	a.base += more
	return nil
}

func (a *adder) Invoke(_ context.Context, in amount) (int64, error) {
	if in.N < 0 {
		return 0, errors.New("it is negative")
	}
	return a.base + in.N, nil
}

type total struct{ Sum int64 }

var (
	amounts = actors.NewStream[amount]("amounts")
	sums    = actors.NewStream[amount]("sums").Public()
	totals  = actors.NewPE("total", actors.On(amounts, func(a amount) string { return a.Key }, func(t *total, ctx *actors.Context, a amount) error {
		t.Sum += a.N
		if a.Key == "public" {
			sums.Emit(ctx, amount{a.Key, t.Sum})
		}
		return nil
	}))
	apiDefinitions = []actors.Definition{
		actors.NewService("add", func(_ context.Context, base int64) (*adder, error) { return &adder{base}, nil }),
		actors.NewFunc("pad", func(_ context.Context, n int) (string, error) { return strings.Repeat("x", n), nil }),
		actors.NewMethod(totals, "add", func(t *total, _ *actors.Context, a amount) (int64, error) {
			t.Sum += a.N
			if t.Sum < 0 {
				return 0, errors.New("it would be negative")
			}
			return t.Sum, nil
		}),
	}
)

// api is a node's HTTP port, in one test.
type api struct {
	*testing.T
	address, token string
}

func (a api) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

// request takes a route such as "GET /status".
func (a api) request(route string, body io.Reader) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(a.Context(), method, "http://"+a.address+"/v1"+path, body)
	a.must(err)
	r.Header.Set("Authorization", "Bearer "+a.token)
	return r
}

func (a api) begin(r *http.Request) *http.Response {
	a.Helper()
	response, err := (&http.Client{Timeout: time.Minute}).Do(r)
	a.must(err)
	a.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// check wants a status and some parts of the body, which it returns.
func (a api) check(response *http.Response, status int, parts ...string) string {
	a.Helper()
	text, err := io.ReadAll(response.Body)
	a.must(err)
	if response.StatusCode != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(text), part) }) {
		a.Fatalf("%s: got %d %.600s\nwant %d with %q", response.Request.URL, response.StatusCode, text, status, parts)
	}
	return string(text)
}

func (a api) want(route, body string, status int, parts ...string) string {
	a.Helper()
	return a.check(a.begin(a.request(route, strings.NewReader(body))), status, parts...)
}

// open returns the path of a new session or listener.
func (a api) open(path, body string) string {
	a.Helper()
	var opened struct{ ID string }
	a.must(json.Unmarshal([]byte(a.want("POST "+path, body, 200)), &opened))
	return path + "/" + opened.ID
}

func (a api) wantLine(lines *bufio.Reader, want string) {
	a.Helper()
	if line, err := lines.ReadString('\n'); line != want+"\n" {
		a.Fatalf("got %q and %v, want %s", line, err, want)
	}
}

// serve starts a node that lasts as long as the test.
func serve(t *testing.T, config grid.Config, definitions ...actors.Definition) api {
	config.Listen, config.HTTP, config.Name, config.Slots = "127.0.0.1:0", "127.0.0.1:0", "n", 1
	config.Keys, config.Logger = t.TempDir(), hclog.NewNullLogger()
	n, err := grid.Start(t.Context(), config, definitions...)
	api{T: t}.must(err)
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		_ = n.Close()
	})
	address, token := n.HTTP()
	return api{t, address, token}
}

func TestTheJSONInterface(t *testing.T) {
	a := serve(t, grid.Config{MaxPayload: 1 << 20}, apiDefinitions...)
	for name, run := range map[string]func(api){
		"the description has exactly the routes, and each needs the token": api.routes,
		"a session runs tasks on its latest common data":                   api.sessions,
		"a failed task has its line and the rest go on":                    api.failedTasks,
		"results come while the body is still being sent":                  api.duplex,
		"a durable session keeps its results until they are discarded":     api.durable,
		"events reach their PEs and subscribers":                           api.events,
		"a method is called once for an idempotency key":                   api.methods,
		"a batch of messages is repeated until it is confirmed":            api.messages,
		"deleting a listener ends its long polls":                          api.deletedListener,
		"files as people save them read like clean ones":                   api.savedFiles,
		"a bad line is named and those before it take effect":              api.badLines,
		"a misspelt field or parameter is an error":                        api.misspellings,
		"a client that sends all before it reads gets its answer":          api.sendingFirst,
		"a client that is still sending hears of a bad line":               api.earlyError,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(api{t, a.address, a.token})
		})
	}
}

func (a api) routes() {
	var described, served []string
	var path string
	for _, m := range regexp.MustCompile(`(?m)^  (/\S+):$|^    (get|put|post|patch|delete):$`).FindAllStringSubmatch(a.want("GET /openapi.yaml", "", 200), -1) {
		if m[1] != "" {
			path = m[1]
		} else {
			described = append(described, strings.ToUpper(m[2])+" "+path)
		}
	}
	source, err := os.ReadFile("server.go") // a ServeMux cannot list its patterns
	a.must(err)
	for _, m := range regexp.MustCompile(`"([A-Z]+ /v1/\S+)"`).FindAllSubmatch(source, -1) {
		served = append(served, string(m[1]))
	}
	slices.Sort(described)
	slices.Sort(served)
	if len(served) == 0 || !slices.Equal(described, served) {
		a.Fatalf("described: %q\nserved:    %q", described, served)
	}
	for _, route := range described {
		route = strings.Replace(route, "/v1", "", 1)
		for _, token := range []string{"", a.token + "x"} {
			api{a.T, a.address, token}.want(route, "", 401, "needs the grid's token")
		}
		if route != "GET /openapi.yaml" {
			a.want(route+"?misspelt=1", "", 400, `there is no parameter \"misspelt\"`)
		}
	}
	a.want("GET /status", "", 200, `"name":"n"`, `"state":"alive"`)
}

func (a api) sessions() {
	s := a.open("/sessions", `{"service":"add","common":9007199254740000,"priority":1,"timeout":"1m"}`)
	a.want("POST "+s+"/tasks", `{"n":993}`, 200, `{"index":0,"value":9007199254740993,"node":"n"}`+"\n")
	a.want("POST "+s+"/updates", "1", 200, `{"version":1}`)
	a.want("POST "+s+"/updates", "1", 200, `{"version":2}`)
	a.want("POST "+s+"/tasks?unordered", `{"n":1}`, 200, `"value":9007199254740003`)
	a.want("POST "+s+"/updates?replace=true", "7", 200, `{"version":3}`)
	a.want("POST "+s+"/tasks", `{"n":1}`, 200, `"value":9007199254740008`)
	a.want("POST "+s+"/updates", "", 400, "it is empty")
	a.want("POST "+s+"/tasks", "", 200)
	a.want("GET /sessions", "", 200, `"service":"add"`)
	a.want("DELETE "+s, "", 200)
	a.want("POST "+s+"/tasks", "{}", 404, "known only to the node that opened it")
	a.want("POST /sessions", `{"service":"nothing"}`, 404, "add, pad")
	a.want("POST /sessions", "", 400, "service")
}

func (a api) failedTasks() {
	s := a.open("/sessions", `{"service":"add","common":0}`)
	a.want("POST "+s+"/tasks", "\n{\"n\":-1}\n{\"m\":1}\n\n{\"n\":\n{\"n\":4}\n\xff\n{}", 200,
		`{"index":0,"line":2,"error":"it is negative"`, `{"index":1,"line":3,"error":`, `unknown field \"m\"`, `{"index":2,"line":5,"error":`,
		`{"index":3,"value":4,`, `{"error":"line 7: it is not UTF-8; the 4 tasks before it have run","line":7,"before":4}`)
}

func (a api) duplex() {
	s := a.open("/sessions", `{"service":"add","common":0}`)
	for _, header := range []http.Header{{}, {"Expect": {"100-continue"}}} {
		body, tasks := io.Pipe()
		a.Cleanup(func() { _ = tasks.Close() })
		go fmt.Fprintln(tasks, `{"n":1}`)
		r := a.request("POST "+s+"/tasks", body)
		maps.Copy(r.Header, header)
		results := bufio.NewReader(a.begin(r).Body)
		a.wantLine(results, `{"index":0,"value":1,"node":"n"}`)
		fmt.Fprintln(tasks, `{"n":2}`)
		a.wantLine(results, `{"index":1,"value":2,"node":"n"}`)
	}
}

func (a api) durable() {
	const opening = `{"service":"add","common":10,"durable":"night"}`
	s := a.open("/sessions", opening)
	a.want("POST /sessions", opening, 409, "night")
	a.want("POST "+s+"/tasks", "{\"n\":1}\n{\"n\":-1}", 200, `{"stored":2}`)
	a.want("DELETE "+s, "", 200)
	for range 2 {
		a.want("GET /results/night", "", 200, `{"index":0,"value":11,`, `{"index":1,"error":"it is negative"`)
	}
	a.want("DELETE /results/night", "", 200)
	a.want("GET /results/night", "", 404)
}

func (a api) events() {
	published := bufio.NewReader(a.begin(a.request("GET /streams/sums/events", nil)).Body)
	a.want("POST /streams/amounts/events?settle", strings.Repeat(`{"key":"public","n":2}`+"\n", 2), 200, `{"emitted":2}`)
	a.wantLine(published, `{"key":"public","n":2}`)
	a.wantLine(published, `{"key":"public","n":4}`)
	a.want("GET /pes/total?key=public&property=sum&property=other", "", 200, `[{"node":"n","values":{"sum":4},"errors":{"other":`)
	a.want("GET /pes/total?key=nobody&property=sum", "", 200, `"errors":{"sum":"there is no total`)
	a.want("GET /pes/total?property=count", "", 200, `"values":{"count":`)
	a.want("GET /pes/total", "", 400, "at least one property")
	a.want("GET /pes/nothing?property=count", "", 404, "total")
	a.want("GET /streams/amounts/events", "", 404, "Public")
	a.want("POST /streams/nothing/events", "{}", 404, "amounts")
}

func (a api) methods() {
	const route = "POST /pes/total/methods/add?key=asked"
	for range 2 {
		r := a.request(route, strings.NewReader("{\n\"n\": 5\n}"))
		r.Header.Set("Idempotency-Key", "once")
		a.check(a.begin(r), 200, "5\n")
	}
	a.want(route, `{"n":-6}`, 422, "it would be negative")
	a.want(route, `{"key":"`+strings.Repeat("x", 1<<20)+`"}`, 413, "limit")
	a.want("POST /pes/total/methods/add", "{}", 400, "name the PE")
	a.want("POST /pes/total/methods/nothing?key=asked", "{}", 404, "no method")
}

func (a api) messages() {
	l := a.open("/listeners", `{"queue":"inbox","exclusive":true}`)
	a.want("POST /listeners", `{"queue":"inbox"}`, 409)
	a.want("POST "+l+"/messages", "", 200, `{"batch":0,"messages":[]}`)
	a.want("POST /queues/inbox/messages?procedure=p&instance=i&from=me&expiry=1h", "1\n2\n3", 200, `{"posted":3}`)
	a.want("GET /queues", "", 200, `"name":"inbox"`)
	const head = `"procedure":"p","from":{"queue":"me"},"to":{"queue":"inbox","instance":"i"}`
	receive := func(l, body, want string) {
		a.Helper()
		var batch struct{ Messages []struct{ Argument int } }
		a.must(json.Unmarshal([]byte(a.want("POST "+l+"/messages", body, 200, head)), &batch))
		if got := fmt.Sprint(batch.Messages); got != want {
			a.Fatalf("got %s, want %s", got, want)
		}
	}
	receive(l, `{"max":1,"wait":"1m"}`, "[{1}]")
	receive(l, `{"max":1,"wait":"1m"}`, "[{1}]")
	receive(l, `{"max":1,"wait":"1m","handled":1}`, "[{2}]")
	receive(l, `{"max":1,"wait":"1m","handled":2}`, "[{3}]")
	a.want("POST "+l+"/messages", `{"handled":4}`, 400, "the last is 3")
	a.want("DELETE "+l, `{"handled":2}`, 200)
	receive(a.open("/listeners", `{"queue":"inbox"}`), `{"wait":"1m"}`, "[{3}]")
	a.want("POST "+l+"/messages", "", 404)
	a.want("POST /queues/inbox/messages?procedure=p", "", 400, "no line")
	a.want("POST /queues/inbox/messages", "1", 400, "procedure")
}

func (a api) waitingIn(queue string) (waiting int) {
	var queues []struct {
		Name    string
		Waiting int
	}
	a.must(json.Unmarshal([]byte(a.want("GET /queues", "", 200)), &queues))
	for _, q := range queues {
		if q.Name == queue {
			waiting = q.Waiting
		}
	}
	return waiting
}

func (a api) deletedListener() {
	l := a.open("/listeners", `{"queue":"quiet"}`)
	a.want("POST /queues/quiet/messages?procedure=p", "1", 200)
	a.want("POST "+l+"/messages", `{"wait":"1m"}`, 200, `"batch":1`)
	if waiting := a.waitingIn("quiet"); waiting != 1 {
		a.Fatalf("%d messages wait before the batch is confirmed", waiting)
	}
	// The second waits behind the first, as when a client has given up on a connection and asks again.
	statuses := make(chan int, 2)
	for range cap(statuses) {
		poll := a.request("POST "+l+"/messages", strings.NewReader(`{"wait":"1h","handled":1}`))
		go func() {
			status := 0
			if response, err := (&http.Client{Timeout: time.Minute}).Do(poll); err == nil {
				status, _ = response.StatusCode, response.Body.Close()
			}
			statuses <- status
		}()
	}
	testkit.Eventually(a.T, "a poll has confirmed the batch", func() bool { return a.waitingIn("quiet") == 0 })
	a.want("DELETE "+l, "", 200)
	// A poll that comes after the deletion is refused.
	if got := []int{<-statuses, <-statuses}; !slices.Contains(got, 200) || slices.Contains(got, 0) {
		a.Errorf("the polls ended with %v", got)
	}
	a.want("POST "+l+"/messages", "", 404)
}

func (a api) savedFiles() {
	wide := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for _, save := range []func(string) string{
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		func(text string) string {
			return "\n \t\n" + strings.ReplaceAll(strings.TrimSpace(text), "\n", " \n\n")
		},
		func(text string) string { text, _ = wide.String(text); return text },
	} {
		lines := save(strings.Repeat(`{"key":"é","n":1}`+"\n", 2))
		a.want("POST /streams/amounts/events", lines, 200, `{"emitted":2}`)
		a.want("POST /queues/saved/messages?procedure=p", lines, 200, `{"posted":2}`)
		s := a.open("/sessions", save("{\n\"service\": \"add\",\n\"common\": 1\n}\n"))
		a.want("POST "+s+"/tasks", lines, 200, `{"index":0,"value":2,`, `{"index":1,"value":2,`)
	}
	a.want("GET /pes/total?key=%C3%A9&property=Sum", "", 200, `"Sum":6`)
}

func (a api) badLines() {
	const good = `{"key":"lines","n":1}` + "\n"
	for bad, cause := range map[string]string{
		`{"key":`: "one JSON value", `{} {}`: "one JSON value", `{"m":1}`: `unknown field \"m\"`, `{"n":1.5}`: "1.5", "null": "it is null", "\"\xe9\"": "not UTF-8",
	} {
		a.want("POST /streams/amounts/events", good+"\n"+bad+"\n"+good, 400, `"line":3,"before":1`, cause)
	}
	a.want("GET /pes/total?key=lines&property=Sum", "", 200, `"Sum":6`)
	a.want("POST /queues/lines/messages?procedure=p", "1\n\n{\n2", 400, `"line":3,"before":1`)
	a.want("POST /sessions", "{\n\"service\": \"add\",\n}", 400, "line 3")
}

func (a api) misspellings() {
	a.want("POST /sessions", `{"service":"add","common":1,"retry":1}`, 400, `unknown field \"retry\"`)
	a.want("POST /sessions", `{"service":"add","common":1,"timeout":"5"}`, 400, "such as 1.5s")
	a.want("POST /listeners", `{"queue":"q","grop":"g"}`, 400, `unknown field \"grop\"`)
	a.want("POST /pes/total/methods/add?key=k", `{"m":1}`, 400, `unknown field \"m\"`)
	a.want("POST /pes/total/methods/add?key=k&key=l", `{}`, 400, "given 2 times")
	a.want("POST /streams/amounts/events?settle=yes", "", 400, "true or false")
}

// sendFirst reads nothing until it has sent its whole body, which is more than the sockets hold.
func (a api) sendFirst(route, lines string) *http.Response {
	a.Helper()
	conn, err := net.Dial("tcp", a.address)
	a.must(err)
	a.Cleanup(func() { _ = conn.Close() })
	a.must(errors.Join(conn.SetDeadline(time.Now().Add(time.Minute)), conn.(*net.TCPConn).SetWriteBuffer(64<<10)))
	r := a.request(route, strings.NewReader(lines+strings.Repeat(strings.Repeat(" ", 4095)+"\n", 256)))
	a.must(r.Write(conn))
	response, err := http.ReadResponse(bufio.NewReader(conn), r)
	a.must(err)
	return response
}

func (a api) sendingFirst() {
	s := a.open("/sessions", `{"service":"pad"}`)
	a.check(a.sendFirst("POST "+s+"/tasks", strings.Repeat("2000\n", 300)), 200, `{"index":299,"value":"xxx`)
	a.check(a.sendFirst("POST "+s+"/tasks", "1\n\xff\n"), 200, `"line":2,"before":1`)
	a.check(a.sendFirst("POST /streams/amounts/events", "nonsense\n"), 400, `"line":1`)
	a.check(a.sendFirst("POST /sessions/gone/tasks", ""), 404)
}

func (a api) earlyError() {
	body, events := io.Pipe()
	defer events.Close()
	go fmt.Fprintln(events, "nonsense")
	a.check(a.begin(a.request("POST /streams/amounts/events", body)), 400, `"line":1`)
}
