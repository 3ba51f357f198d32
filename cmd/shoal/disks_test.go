//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// The steps follow one another on one lab.
func TestHeavyLifeOfDisks(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	shared := startLab(t, "--mons", "1", "--osds", "5")
	_, pool := shared.connect("p")
	data := shared.store(pool, "o", 128, 16<<10)
	steps := []labStep{
		{"maintenance", testMaintenance},
		{"a dead disk is replaced", testDeadDiskIsReplaced},
		{"drain and rm", testDrainAndRemove},
		{"a disk that has joined takes a place", testJoinedDiskTakesAPlace},
		{"a smaller disk takes a place", testSmallerDiskTakesAPlace},
	}
	if !shared.inTurn(steps, func(l *testLab) { data.check(l, pool) }) {
		return
	}
	shared.run("lab", "down", shared.dir)
	shared.run("lab", "up", shared.dir)
	shared.do("wait")
	if got := decode[rados.ScrubReport](t, shared.do("scrub p --json")); got.Repaired+got.Damaged != 0 {
		t.Errorf("the scrub gave %+v", got)
	}
	data.check(shared, pool)
}

func testMaintenance(t *testing.T, l *testLab) {
	before := l.members("p")
	contains(t, l.do("osd ok-to-stop host0"), "osd.0 is ok to stop")
	l.rejects("osd ok-to-stop 0 1 2", "would stop serving")
	l.do("host maintenance enter host0")
	wantMatches(t, l.do("osd df"), `osd.0 +- +up, in maintenance .* 0\n`)
	mate := before[slices.IndexFunc(before, func(osds []rados.OSDID) bool { return osds[0] == 0 })][1]
	l.rejects(fmt.Sprintf("host maintenance enter host%d", mate), "first bring back osd.0")

	// An OSD that stops later is marked out, which shows that the time has run out for both.
	l.do("config set out_after 1s")
	l.run("lab", "stop", l.dir, "osd.0")
	l.run("lab", "stop", l.dir, "osd.4")
	if s := l.awaitStatus("osd.4 to be marked out", func(s *rados.Status) bool { return !s.OSDs[4].In }); !s.OSDs[0].In {
		t.Fatal("osd.0 was marked out during maintenance")
	}
	contains(t, l.do("status"), "shoal host maintenance exit host0")
	l.do("config reset out_after")
	l.run("lab", "start", l.dir, "osd.0")
	l.run("lab", "start", l.dir, "osd.4")
	l.do("host maintenance exit host0")
	l.do("wait")
	l.awaitStatus("osd.4 to be back, and all well", func(s *rados.Status) bool { return s.OSDs[4].In && s.Health == rados.HealthOK })
	wantMatches(t, l.do("osd df"), `osd.0 +- +up  .* [1-9]\n`)
}

func testDeadDiskIsReplaced(t *testing.T, l *testLab) {
	want := l.members("p")
	for _, osds := range want {
		if i := slices.Index(osds, 1); i >= 0 {
			osds[i] = 5
			slices.Sort(osds)
		}
	}
	l.destroy("osd.1")
	l.run("lab", "add", l.dir, "--replace", "1")
	if got := l.members("p"); !sameMembers(got, want) {
		t.Fatalf("the PGs are on %v, want %v", got, want)
	}
	wantMatches(t, l.do("osd tree"), `host host1 .*\n +osd.1 .*replaced by osd.5\n +osd.5 `)
	l.do("osd rm 1 --yes")
	if got := l.members("p"); !sameMembers(got, want) {
		t.Fatalf("after the removal the PGs are on %v, want %v", got, want)
	}
}

func testDrainAndRemove(t *testing.T, l *testLab) {
	l.rejects("osd safe-to-destroy 2", "placement still uses osd.2")
	l.rejects("osd rm 2 --yes", "shoal osd drain 2")

	l.do("config set recovery_limit 1k")
	l.do("osd out 2")
	l.rejects("osd rm 2 --yes", "still count on a copy")
	l.do("config reset recovery_limit")

	_, pool := l.connect("p")
	w := startWriters(l.ctx, pool, "w")
	w.advance(t, 20)
	l.says("osd drain 2", "safe to remove")
	contains(t, l.do("osd safe-to-destroy 2"), "safe to destroy")
	w.advance(t, 20)
	l.rejects("osd rm 2", "add --yes")
	pid := l.pid("osd.2")
	l.do("osd rm 2 --yes")
	eventually(t, "the removed OSD to stop", func() bool { return !running(pid) })
	must(t, os.Remove(filepath.Join(l.dir, "osd.2", "block")))
	must(t, w.stop())
	must(t, w.check(l.ctx, pool))
	l.everyPG("p", "other OSDs", func(osds []rados.OSDID) bool { return !slices.Contains(osds, 2) })
	l.fails("was removed", "lab", "start", l.dir, "osd.2")
	l.do("bucket rm host2")
}

func testJoinedDiskTakesAPlace(t *testing.T, l *testLab) {
	l.do("osd weight 3 512M")
	l.says("osd replace 3 4 --dry-run", `"shoal osd weight 4 256M"`, `leaves host "host4" for "host3"`)
	l.do("osd replace 3 4")
	l.do("osd drain 3")
	l.do("osd rm 3 --yes")
	wantMatches(t, l.do("osd tree"), `host host3 +512 MiB\n +osd.4 `)
	l.everyPG("p", "the three that are left", func(osds []rados.OSDID) bool { return slices.Equal(osds, []rados.OSDID{0, 4, 5}) })
	l.rejects("osd drain 0", "finds 2")
}

func testSmallerDiskTakesAPlace(t *testing.T, l *testLab) {
	l.addOSDOfSize("400MiB")
	l.run("lab", "add", l.dir, "--replace", "6")
	l.do("osd drain 6")
	wantMatches(t, l.do("osd tree"), `osd.6 +400 MiB .*\n +osd.7 +256 MiB`)
}
