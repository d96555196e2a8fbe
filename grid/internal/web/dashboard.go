package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"net/http"
	"path"
)

//go:embed dashboard
var dashboardFiles embed.FS

// contentPolicy lets the page load only its own files, and makes the browser refuse to turn any string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// mediaTypes does not ask the host, whose table can be wrong.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

func (s *Server) addDashboard(mux *http.ServeMux) {
	mux.Handle("GET /{$}", s.forViewers(func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") }))
	mux.Handle("GET /dashboard/{file}", s.forViewers(func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) }))
	mux.Handle("GET /dashboard/snapshot", s.forViewers(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, s.config.Monitor.Snapshot())
	}))
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := dashboardFiles.ReadFile("dashboard/" + name)
	if err != nil {
		writeJSON(w, http.StatusNotFound, failureOf(fmt.Errorf("the dashboard has no file %.200q", r.URL.Path)))
		return
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	_, _ = w.Write(content)
}

// forViewers admits the token, also in the link that the node prints, and the cookie which that link sets.
func (s *Server) forViewers(serve http.HandlerFunc) http.Handler {
	guarded := s.guard(serve)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		pass := s.pass()
		shown, err := r.Cookie(pass.Name)
		switch {
		case r.URL.Path == "/" && s.isToken(r.URL.Query().Get("token")):
			// No redirect: after a link from another site, a browser would follow it without the cookie.
			http.SetCookie(w, pass)
			s.connections.admit(w, r, serve)
		case err == nil && hmac.Equal([]byte(shown.Value), []byte(pass.Value)):
			s.connections.admit(w, r, serve)
		default:
			guarded.ServeHTTP(w, r)
		}
	})
}

// pass is a viewer's cookie. Browsers send it to every port of the host, so it does not
// give the token away, and its name differs from grid to grid.
func (s *Server) pass() *http.Cookie {
	token := s.config.Token
	if s.config.Keys != nil { // or a cookie would outlive the secret that it came from
		token = s.config.Keys.Token()
	}
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("dashboard"))
	digest := hex.EncodeToString(mac.Sum(nil))
	return &http.Cookie{
		Name: "actorgrid-" + digest[:8], Value: digest[8:], Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: s.config.TLS != nil,
	}
}
