// Package metrics is a daemon's HTTP side: Prometheus's metrics, and its health.
// It does nothing between requests, and serves no profiles.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/shoal-storage/shoal/internal/build"
	"github.com/shoal-storage/shoal/internal/clustermap"
)

// The paths that are served. Only monitors have TargetsPath.
const (
	Path        = "/metrics"
	HealthPath  = "/healthz"
	TargetsPath = "/targets"
)

const (
	maxConns   = 32 // For each listener. Others wait in the kernel.
	maxScrapes = 4
	patience   = 8 * time.Second  // For each of a request, its answer, and sending that.
	idleLife   = 20 * time.Second // Short, since idle connections count toward maxConns.
	retryEvery = 5 * time.Second
)

// Config describes a daemon.
type Config struct {
	Listen    string // The daemon's own address. Its host is used once the cluster allows that.
	Port      *int   // Zero is a free one, and nil serves nothing.
	Log       *slog.Logger
	Collector prometheus.Collector
	Health    func() error
	Targets   http.Handler // May be nil.
}

// Server has a daemon's listeners.
type Server struct {
	conf    Config
	handler http.Handler
	port    atomic.Int32 // Zero until a free one is chosen.
	local   net.Listener // From New, until Run takes it.
}

// New takes the port on loopback, so that Port is known. Run must follow. A port
// that is taken never stops a daemon: Run says so, and tries again.
func New(c Config) *Server {
	s := &Server{conf: c}
	if c.Port == nil {
		return s
	}
	info := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "shoal_build_info", Help: "Always 1. The labels say which build the daemon runs.",
		ConstLabels: prometheus.Labels{"version": build.Version(), "commit": build.Commit()},
	})
	info.Set(1)
	healthy := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "shoal_healthy", Help: "1 if " + HealthPath + " says ok."},
		func() float64 { return Bool(c.Health() == nil) })
	all := prometheus.NewRegistry()
	all.MustRegister(c.Collector, info, healthy, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET "+Path, promhttp.HandlerFor(all, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, Timeout: patience,
		DisableCompression: true, // A compressor takes more memory than the text does.
	}))
	mux.HandleFunc("GET "+HealthPath, s.serveHealth)
	if c.Targets != nil {
		mux.Handle("GET "+TargetsPath, c.Targets)
	}
	s.handler = mux
	s.port.Store(int32(*c.Port))
	s.local, _ = s.listen(Loopback(c.Listen))
	return s
}

// Port is zero if there is none.
func (s *Server) Port() int { return int(s.port.Load()) }

// Loopback is the host on which the daemon at addr serves its own machine. One
// that is on loopback itself keeps its address, since others may share the port.
func Loopback(addr string) string {
	if a, err := netip.ParseAddrPort(addr); err == nil && a.Addr().IsLoopback() {
		return a.Addr().String()
	}
	return "127.0.0.1"
}

// hosts lists where to listen.
func hosts(listen string, remote bool) []string {
	local := Loopback(listen)
	host, _, _ := net.SplitHostPort(listen)
	switch ip, _ := netip.ParseAddr(host); {
	case !remote || host == local || host == "localhost":
		return []string{local}
	case host == "" || ip.IsUnspecified():
		return []string{host}
	}
	return []string{local, host}
}

func (s *Server) listen(host string) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1} // idleLife sees to dead peers.
	l, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(host, strconv.Itoa(s.Port())))
	if err != nil {
		return nil, err
	}
	if addr, ok := l.Addr().(*net.TCPAddr); ok {
		s.port.Store(int32(addr.Port))
	}
	return netutil.LimitListener(l, maxConns), nil
}

// Run serves until ctx ends, and follows the setting remote_metrics. latest gives
// the daemon's map, which may be nil, and a channel that is closed when that may have changed.
func (s *Server) Run(ctx context.Context, latest func() (*clustermap.Map, <-chan struct{})) {
	if s.handler == nil {
		return
	}
	serving := map[string]func(){}
	if s.local != nil {
		serving[Loopback(s.conf.Listen)] = s.serve(s.local)
	}
	for warned := false; ctx.Err() == nil; {
		m, changed := latest()
		var retry <-chan time.Time
		err := s.serveOn(serving, hosts(s.conf.Listen, m != nil && m.Settings.RemoteMetrics))
		if err != nil {
			if retry = time.After(retryEvery); !warned {
				s.conf.Log.Warn("cannot serve metrics; stop what has the port, and the daemon takes it", "err", err)
			}
		}
		warned = err != nil
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
	_ = s.serveOn(serving, nil) // Only listening can fail.
}

// serveOn stops before it starts, since all of a host's addresses include loopback.
func (s *Server) serveOn(serving map[string]func(), want []string) (err error) {
	for host, stop := range serving {
		if !slices.Contains(want, host) {
			stop()
			delete(serving, host)
		}
	}
	for _, host := range want {
		if serving[host] != nil {
			continue
		}
		if l, failed := s.listen(host); failed != nil {
			err = errors.Join(err, failed)
		} else {
			serving[host] = s.serve(l)
		}
	}
	return err
}

// serve returns what closes l, and every connection that came through it.
func (s *Server) serve(l net.Listener) (stop func()) {
	server := &http.Server{
		Handler: s.handler, ReadTimeout: patience, WriteTimeout: 2 * patience, IdleTimeout: idleLife, MaxHeaderBytes: 8 << 10,
		ErrorLog: slog.NewLogLogger(s.conf.Log.Handler(), slog.LevelWarn),
	}
	s.conf.Log.Info("serving metrics", "url", "http://"+l.Addr().String()+Path)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(l) // It ends by Close.
	}()
	return func() {
		_ = server.Close()
		<-done
	}
}

func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if err := s.conf.Health(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
