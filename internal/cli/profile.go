package cli

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/net/netutil"
)

const maxProfileConns = 16

// serveProfiles serves Go's profiles at $SHOAL_PPROF, if that is set, and says
// where on stderr. A daemon gives its folder, and the URL is left there too, so
// that with port 0 all the daemons of a lab can be found.
func serveProfiles(dir string) (stop func(), err error) {
	addr := os.Getenv("SHOAL_PPROF")
	if addr == "" {
		return func() {}, nil
	}
	// Profiles are served to anyone who connects.
	if parsed, err := netip.ParseAddrPort(addr); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("$SHOAL_PPROF is %q; set it to a loopback address and port, such as 127.0.0.1:0", addr)
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("$SHOAL_PPROF: %w; port 0 gives each process a free one", err)
	}
	url := "http://" + l.Addr().String() + "/debug/pprof"
	note := filepath.Join(dir, "pprof.url")
	if dir != "" {
		if err := os.WriteFile(note, []byte(url+"\n"), 0o644); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	fmt.Fprintln(os.Stderr, "profiles are at", url)

	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	// A profile adds its own length to the time for writing.
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute}
	go func() { _ = server.Serve(netutil.LimitListener(l, maxProfileConns)) }()
	return func() {
		_ = server.Close()
		if dir != "" {
			_ = os.Remove(note)
		}
	}, nil
}
