//go:build linux

package main

import (
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// awaitOSD returns the first map seen in which holds is true of an OSD.
func awaitOSD(t *testing.T, client *librados.Client, id rados.OSDID, what string, holds func(*clustermap.OSD) bool) (m *clustermap.Map) {
	t.Helper()
	began := time.Now()
	eventually(t, what, func() bool { m = clustermap.Of(client); return holds(m.OSD(id)) })
	t.Logf("%s after %v", what, time.Since(began).Round(time.Millisecond))
	return m
}

func primariesOf(m *clustermap.Map, id rados.OSDID) (n int) {
	for _, pool := range m.Pools {
		for i := range pool.PGs() {
			if m.Primary(pool.PG(i)) == id {
				n++
			}
		}
	}
	return n
}

func TestFrozenOSDIsMarkedDownAndComesBack(t *testing.T) {
	l := startLab(t)
	client, pool := l.connect("p")
	w := startWriters(l.ctx, pool, "frozen")
	w.advance(t, 100)

	l.signal(syscall.SIGSTOP, "osd.1")
	thaw := sync.OnceFunc(func() { l.signal(syscall.SIGCONT, "osd.1") })
	defer thaw()
	m := awaitOSD(t, client, 1, "the frozen OSD is down", func(o *clustermap.OSD) bool { return !o.Up })
	if reason := m.OSD(1).Reason; !strings.Contains(reason, "does not answer") {
		t.Errorf("it is down because %q", reason)
	}
	w.advance(t, 500)

	thaw()
	awaitOSD(t, client, 1, "the thawed OSD is up", func(o *clustermap.OSD) bool { return o.Up })
	w.advance(t, 100)
	must(t, w.stop())
	must(t, client.WaitSettled(l.ctx))
	must(t, w.check(l.ctx, pool))
}

func TestLimpingOSDLosesItsPrimariesAndGetsThemBack(t *testing.T) {
	l := startLab(t)
	l.run("config", "set", "slow_ping", rados.DefaultSettings().SlowPing.String())
	client, pool := l.connect("p")
	led, pid := primariesOf(clustermap.Of(client), 1), l.pid("osd.1")

	healed := make(chan struct{})
	var limping sync.WaitGroup
	limping.Go(func() {
		for {
			_ = syscall.Kill(pid, syscall.SIGSTOP) // If it is gone, the waits below fail.
			time.Sleep(200 * time.Millisecond)
			_ = syscall.Kill(pid, syscall.SIGCONT)
			select {
			case <-healed:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	heal := sync.OnceFunc(func() { close(healed); limping.Wait() })
	defer heal()

	m := awaitOSD(t, client, 1, "the limping OSD is slow", func(o *clustermap.OSD) bool { return o.Slow })
	if osd, n := m.OSD(1), primariesOf(m, 1); !osd.Up || !strings.Contains(osd.Reason, "slowly") || n != 0 || led == 0 {
		t.Errorf("%+v leads %d PGs, and led %d", osd, n, led)
	}
	w := startWriters(l.ctx, pool, "limping")
	w.advance(t, 200)
	must(t, w.stop())

	heal()
	awaitOSD(t, client, 1, "it is no longer slow", func(o *clustermap.OSD) bool { return o.Up && !o.Slow })
	eventually(t, "its primaries to return", func() bool { return primariesOf(clustermap.Of(client), 1) == led })
	must(t, w.check(l.ctx, pool))
}
