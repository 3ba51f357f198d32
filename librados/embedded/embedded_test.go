package embedded_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

var small = embedded.OSDSize(256 << 20)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want an error with %q", err, message)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, dir string, opts ...embedded.Option) *embedded.Cluster {
	t.Helper()
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel() // The cluster has to outlive it.
	c, err := embedded.Start(ctx, dir, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func wantObject(t *testing.T, pool *librados.Pool, name, want string) {
	t.Helper()
	if got, err := pool.Get(patient(t), name); err != nil || string(got) != want {
		t.Fatalf("%s is %q (%v), want %q", name, got, err, want)
	}
}

func TestStartsAgainWithItsDataAndSettings(t *testing.T) {
	ctx, dir := patient(t), filepath.Join(t.TempDir(), "new", "a b")
	c := start(t, dir, small, embedded.OSDs(2), embedded.Wire(rados.WireCRC))
	outsider, err := librados.Connect(ctx, c.ConfPath())
	must(t, err)
	defer outsider.Close()
	pool, err := outsider.CreatePool(ctx, "p", librados.PoolSize(2))
	must(t, err)
	must(t, pool.Put(ctx, "o", []byte("kept")))

	_, err = embedded.Start(ctx, dir)
	wantError(t, err, "in use")
	must(t, c.Close())
	wantError(t, c.StartOSD(ctx, 0), "closed")
	_, err = embedded.Start(ctx, dir, embedded.Monitors(3))
	wantError(t, err, "not 3")

	c = start(t, dir)
	if m := clustermap.Of(c.Client()); len(m.OSDs) != 2 || m.Wire != rados.WireCRC {
		t.Errorf("the cluster has %d OSDs and wire mode %s", len(m.OSDs), m.Wire)
	}
	wantObject(t, pool, "o", "kept")
}

func TestDaemonsStopAndStart(t *testing.T) {
	ctx := patient(t)
	c := start(t, t.TempDir(), small, embedded.Monitors(3))
	pool, err := c.Client().CreatePool(ctx, "p")
	must(t, err)
	must(t, c.Client().WaitSettled(ctx))
	for id := range 3 {
		must(t, c.StopOSD(rados.OSDID(id)))
		must(t, c.StopOSD(rados.OSDID(id)))
		must(t, c.StopMonitor(rados.MonID(id)))
		must(t, pool.Append(ctx, "o", []byte{'0' + byte(id)}))
		if status, err := c.Client().Status(ctx); err != nil || status.Settled {
			t.Fatalf("with two daemons stopped, the status is %+v, %v", status, err)
		}
		must(t, c.StartMonitor(ctx, rados.MonID(id)))
		must(t, c.StartOSD(ctx, rados.OSDID(id)))
		must(t, c.StartOSD(ctx, rados.OSDID(id)))
		must(t, c.Client().WaitSettled(ctx))
	}
	wantObject(t, pool, "o", "012")
	wantError(t, c.StopOSD(3), "only osd.0 to osd.2")
	wantError(t, c.StopOSD(rados.NoOSD), "only osd.0 to osd.2")
	wantError(t, c.StartMonitor(ctx, 7), "no mon.7")
}

func TestRefusalsChangeNothing(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	for message, opt := range map[string]embedded.Option{
		"1, 3 or 5":        embedded.Monitors(2),
		"positive":         embedded.OSDs(0),
		"at least 256 MiB": embedded.OSDSize(256),
		"plain":            embedded.Wire("plain"),
	} {
		_, err := embedded.Start(ctx, dir, opt)
		wantError(t, err, message)
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := embedded.Start(ended, dir); !errors.Is(err, context.Canceled) {
		t.Errorf("an ended context gave %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "thesis.tex"), nil, 0o644))
	_, err := embedded.Start(ctx, dir)
	wantError(t, err, "thesis.tex")
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v (%v)", entries, err)
	}
}

func TestFailedStartLetsGoOfEverything(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	must(t, start(t, dir, small).Close())
	block := filepath.Join(dir, "osd.1", "block")
	must(t, os.Rename(block, block+".moved"))
	_, err := embedded.Start(ctx, dir)
	wantError(t, err, "start osd.1")
	must(t, os.Rename(block+".moved", block))
	must(t, start(t, dir).Close())

	for buf := make([]byte, 1<<20); ; time.Sleep(10 * time.Millisecond) {
		stacks := string(buf[:runtime.Stack(buf, true)])
		if !strings.Contains(stacks, "shoal/internal/") && !strings.Contains(stacks, "shoal/osd.") && !strings.Contains(stacks, "shoal/mon.") {
			break
		}
		if ctx.Err() != nil {
			t.Fatalf("goroutines outlive the cluster:\n%s", stacks)
		}
	}
}
