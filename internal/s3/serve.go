package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxHeaderBytes = 64 << 10

	// keepAlive is longer than clients keep an idle connection, so they do not race with its closing.
	keepAlive = 2 * time.Minute
)

// limits are the bounds that tests tighten.
type limits struct {
	connections int           // Further ones wait in the listener's backlog.
	client      time.Duration // For a client to send its headers, or to move any more of a body.
	wait        time.Duration // For an access key, or for memory. The catalog bounds its own waits.
	heartbeat   time.Duration // Between the spaces that keep a client waiting for a copy or a completion.
	drain       time.Duration // For running requests to finish once Serve is told to stop.
}

var defaultLimits = limits{connections: 4096, client: time.Minute, wait: 30 * time.Second, heartbeat: 10 * time.Second, drain: 20 * time.Second}

// Serve answers requests on l, with TLS unless config is nil, until ctx ends or l fails. It then closes l,
// gives running requests a while to finish, and cuts off the rest. It returns once no request
// uses the catalog any more, with nil if ctx ended.
func (g *Gateway) Serve(ctx context.Context, l net.Listener, config *tls.Config) error {
	l = netutil.LimitListener(l, g.limits.connections)
	if config != nil {
		// With HTTP/2 a bound on connections would not bound requests, and S3 clients do not need it.
		config = config.Clone()
		config.NextProtos = []string{"http/1.1"}
		l = tls.NewListener(l, config)
	}
	requests, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	var open sync.WaitGroup
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: g.limits.client,
		IdleTimeout:       keepAlive,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Add(1)
			case http.StateClosed:
				open.Done()
			}
		},
	}
	var err error
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err = server.Serve(l)
	}()
	select {
	case <-ctx.Done():
	case <-stopped:
	}
	draining, cancel := context.WithTimeout(requests, g.limits.drain)
	defer cancel()
	if errors.Is(server.Shutdown(draining), context.DeadlineExceeded) {
		g.log.Warn("cutting off the requests that are still running", "waited", g.limits.drain)
	}
	_ = server.Close() // It can only fail to close l, which is closed already.
	cutOff()
	<-stopped
	open.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
