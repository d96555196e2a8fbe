package web

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// withMonitoring puts the routes that need the token behind the guard, and the probes and the dashboard before it.
func (s *Server) withMonitoring(private *http.ServeMux) http.Handler {
	// Two names of queues can make one label, and that must not cost the other metrics.
	private.Handle("GET /metrics", promhttp.HandlerFor(s.config.Monitor.Metrics(), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	private.Handle("GET /debug/pprof/{$}", handler(listProfiles))
	private.Handle("GET /debug/pprof/{profile}", handler(profile))

	public := http.NewServeMux()
	public.Handle("GET /healthz", probe(func() error { return nil }))
	public.Handle("GET /readyz", probe(s.ready))
	s.addDashboard(public)
	guarded := s.guard(orNoRoute(private))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := public.Handler(r); pattern != "" {
			public.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	})
}

func (s *Server) ready() error {
	if s.config.Draining() {
		return errors.New("the node is draining")
	}
	return s.config.Monitor.Ready()
}

// probe answers anyone, so check must be cheap and its error must tell no secret.
func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Connection", "close") // so that a stranger holds no connection
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
