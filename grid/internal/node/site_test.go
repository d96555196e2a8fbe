package node_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type order struct {
	Key  string
	Fail bool
	Data []byte
}

type book struct {
	Orders, Ticks int
	Data          []byte
}

type market struct{ Spot float64 }

type sizer struct{}

func (sizer) Update(context.Context, market) error { return nil }
func (sizer) Invoke(_ context.Context, size int) ([]byte, error) {
	return make([]byte, min(size, 65<<20)), nil
}

func keyOf(o order) string { return o.Key }

var (
	orders    = actors.NewStream[order]("orders").Public()
	forwarded = actors.NewStream[order]("forwarded")
	books     = actors.NewPE("book", actors.On(orders, keyOf, func(b *book, _ *actors.Context, o order) error {
		if b.Orders++; o.Fail {
			return errors.New("it was told to fail")
		}
		return nil
	})).Every(100_000*time.Hour, func(b *book, _ *actors.Context) error {
		b.Ticks++
		return nil
	})
	fill = actors.NewMethod(books, "fill", func(b *book, _ *actors.Context, size int) (int, error) {
		b.Data = make([]byte, min(size, 65<<20))
		return b.Orders, nil
	})
	echo        = actors.NewMethod(books, "echo", func(_ *book, _ *actors.Context, in []byte) ([]byte, error) { return in, nil })
	sizes       = actors.NewService("sizes", func(context.Context, market) (sizer, error) { return sizer{}, nil })
	sleeper     = actors.NewFunc("sleeper", func(ctx context.Context, d time.Duration) (bool, error) { return messages.Sleep(ctx, d), nil })
	note        = actors.NewProcedure[[]byte]("note")
	definitions = []actors.Definition{fill, echo, sizes, sleeper, actors.NewReroute("forwarder", forwarded, orders, actors.Unchanged)}
)

// site is a node with all three ports.
type site struct {
	testing.TB
	*node.Node
	log *sharedBuffer
}

type sharedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *sharedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func newSite(t testing.TB, config node.Config) site {
	s := site{TB: t, log: &sharedBuffer{}}
	config.Listen, config.HTTP, config.S4, config.Name = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0", "n"
	config.Keys, config.Data, config.Slots = t.TempDir(), t.TempDir(), 2
	config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: s.log})
	s.Node = must(node.Start(t.Context(), config, node.Options{}, must(node.NewRegistry(definitions))))
	t.Cleanup(s.Kill)
	return s
}

func (s site) client() *client.Client {
	c := must(client.Dial(s.Context(), s.Config.Advertise, client.Keys(s.Config.Keys)))
	s.Cleanup(func() { _ = c.Close() })
	return c
}

// dial connects with the client key.
func (s site) dial(protocol transport.Protocol) *transport.Conn {
	return s.dialAs(&transport.Endpoint{Identity: must(keys.LoadClient(s.Config.Keys))}, protocol)
}

func (s site) dialAs(endpoint *transport.Endpoint, protocol transport.Protocol) *transport.Conn {
	conn := must(endpoint.Dial(s.Context(), s.Config.Advertise, protocol))
	s.Cleanup(func() { _ = conn.Close() })
	must(0, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

// request takes a route such as "GET /v1/status".
func (s site) request(route string, body io.Reader) (status int, answer string) {
	method, path, _ := strings.Cut(route, " ")
	r := must(http.NewRequestWithContext(s.Context(), method, "http://"+s.Config.HTTP+path, body))
	r.Header.Set("Authorization", "Bearer "+s.Config.HTTPToken)
	r.Close = true
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (s site) want(route, body string, status int, part string) string {
	s.Helper()
	got, answer := s.request(route, strings.NewReader(body))
	if got != status || !strings.Contains(answer, part) {
		s.Fatalf("%s: got %d %.300s\nwant %d with %q", route, got, answer, status, part)
	}
	return answer
}

func (s site) wantNoFailureLogged() {
	s.Helper()
	if log := s.log.String(); strings.Contains(log, "[ERROR]") || strings.Contains(log, "worker ended") {
		s.Fatalf("the node has logged:\n%.6000s", log)
	}
}

// wantUnharmed uses each of the node's shared actors, and wants none to have been replaced.
func (s site) wantUnharmed() {
	s.Helper()
	s.wantNoFailureLogged()
	defer s.wantNoFailureLogged()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	c := s.client()
	for _, options := range [][]client.SessionOption{nil, {client.Durable("unharmed")}} {
		session := must(client.Open(ctx, c, sizes, market{}, options...))
		must(session.Call(ctx, 1))
		must(0, session.Close(ctx))
	}
	must(client.Ask(ctx, c, fill, "unharmed", 1))
	must(0, client.Post(ctx, c, actors.Address{Queue: "unharmed"}, note, nil))
}
