// Package dashboard serves a web page that shows a cluster, as a client sees it.
//
// The page's files hold nothing about the cluster, and anyone may fetch them.
// Everything under /api/ needs the token.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"embed"
	"encoding/json"
	"errors"
	"log"
	"mime"
	"net"
	"net/http"
	"net/url"
	"path"
	"time"

	"golang.org/x/net/netutil"

	"github.com/shoal-storage/shoal/librados"
)

//go:embed page
var page embed.FS

const (
	maxConnections = 256 // More wait to be accepted.
	maxHeaderBytes = 32 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 20 * time.Second
	idleTimeout    = 10 * time.Second // An open page asks every second.
)

// Config sets a Server up.
type Config struct {
	Hosts    []string      // Names that it answers to, besides localhost and its own addresses.
	TLS      *tls.Config   // Nil for plain HTTP.
	Step     time.Duration // How long the speed test measures each concurrency.
	ErrorLog *log.Logger   // For failed connections.
}

// Server is a dashboard of one cluster.
type Server struct {
	config    Config
	token     string
	sampler   *sampler
	speedtest *speedtest
}

// New makes a dashboard with a fresh token. It asks the cluster nothing until a page is open.
func New(client *librados.Client, config Config) *Server {
	return &Server{config: config, token: rand.Text(), sampler: newSampler(client), speedtest: &speedtest{client: client, step: config.Step}}
}

// URL opens the page at a host and port. The token is in the fragment, which
// browsers keep out of requests, and so out of proxies' logs.
func (s *Server) URL(hostPort string) string {
	u := url.URL{Scheme: "http", Host: hostPort, Path: "/", Fragment: "token=" + s.token}
	if s.config.TLS != nil {
		u.Scheme = "https"
	}
	return u.String()
}

// Serve answers until ctx ends. It closes l, and lets a speed test clean up before it returns.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	l = netutil.LimitListener(l, maxConnections)
	if s.config.TLS != nil {
		l = tls.NewListener(l, s.config.TLS)
	}
	server := &http.Server{
		Handler: s.handler(), ErrorLog: s.config.ErrorLog, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(l)
	if errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	s.sampler.close()
	return errors.Join(err, s.speedtest.close())
}

func (s *Server) handler() http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("GET /api/state", s.serveState)
	api.HandleFunc("POST /api/speedtest", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.speedtest.start(); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		writeJSON(w, s.speedtest.view())
	})
	api.HandleFunc("DELETE /api/speedtest", func(w http.ResponseWriter, _ *http.Request) {
		s.speedtest.interrupt()
		writeJSON(w, s.speedtest.view())
	})

	files := http.NewServeMux()
	files.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") })
	files.HandleFunc("GET /{file}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) })

	all := http.NewServeMux()
	all.Handle("/api/", s.withToken(api))
	all.Handle("/", files)
	return s.guarded(all)
}

// mediaTypes does not ask the system, whose tables may give a type under which browsers run no script.
var mediaTypes = map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := page.ReadFile("page/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mime.FormatMediaType(mediaTypes[path.Ext(name)], map[string]string{"charset": "utf-8"}))
	_, _ = w.Write(content) // The browser has gone.
}

func writeJSON[T any](w http.ResponseWriter, v T) {
	body, err := json.Marshal(v)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // Likewise.
}
