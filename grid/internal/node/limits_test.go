package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func errorOf[T any](_ T, err error) error { return err }

func wantLimit(t testing.TB, what string, err error, setting string) {
	t.Helper()
	if !errors.Is(err, client.ErrLimit) || !strings.Contains(err.Error(), setting) {
		t.Errorf("%s, past the limit: got %.300v, want ErrLimit with %q", what, err, setting)
	}
}

// beside is what a value's encoding adds to size bytes of data in it.
func beside[T any](value T, size int) int {
	return len(must(must(codec.For[T]()).Coder().Encode(value))) - size
}

func TestEachLimitHoldsToTheByte(t *testing.T) {
	t.Parallel()
	payload := 16 << 10
	if testkit.Long() {
		payload = messages.DefaultPayloadLimit
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	c := newSite(t, node.Config{MaxPayload: int64(payload)}).client()
	pings, sized := must(client.Open(ctx, c, node.Ping, actors.None{})), must(client.Open(ctx, c, sizes, market{}))
	data, name := make([]byte, payload+1), func(size int) string { return strings.Repeat("n", size) }
	post := func(to actors.Address, argument []byte) error { return client.Post(ctx, c, to, note, argument) }
	emit := func(o order) error { return errors.Join(client.Emit(ctx, c, orders, o), c.Flush(ctx)) }
	open := func(option client.SessionOption) error { return errorOf(client.Open(ctx, c, sizes, market{}, option)) }
	must(client.Ask(ctx, c, fill, "read", payload/2-100))

	const fixed, setting = "the fixed limit is 4 KiB", "--max-payload"
	for what, limit := range map[string]struct {
		most  int
		names string
		try   func(size int) error
	}{
		"a task's input":   {payload, setting, func(n int) error { return errorOf(pings.Call(ctx, data[:n])) }},
		"a task's result":  {payload, setting, func(n int) error { return errorOf(sized.Call(ctx, n)) }},
		"a message":        {payload, setting, func(n int) error { return post(actors.Address{Queue: "q"}, data[:n]) }},
		"a method's input": {payload, setting, func(n int) error { return errorOf(client.Ask(ctx, c, echo, "k", data[:n])) }},
		"an event":         {payload - beside(order{Data: data}, len(data)), setting, func(n int) error { return emit(order{Data: data[:n]}) }},
		"a PE's state":     {payload - beside(book{Data: data}, len(data)), setting, func(n int) error { return errorOf(client.Ask(ctx, c, fill, "s", n)) }},
		"the properties in an answer": {2, setting, func(n int) error {
			for _, err := range must(c.QueryPE(ctx, "book", "read", []string{"Data", "data", "DATA"}[:n]...)).Errors {
				return err
			}
			return nil
		}},
		"an event's key": {messages.MaxName, fixed, func(n int) error { return emit(order{Key: name(n)}) }},
		"an Ask's key":   {messages.MaxName, fixed, func(n int) error { return errorOf(client.Ask(ctx, c, fill, name(n), 0)) }},
		"a query's key":  {messages.MaxName, fixed, func(n int) error { return errorOf(c.QueryPE(ctx, "book", name(n), "Orders")) }},
		"an idempotency key": {messages.MaxName, fixed, func(n int) error {
			return errorOf(client.Ask(ctx, c, fill, "k", 0, client.IdempotencyKey(name(n))))
		}},
		"a queue's name":     {messages.MaxName, fixed, func(n int) error { return post(actors.Address{Queue: name(n)}, nil) }},
		"an instance's name": {messages.MaxName, fixed, func(n int) error { return post(actors.Address{Queue: "q", Instance: name(n)}, nil) }},
		"a procedure's name": {messages.MaxName, fixed, func(n int) error { return c.PostJSON(ctx, actors.Address{Queue: "q"}, name(n), []byte("1")) }},
		"a group's name":     {messages.MaxName, fixed, func(n int) error { return c.Listener().Listen(ctx, "g", client.Group(name(n))) }},
		"a session's name":   {messages.MaxName, fixed, func(n int) error { return open(client.Durable(name(n))) }},
	} {
		wantLimit(t, what, limit.try(limit.most+1), limit.names)
		if err := limit.try(limit.most); err != nil {
			t.Errorf("%s, at the limit: %.300v", what, err)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestHTTPRefusesWhatIsTooLargeOrDoesNotFit(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{MaxPayload: 1 << 10, MaxCommonData: 1 << 10})
	spot := func(size int) string { return `{"Spot":1.` + strings.Repeat("0", size-len(`{"Spot":1.}`)) + `}` }
	const opening = `{"service":"sizes","common":%s}`
	s.want("POST /v1/sessions", fmt.Sprintf(opening, spot(1<<10)), 200, "id")
	s.want("POST /v1/sessions", fmt.Sprintf(opening, spot(1<<10+1)), 413, "--max-common-data")
	s.want("POST /v1/sessions", fmt.Sprintf(opening, `{"Spott":1}`), 400, `unknown field \"Spott\"`)
	s.want("POST /v1/sessions", `{"service":"sizes"}`, 400, "there is none")

	var session struct{ ID string }
	must(0, json.Unmarshal([]byte(s.want("POST /v1/sessions", fmt.Sprintf(opening, "{}"), 200, "id")), &session))
	path := "POST /v1/sessions/" + session.ID
	s.want(path+"/updates", `{"Spott":1}`, 400, `unknown field \"Spott\"`)
	s.want(path+"/updates", `{"Spot":1}`, 200, `"version":1`)
	s.want(path+"/tasks", "0", 200, `"value":""`)

	for route, setting := range map[string]string{
		"POST /v1/sessions": "--max-common-data", path + "/updates": "--max-common-data", path + "/tasks": "--max-payload",
		"POST /v1/streams/orders/events": "--max-payload", "POST /v1/queues/q/messages?procedure=p": "--max-payload",
		"POST /v1/pes/book/methods/fill?key=k": "--max-payload", "POST /v1/listeners": "the fixed limit is 64 KiB",
	} {
		status, answer := s.request(route, io.LimitReader(endless('1'), 128<<10))
		if status != 413 || !strings.Contains(answer, setting) || strings.Contains(answer, "131072") {
			t.Errorf("%s reads a long line to its end, or does not name %s: %d %s", route, setting, status, answer)
		}
	}

	s.want("GET /v1/nothing", "", 404, `{"error":"there is no route`)
	s.want("GET /dashboard/nothing", "", 404, `{"error":`)
	s.want("PUT /v1/sessions", "", 405, "takes GET or POST")
}

func TestWrongAddressesOfTheFrontsAreMistakesInTheCommandLine(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]node.Config{
		"--http is":       {HTTP: "7480"},
		"--s4 is":         {S4: "127.0.0.1:70000"},
		"--http-insecure": {HTTP: ":7480"},
		"--s4-insecure":   {S4: "0.0.0.0:2334"},
		"need each other": {HTTP: ":7480", HTTPCert: "cert.pem"},
		"with a space":    {HTTPToken: "sixteen bytes and a space "},
	} {
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q in it", config, err, want)
		}
	}
	for _, config := range []node.Config{{HTTP: "[::1]:0"}, {HTTP: ":0", HTTPInsecure: true}, {HTTP: ":0", HTTPCert: "cert.pem", HTTPKey: "key.pem"}} {
		if err := config.Check(); err != nil {
			t.Errorf("%+v: %v", config, err)
		}
	}
}

func TestTheLimitsOfSettings(t *testing.T) {
	t.Parallel()
	for names, check := range map[string]func(over int) error{
		"--slots":       func(over int) error { return node.Config{Slots: 4096 + over}.Check() },
		"--name":        func(over int) error { return node.Config{Name: strings.Repeat("n", 128+over)}.Check() },
		"--label":       func(over int) error { return node.Config{Labels: []string{strings.Repeat("n", 4096+over)}}.Check() },
		"--max-payload": func(over int) error { return node.Config{MaxPayload: int64(1<<30 + over)}.Check() },
		"nested":        func(over int) error { return (&messages.Policy{Depth: uint32(1000 + over)}).Check() },
		"Weight":        func(over int) error { return (&messages.Policy{Weight: uint32(10_000 + over)}).Check() },
	} {
		if at, past := check(0), check(1); at != nil || past == nil || !strings.Contains(past.Error(), names) {
			t.Errorf("%s: at the limit %v, and past it %.200v", names, at, past)
		}
	}
}
