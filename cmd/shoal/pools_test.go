//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

// says runs a command that must succeed, and checks parts of its stderr.
func (l *testLab) says(command string, parts ...string) {
	l.t.Helper()
	cmd := l.command(strings.Fields(command)...)
	must(l.t, cmd.Start())
	l.exits(cmd, 0, "")
	contains(l.t, fmt.Sprint(cmd.Stderr), parts...)
}

func (l *testLab) poolStatus(name string) rados.PoolStatus {
	l.t.Helper()
	pools := decode[[]rados.PoolStatus](l.t, l.run("pool", "ls", "--json"))
	return pools[slices.IndexFunc(pools, func(p rados.PoolStatus) bool { return p.Name == name })]
}

func TestHeavyPoolsChangeLive(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	shared := startLab(t, "--mons", "1", "--osds", "4")
	for _, c := range []labStep{
		{"properties", testPoolProperties},
		{"under load", testPoolChangesUnderLoad},
		{"min_size with an OSD down", testMinSizeStopsShortPGs},
		{"rename", testPoolRename},
		{"autoscaler", testAutoscaler},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, &testLab{t, shared.ctx, shared.dir}) })
	}
}

func testPoolProperties(t *testing.T, l *testLab) {
	contains(t, l.run("pool", "get", "p"), "min_size", "autoscale      on", "max_bytes      unlimited", "max_iops       unlimited")
	l.says("pool set p pgs 32", "turns the autoscaler off")
	l.says("pool set p max-objects 7")
	contains(t, l.run("pool", "get", "p", "--json"), `"autoscale": false`, `"max_objects": 7`, `"pgs": 32`)
	l.says("pool set p pgs auto")
	if got := l.run("pool", "get", "p", "autoscale") + l.run("pool", "get", "p", "min-size"); got != "on\n2\n" {
		t.Errorf("got %q", got)
	}
	contains(t, l.run("pool", "ls"), "32 (auto)")

	before := l.run("pool", "get", "p")
	l.refuses(2, `did you mean "min_size"?`, "pool", "set", "p", "minsize", "2")
	l.refuses(2, `did you mean "pgs"?`, "pool", "get", "p", "pg_num")
	l.refuses(2, "add a unit", "pool", "set", "p", "max_bytes", "10")
	l.refuses(1, "no such pool", "pool", "set", "q", "size", "2")
	l.refuses(1, "use 8 or 16", "pool", "set", "p", "pgs", "12")
	l.refuses(1, "not between 1 and its size", "pool", "set", "p", "min_size", "4")
	l.refuses(1, `did you mean "replicated_rule"?`, "pool", "set", "p", "rule", "replicated_rlue")
	l.refuses(1, "host", "pool", "set", "p", "size", "5")
	l.says("pool set p min_size 1 --dry-run", "warning: with min_size 1")
	if now := l.run("pool", "get", "p"); now != before {
		t.Errorf("after refusals and a dry run, the pool is:\n%s", now)
	}

	l.says("config set out-after 1m")
	l.says("config get out_after", "how long an OSD is down", "default 10m")
	contains(t, l.run("config", "get", "out_after", "--json"), `"value": "1m"`, `"default": "10m"`)
	l.says("config reset out-after", "out_after is now 10m")
	l.refuses(2, `did you mean "out_after"?`, "config", "reset", "out_afer")
	l.run("pool", "rm", "p", "--yes")
}

func testPoolChangesUnderLoad(t *testing.T, l *testLab) {
	l.run("pool", "create", "live", "--size", "1", "--pgs", "8")
	client, pool := l.connect("live")
	data := l.store(pool, "o", 64, 32<<10)
	l.run("df") // It waits for the data to be counted.

	change := decode[rados.Change](t, l.run("pool", "set", "live", "size", "3", "--dry-run", "--json"))
	var pgs int
	for _, osd := range change.OSDs {
		if pgs += osd.PGsAfter - osd.PGsBefore; osd.UsedAfter < osd.UsedBefore && osd.PGsAfter > osd.PGsBefore {
			t.Errorf("more copies are to take less space: %+v", osd)
		}
	}
	if !change.DryRun || change.PGs != 8 || change.Copies != 16 || pgs != 16 || change.Bytes != 2*data.bytes() || l.poolStatus("live").Size != 1 {
		t.Fatalf("the preview of two more copies of %d bytes is %+v", data.bytes(), change)
	}
	contains(t, l.run("pool", "set", "live", "size", "3", "--dry-run"), "8 PGs (16 copies, 4 MiB) would move", "osd.0", "nothing has changed")

	l.run("rule", "create", "anywhere", "--across", "osd")
	w := startWriters(l.ctx, pool, "w")
	for _, step := range []struct {
		change, note           string
		size, minSize, holders int
	}{
		{"size 3", "from 1 to 2, once every PG has that many copies", 3, 2, 2},
		{"ack all", "", 3, 2, 3},
		{"size 4", "min_size follows, from 2 to 3", 4, 3, 4},
		{"ack quorum", "warning: a write is acknowledged once 3 of the 4", 4, 3, 3},
		{"min-size 4", "stops serving when any one", 4, 4, 4},
		{"min_size 2", "warning: while OSDs are down", 4, 2, 3},
		{"size 2", "warning: the pool keeps 2 copies", 2, 2, 2},
		{"rule anywhere", "", 2, 2, 2},
	} {
		l.says("pool set live "+step.change, step.note)
		must(t, client.WaitSettled(l.ctx))
		w.advance(t, 12)
		if p := l.poolStatus("live"); p.Size != step.size || p.MinSize != step.minSize {
			t.Fatalf("after %s the pool is %+v", step.change, p)
		}
		for _, pg := range l.pgs("live") {
			if len(pg.OSDs) != step.size || pg.WriteQuorum != step.holders {
				t.Fatalf("after %s a PG is %+v", step.change, pg)
			}
		}
	}
	must(t, w.stop())
	must(t, w.check(l.ctx, pool))
	data.check(l, pool)
	if got := l.run("pool", "get", "live", "rule"); got != "anywhere\n" {
		t.Errorf("the rule is %q", got)
	}
	l.run("pool", "rm", "live", "--yes")
}

// With ack all, the write quorum of the PG stays as it is, and does not tell it to peer again.
func testMinSizeStopsShortPGs(t *testing.T, l *testLab) {
	l.run("pool", "create", "strict", "--size", "4", "--pgs", "1", "--ack", "all")
	l.run("wait")
	l.run("lab", "stop", l.dir, "osd.3")
	l.feed(strings.NewReader("three copies"), "put", "strict/o", "-")
	l.says("pool set strict min_size 4", "will not serve before 4 copies are up")
	eventually(t, "the PG to stop serving", func() bool { return l.command("stat", "strict/o", "--timeout=500ms").Run() != nil })
	l.run("pool", "set", "strict", "min_size", "3")
	l.run("stat", "strict/o")
	l.run("lab", "start", l.dir, "osd.3")
	l.run("pool", "rm", "strict", "--yes")
}

func testPoolRename(t *testing.T, l *testLab) {
	l.run("pool", "create", "gold", "--pgs", "4")
	l.run("pool", "create", "vms", "--pgs", "4")
	base := content("base", 1<<20)
	l.feed(bytes.NewReader(base), "rbd", "import", "-", "gold/base")
	l.run("rbd", "snap", "create", "gold/base@s")
	l.run("rbd", "clone", "gold/base@s", "vms/a")
	client, vms := l.connect("vms")
	img, err := rbd.Open(l.ctx, vms, "a")
	must(t, err)

	l.refuses(1, `"vms" already exists`, "pool", "rename", "gold", "vms")
	l.refuses(1, "name", "pool", "rename", "gold", "a/b")
	// The parent's pool takes the name that the clone's had, so whatever goes by old names goes wrong.
	l.run("pool", "rename", "vms", "guests")
	l.run("pool", "rename", "gold", "vms")
	l.refuses(1, "no such pool", "ls", "gold")

	_, err = img.WriteAt([]byte("new"), 5)
	must(t, errors.Join(err, img.Close(), vms.Put(l.ctx, "o", []byte("kept"))))
	copy(base[5:], "new")
	l.imageIs("guests/a", base)
	if _, err := client.Pools(l.ctx); err != nil || vms.Name() != "guests" || l.run("get", "guests/o", "-") != "kept" {
		t.Errorf("the open handle is on pool %s: %v", vms.Name(), err)
	}
	contains(t, l.run("rbd", "info", "guests/a"), "vms/base@s")
	l.refuses(1, "guests/a", "pool", "rm", "vms", "--yes")
	l.run("rbd", "flatten", "guests/a")
	l.run("pool", "rm", "vms", "--yes")
	l.imageIs("guests/a", base)
	l.run("pool", "rm", "guests", "--yes")
}

func testAutoscaler(t *testing.T, l *testLab) {
	l.run("pool", "create", "grows", "--pgs", "2")
	l.run("pool", "create", "fixed", "--pgs", "2")
	l.run("pool", "create", "empty")
	l.run("pool", "set", "grows", "autoscale", "on")
	settlesAt := func(want ...int) {
		t.Helper()
		l.run("wait")
		var got []int
		for _, p := range l.status().Pools {
			got = append(got, p.PGs, p.TargetPGs)
		}
		if !slices.Equal(got, []int{want[0], want[0], want[1], want[1], want[2], want[2]}) {
			t.Fatalf("the pools have and are bound for %v PGs, want %v", got, want)
		}
	}
	settlesAt(2, 2, 32)

	// The autoscaler goes by the objects' sizes, so holes do, and cost nothing to write.
	const hole = 100 << 20
	grow := func(pool *librados.Pool, names ...string) {
		for _, name := range names {
			must(t, pool.WriteAt(l.ctx, name, []byte{1}, hole))
		}
	}
	_, fixed := l.connect("fixed")
	_, pool := l.connect("grows")
	data := l.store(pool, "o", 64, 1000)
	grow(fixed, "a")
	grow(pool, "a", "b", "c")
	settlesAt(32, 2, 32)

	l.run("lab", "add", l.dir)
	settlesAt(32, 2, 32)
	l.run("lab", "add", l.dir)
	settlesAt(128, 2, 32)
	data.check(l, pool)

	for _, name := range []string{"a", "b", "c"} {
		must(t, pool.Remove(l.ctx, name))
	}
	l.run("df")
	settlesAt(128, 2, 32)
}
