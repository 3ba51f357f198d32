//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestNobodyIsLedToGiveUpTheIntactCopy(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	client, pool := l.connect("p")
	l.run("lab", "stop", l.dir, "osd.2")
	data := l.store(pool, "o", 100, 5000)
	eventually(t, "the records to shrink", func() bool {
		return !slices.ContainsFunc(l.pgs("p"), func(pg rados.PGStatus) bool { return len(pg.OSDs) != 2 })
	})
	l.signal(syscall.SIGSTOP, "osd.0", "osd.1")
	l.signal(syscall.SIGKILL, "osd.0", "osd.1")
	must(t, os.Remove(filepath.Join(l.dir, "osd.1", "block")))
	l.run("lab", "start", l.dir, "osd.2")
	l.awaitStatus("only osd.2 to be up", func(s *rados.Status) bool { return !s.OSDs[0].Up && !s.OSDs[1].Up && s.OSDs[2].Up })

	if text := l.run("status"); regexp.MustCompile(`osd lost \d`).MatchString(text) {
		t.Errorf("the status picks an OSD to give up:\n%s", text)
	}
	contains(t, l.run("osd", "lost", "0", "--dry-run"), "can lose data", "If it can be started at all", "safe only if osd.1 returns")
	if err := client.MarkLost(l.ctx, &rados.Loss{OSD: 0, UpFrom: clustermap.Of(client).OSD(0).UpFrom}); err == nil {
		t.Fatal("osd.0 was given up without the risk being accepted")
	}

	l.run("lab", "start", l.dir, "osd.0")
	l.run("osd", "lost", "1", "--yes")
	data.check(l, pool)

	// The lab goes on without the OSD that is gone.
	l.run("lab", "down", l.dir)
	contains(t, l.run("lab", "up", l.dir), "export SHOAL_CONF=")
	data.check(l, pool)
	if text := l.run("status"); strings.Contains(text, "osd in") {
		t.Errorf("the status wants a lost OSD back:\n%s", text)
	}
}

func TestDamageInAPartIsTracedToItsObject(t *testing.T) {
	variation(t)
	t.Parallel()
	const size, bad, span = 10 << 20, 5 << 20, "bytes 5242880 to 5246975"
	l := startLab(t, "--mons", "1", "--osds", "4")
	client, _ := l.connect("p")
	pool, err := client.Pool(l.ctx, "p", librados.InNamespace("n"))
	must(t, err)
	l.run("osd", "out", "3")
	l.run("wait")
	_, err = pool.PutFrom(l.ctx, "big", stream("big", size))
	must(t, err)
	l.run("scrub", "p")
	l.run("lab", "down", l.dir)
	for _, d := range osds {
		spoil(t, filepath.Join(l.dir, d, "block"), content("big", size)[bad:][:32])
	}
	l.run("lab", "up", l.dir)
	l.run("wait")

	const elsewhere = "(osd.3) may still hold an intact copy"
	_, err = pool.Get(l.ctx, "big")
	contains(t, fmt.Sprint(err), span, elsewhere)
	const named = "p/big in namespace n: "
	contains(t, l.failing(elsewhere, "scrub", "p"), named+span)
	query := regexp.MustCompile("`shoal pg query (\\S+)` names").FindStringSubmatch(l.run("status"))
	if query == nil {
		t.Fatalf("the status leads nowhere:\n%s", l.run("status"))
	}
	contains(t, l.run("pg", "query", query[1]), named+span)

	_, err = pool.PutFrom(l.ctx, "big", stream("again", size))
	must(t, err)
	contains(t, l.failing("No object that can be read is affected", "scrub", "p"), named+"the damage is in garbage")
	eventually(t, "the garbage to go", func() bool {
		_, err = pool.Collect(l.ctx, librados.SkipGrace())
		must(t, err)
		return strings.Contains(l.run("pg", "query", query[1]), "has gone")
	})
	l.run("scrub", "p")
	l.awaitCheck(checkDamaged, false)
}

func TestOutWarnsOfTooLittleRoom(t *testing.T) {
	variation(t)
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "2", "--osd-size", "256M", "--wire", "crc")
	l.run("pool", "create", "single", "--size", "1")
	l.run("wait")
	_, pool := l.connect("single")
	data := l.store(pool, "o", 220, 1<<20)
	l.run("config", "set", "recovery_limit", "1k")
	l.awaitStatus("the data to be counted", func(s *rados.Status) bool { return s.Pools[0].Bytes == data.bytes() })
	out := l.command("osd", "out", "1")
	l.start(out)
	l.exits(out, 0, "leaves osd.0 nearly full")
}

// Each pool has one PG, and the monitor is stopped before a member is killed.
func TestWhatGoesOnWithoutMonitors(t *testing.T) {
	t.Parallel()
	const window = 4096
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osd-size", "256M")
	// Placement differs from pool to pool, so some have the victim as their primary.
	const victim = 0
	pools := map[string]*librados.Pool{}
	for _, kind := range []string{"quorum", "all", "two", "led"} {
		flags := map[string][]string{"all": {"--ack", "all"}, "two": {"--size", "2"}}[kind]
		for i := 0; pools[kind] == nil; i++ {
			name := fmt.Sprint(kind, i)
			l.run(append([]string{"pool", "create", name, "--pgs", "1"}, flags...)...)
			_, pool := l.connect(name)
			at, err := pool.Locate("x")
			must(t, err)
			if slices.Contains(at.OSDs, victim) && (at.Primary == victim) == (kind == "led") {
				pools[kind] = pool
			}
		}
	}
	l.run("wait")
	l.run("lab", "stop", l.dir, "mon.0")
	put := func(ctx context.Context, p *librados.Pool) error { return p.Put(ctx, "x", []byte("x")) }
	get := func(ctx context.Context, p *librados.Pool) error { _, err := p.Get(ctx, "y"); return err }
	for _, p := range pools {
		must(t, p.Put(l.ctx, "y", nil))
		must(t, get(l.ctx, p))
	}
	waits := func(kind string, op func(context.Context, *librados.Pool) error, limit time.Duration) error {
		ctx, cancel := context.WithTimeout(l.ctx, limit)
		defer cancel()
		err := op(ctx, pools[kind])
		if err != nil && ctx.Err() == nil {
			t.Fatalf("%s: %v", kind, err)
		}
		return err
	}

	l.signal(syscall.SIGKILL, "osd.0")
	l.store(pools["quorum"], "o", window-16, 1)
	for _, kind := range []string{"all", "two", "led"} {
		eventually(t, "reads to wait in "+kind, func() bool { return waits(kind, get, time.Second) != nil })
		if waits(kind, put, time.Second) == nil {
			t.Errorf("a write to %s went through", kind)
		}
	}
	must(t, get(l.ctx, pools["quorum"]))
	var err error
	for i := 0; err == nil; i++ {
		if err = waits("quorum", put, 7*time.Second); i > 16 {
			t.Fatalf("more than %d writes went through", window)
		}
	}
	if text := err.Error(); !strings.Contains(text, "held up by another of its OSDs") && !strings.Contains(text, "to answer for pg") {
		t.Errorf("the write that waits says: %v", err)
	}
	eventually(t, "reads to wait behind the write", func() bool { return waits("quorum", get, time.Second) != nil })
	l.fails("monitor", "get", pools["quorum"].Name()+"/y", "-", "--timeout", "1s")

	l.run("lab", "up", l.dir)
	for _, p := range pools {
		must(t, put(l.ctx, p))
		must(t, get(l.ctx, p))
	}
}
