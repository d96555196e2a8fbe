// Package web is a node's HTTP port: the JSON interface for other languages, which
// is a layer over package client, and the dashboard, metrics and probes, which show what package monitor knows.
package web

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	_ "embed" // for the description of the interface
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/clients"
	"github.com/actorgrid/actorgrid/grid/internal/monitor"
	"github.com/actorgrid/actorgrid/messages"
)

//go:embed openapi.yaml
var openAPI []byte

// Config is what the port needs from its node.
type Config struct {
	Token   string
	Keys    *keys.Identity // if set, its token counts instead, which changes with a rotation
	TLS     *tls.Config    // nil for plain HTTP
	Clients *clients.Pool
	Limits  *messages.Limits
	Memory  int64 // the node's --max-memory
	Vet     func(context.Context, *messages.Vet) error
	Scratch string // a folder for request bodies that have come faster than they are used
	Log     hclog.Logger

	Monitor  *monitor.Monitor
	Draining func() bool
}

// Server serves one port.
type Server struct {
	config  Config
	http    *http.Server
	stop    context.CancelFunc
	running sync.WaitGroup

	connections *connections
	sessions    *leases[*session]
	listeners   *leases[*listener]
}

// Serve takes over a listener.
func Serve(socket net.Listener, config Config) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{config: config, stop: stop, sessions: newLeases[*session]("session", sessionLife), listeners: newLeases[*listener]("listener", listenerLife)}
	s.connections = newConnections()
	s.http = &http.Server{
		Handler: s.routes(), ReadHeaderTimeout: transport.StrangerTime, MaxHeaderBytes: transport.MaxStrangerBytes,
		ConnState: s.connections.follow, ConnContext: withConn,
		DisableGeneralOptionsHandler: true, // it would answer without the token
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		ErrorLog:                     config.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	if config.TLS != nil {
		socket = tls.NewListener(socket, config.TLS)
	}
	s.running.Go(func() { _ = s.http.Serve(socket) }) // it returns when the server is closed
	return s
}

// Close gives the requests that are under way until ctx ends.
func (s *Server) Close(ctx context.Context) {
	_ = s.http.Shutdown(ctx)
	s.stop()
	_ = s.http.Close()
	s.sessions.close()
	s.listeners.close()
	s.running.Wait()
}

func (s *Server) routes() http.Handler {
	private := http.NewServeMux()
	for pattern, serve := range map[string]func(*exchange) error{
		"GET /v1/status":                         s.status,
		"GET /v1/sessions":                       s.listSessions,
		"POST /v1/sessions":                      s.openSession,
		"DELETE /v1/sessions/{session}":          s.closeSession,
		"POST /v1/sessions/{session}/updates":    s.update,
		"POST /v1/sessions/{session}/tasks":      s.runTasks,
		"GET /v1/results/{name}":                 s.results,
		"DELETE /v1/results/{name}":              s.discardResults,
		"POST /v1/streams/{stream}/events":       s.emit,
		"GET /v1/streams/{stream}/events":        s.subscribe,
		"GET /v1/pes/{pe}":                       s.query,
		"POST /v1/pes/{pe}/methods/{method}":     s.ask,
		"GET /v1/queues":                         s.listQueues,
		"POST /v1/queues/{queue}/messages":       s.post,
		"POST /v1/listeners":                     s.openListener,
		"POST /v1/listeners/{listener}/messages": s.receive,
		"DELETE /v1/listeners/{listener}":        s.closeListener,
	} {
		private.Handle(pattern, handler(serve))
	}
	private.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	})
	return s.withMonitoring(private)
}

// orNoRoute answers in JSON where the mux would in plain text.
func orNoRoute(mux *http.ServeMux) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" {
			mux.ServeHTTP(w, r)
			return
		}
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
				allowed = append(allowed, method)
			}
		}
		handler(func(*exchange) error {
			if len(allowed) == 0 {
				return messages.Errorf(messages.ErrNotFound, "there is no route %.200q; /v1/openapi.yaml lists them", r.URL.Path)
			}
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			return fmt.Errorf("%w: %.200q takes %s", errMethod, r.URL.Path, strings.Join(allowed, " or "))
		})(w, r)
	}
}

var errMethod = errors.New("the route does not have that method")

var errNoToken = errors.New("the request needs the grid's token, as in the header Authorization: Bearer TOKEN; the token command prints it")

func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && s.isToken(token) {
			s.connections.admit(w, r, next)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		turnAway(w, http.StatusUnauthorized, errNoToken)
	})
}

func (s *Server) isToken(token string) bool {
	if s.config.Keys != nil {
		return s.config.Keys.AcceptsToken(strings.TrimSpace(token))
	}
	return subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(s.config.Token)) == 1
}

func (s *Server) status(x *exchange) error {
	if err := x.parameters(); err != nil {
		return err
	}
	status, err := s.config.Clients.Shared.Status(x.ctx)
	return x.reply(status, err)
}
