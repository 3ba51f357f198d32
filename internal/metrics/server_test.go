package metrics

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
)

func TestOnlyTheSettingOpensOtherAddresses(t *testing.T) {
	for listen, want := range map[string][]string{
		"10.0.0.1:7400":  {"127.0.0.1", "10.0.0.1"},
		"[fd00::1]:7400": {"127.0.0.1", "fd00::1"},
		"0.0.0.0:7400":   {"0.0.0.0"},
		":7400":          {""},
		"127.0.0.1:0":    {"127.0.0.1"},
	} {
		if off, on := hosts(listen, false), hosts(listen, true); !slices.Equal(off, []string{"127.0.0.1"}) || !slices.Equal(on, want) {
			t.Errorf("%s: %q when off, and %q when on", listen, off, on)
		}
	}
}

// run starts a server, and returns its address and a way to wake it.
func run(t *testing.T, port int) (addr string, changed chan<- struct{}) {
	s := New(Config{
		Listen: "127.0.0.1:0", Port: &port, Log: slog.New(slog.DiscardHandler),
		Collector: Collect(func(*Batch) {}), Health: func() error { return errors.New("unwell") },
	})
	ctx, cancel := context.WithCancel(t.Context())
	news := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() { s.Run(ctx, func() (*clustermap.Map, <-chan struct{}) { return nil, news }) })
	t.Cleanup(func() { cancel(); wg.Wait() })
	return fmt.Sprintf("127.0.0.1:%d", s.Port()), news
}

func ask(t *testing.T, addr, request string) net.Conn {
	t.Helper()
	c, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	fmt.Fprintf(c, "%s HTTP/1.1\r\nHost: test\r\n\r\n", request)
	return c
}

// status is zero if no answer comes in time.
func status(c net.Conn, within time.Duration) int {
	_ = c.SetReadDeadline(time.Now().Add(within))
	rep, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return 0
	}
	defer rep.Body.Close()
	return rep.StatusCode
}

func TestPaths(t *testing.T) {
	addr, _ := run(t, 0)
	for request, want := range map[string]int{
		"GET /metrics": 200, "GET /healthz": 503, "POST /metrics": 405, "GET /targets": 404, "GET /debug/pprof/": 404, "nonsense": 400,
	} {
		if got := status(ask(t, addr, request), time.Minute); got != want {
			t.Errorf("%s: got %d, want %d", request, got, want)
		}
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	addr, _ := run(t, 0)
	var last net.Conn
	for range maxConns {
		if last = ask(t, addr, "GET /healthz"); status(last, time.Minute) == 0 {
			t.Fatal("no answer within the limit")
		}
	}
	extra := ask(t, addr, "GET /healthz")
	if status(extra, 50*time.Millisecond) != 0 {
		t.Fatal("an answer past the limit")
	}
	if last.Close(); status(extra, time.Minute) == 0 {
		t.Fatal("no answer once there is room")
	}
}

func TestATakenPortIsTriedAgain(t *testing.T) {
	other, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr, changed := run(t, other.Addr().(*net.TCPAddr).Port)
	changed <- struct{}{}
	other.Close()
	changed <- struct{}{}
	changed <- struct{}{} // It has acted on the one before.
	if got := status(ask(t, addr, "GET /metrics"), time.Minute); got != http.StatusOK {
		t.Errorf("got %d", got)
	}
}
