//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// do runs a command, written as one line, that must succeed.
func (l *testLab) do(line string) string {
	l.t.Helper()
	return l.run(strings.Fields(line)...)
}

// rejects runs a command, written as one line, that must fail and leave the topology as it is.
func (l *testLab) rejects(line, message string) {
	l.t.Helper()
	before := l.do("topology export")
	l.refuses(1, message, strings.Fields(line)...)
	if after := l.do("topology export"); after != before {
		l.t.Fatalf("%q was refused, and left:\n%s", line, after)
	}
}

// members lists the sorted members of each PG, once nothing moves any more.
func (l *testLab) members(pool string) (sets [][]rados.OSDID) {
	l.t.Helper()
	l.do("wait")
	for _, pg := range l.pgs(pool) {
		sets = append(sets, slices.Sorted(slices.Values(pg.OSDs)))
	}
	return sets
}

func sameMembers(a, b [][]rados.OSDID) bool { return slices.EqualFunc(a, b, slices.Equal) }

// everyPG checks the members of each PG of a pool.
func (l *testLab) everyPG(pool, what string, holds func([]rados.OSDID) bool) {
	l.t.Helper()
	for pg, osds := range l.members(pool) {
		if len(osds) != 3 || !holds(osds) {
			l.t.Fatalf("PG %d of %s is on %v, want %s", pg, pool, osds, what)
		}
	}
}

func (l *testLab) saved(text string) string {
	l.t.Helper()
	path := filepath.Join(l.t.TempDir(), "map.txt")
	must(l.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type labStep struct {
	name string
	test func(*testing.T, *testLab)
}

// inTurn runs steps as subtests on one lab, each followed by after. It stops at the
// first that fails, since the next would not find the lab as it expects.
func (l *testLab) inTurn(steps []labStep, after func(*testLab)) bool {
	for _, step := range steps {
		if !l.t.Run(step.name, func(t *testing.T) {
			own := &testLab{t, l.ctx, l.dir}
			step.test(t, own)
			after(own)
		}) {
			return false
		}
	}
	return true
}

func TestHeavyTopologyChangesLive(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	shared := startLab(t, "--mons", "1", "--osds", "5")
	_, pool := shared.connect("p")
	data := shared.store(pool, "o", 128, 16<<10)
	original := shared.saved(shared.do("topology export"))
	shared.inTurn([]labStep{
		{"buckets and rules", testBucketsAndRules},
		{"export and apply", testExportAndApply},
		{"a preview is what happens", testPreviewIsWhatHappens},
		{"F17 typos", testTyposAreNeverCreated},
		{"F23 a rule that cannot be met", testUnplaceableChanges},
		{"F3 lopsided hosts", testLopsidedHosts},
	}, func(l *testLab) {
		l.do("pool set p rule replicated_rule")
		l.run("topology", "apply", original, "--force")
		data.check(l, pool)
	})
}

func testBucketsAndRules(t *testing.T, l *testLab) {
	for host, rack := range []string{"left", "left", "middle", "middle", "right"} {
		l.do("bucket add " + rack + " rack")
		l.do(fmt.Sprintf("bucket move host%d %s", host, rack))
	}
	l.do("rule create racks --across rack")
	l.do("pool set p rule racks")
	l.everyPG("p", "one OSD in each rack", func(osds []rados.OSDID) bool { return osds[0]/2 == 0 && osds[1]/2 == 1 && osds[2] == 4 })

	l.do("osd class ssd 0 middle")
	l.do("rule create fast --across host --class ssd")
	l.do("pool set p rule fast")
	l.everyPG("p", "the SSDs", func(osds []rados.OSDID) bool { return slices.Equal(osds, []rados.OSDID{0, 2, 3}) })
	l.rejects("rule rm fast", `pool "p" uses rule "fast"`)
	l.do("rule rm racks")
	l.do("osd weight 4 1G")
	l.do("bucket rename right annex")
	wantMatches(t, l.do("osd tree"), `\n  rack annex +1 GiB\n    host host4 +1 GiB\n      osd.4 +1 GiB +- +up\n`, `osd.2 +256 MiB +ssd`)
	wantMatches(t, l.do("osd df"), `osd.0 +ssd +up .* 32 +1[01]\n`, `osd.1 +- +up .* 0 +0\n`)
	wantMatches(t, l.do("rule ls"), `fast +default ssd: across host +p\n`)
	contains(t, l.do("rule show fast"), "step take default class ssd")

	l.do("bucket add second root")
	l.do("bucket link host4 second")
	wantMatches(t, l.do("osd tree"), `root second +1 GiB\n  host host4 `, `\n    host host4 `)
	l.do("bucket unlink host4 second")
	l.do("bucket rm second")

	l.rejects("bucket rm annex", `still holds "host4"`)
	l.do("bucket move host4 default")
	l.do("bucket rm annex")
	if tree := l.do("osd tree --json"); strings.Contains(tree, "annex") {
		t.Errorf("the tree is %s", tree)
	}
}

func testExportAndApply(t *testing.T, l *testLab) {
	stale := l.saved(l.do("topology export"))
	l.says("topology apply "+stale, "changes nothing")
	l.do("osd class hdd default")
	l.do("osd class ssd 3 4")
	l.rejects("topology apply "+stale, "has changed since")

	const hybrid = "rule hybrid {\n step take default class ssd\n step chooseleaf firstn 1 type host\n step emit\n" +
		" step take default class hdd\n step chooseleaf firstn -1 type host\n step emit\n}"
	text := l.do("topology export")
	l.rejects("topology apply "+l.saved(text+strings.Replace(hybrid, "default", "defalt", 1)), fmt.Sprintf("map.txt: line %d:", strings.Count(text, "\n")+2))
	l.rejects("topology apply ../../maps/homelab.txt", "which the cluster does not")
	l.rejects("topology apply "+l.saved(strings.Replace(text, "item osd.4", "# item osd.4", 1)), "puts osd.4 in no bucket")
	l.says("topology apply --dry-run "+l.saved(strings.Replace(text, "item osd.4 weight", "item osd.4 # weight", 1)), "osd.4 rises from 256 MiB to 1 TiB")
	l.feed(strings.NewReader("\ufeff"+strings.ReplaceAll(text+hybrid, "\n", "\r\n")), "topology", "apply", "-")
	l.do("pool set p rule hybrid")
	l.everyPG("p", "one SSD and two disks", func(osds []rados.OSDID) bool { return osds[1] < 3 && osds[2] >= 3 })
}

func testPreviewIsWhatHappens(t *testing.T, l *testLab) {
	client, pool := l.connect("p")
	bytesOf := map[rados.PGID]int64{}
	for name, err := range pool.List(l.ctx) {
		must(t, err)
		at, err := pool.Locate(name)
		must(t, err)
		bytesOf[at.PG] += 16 << 10
	}
	l.do("osd class ssd default")
	l.do("rule create fast --class ssd")
	l.do("pool set p rule fast")
	original := l.saved(l.do("topology export"))
	l.do("config set balancer off")
	before := l.members("p")
	for _, line := range []string{
		"osd weight 0 1G", "config set balancer on", "osd move 1 host2", "osd out 4", "osd in 4", "osd class hdd 3",
		"topology apply --force " + original,
	} {
		epoch := l.status().Epoch
		preview := decode[rados.Change](t, l.do(line+" --dry-run --json"))
		if !preview.DryRun || l.status().Epoch != epoch {
			t.Fatalf("the dry run of %q changed something", line)
		}
		l.do(line)
		after := l.members("p")
		var moved rados.Change
		held := map[rados.OSDID]int{}
		for i, osds := range after {
			copies := 0
			for _, id := range osds {
				if held[id]++; !slices.Contains(before[i], id) {
					copies++
				}
			}
			moved.PGs, moved.Copies = moved.PGs+min(copies, 1), moved.Copies+copies
			moved.Bytes += int64(copies) * bytesOf[clustermap.Of(client).Pools[0].PG(i)]
		}
		if preview.PGs != moved.PGs || preview.Copies != moved.Copies || preview.Bytes != moved.Bytes ||
			slices.ContainsFunc(preview.OSDs, func(o rados.OSDChange) bool { return o.PGsAfter != held[o.ID] }) {
			t.Fatalf("%q was to give %+v, and gave %+v with the PGs %v", line, preview, moved, held)
		}
		if moved.Copies == 0 {
			t.Errorf("%q moved nothing, and so tests nothing", line)
		}
		before = after
	}
	for _, line := range []string{"pool set p pgs 128", "pool set p size 4", "pool set p pgs 32", "pool set p size 3"} {
		preview := decode[rados.Change](t, l.do(line+" --dry-run --json"))
		l.do(line)
		held := map[rados.OSDID]int{}
		for _, id := range slices.Concat(l.members("p")...) {
			held[id]++
		}
		if slices.ContainsFunc(preview.OSDs, func(o rados.OSDChange) bool { return o.PGsAfter != held[o.ID] }) {
			t.Fatalf("%q was to give %+v, and gave the PGs %v", line, preview, held)
		}
	}
	contains(t, l.do("osd drain 2 --dry-run"), "would move", " -> 0 B", "nothing has changed")
}

// TestF17RecoveryLimitChangesLive has the scenario's other half.
func testTyposAreNeverCreated(t *testing.T, l *testLab) {
	l.do("bucket add rack1 rack")
	for line, nearest := range map[string]string{
		"bucket move host0 rakc1":              "rack1",
		"bucket add rack2 rack --in defalt":    "default",
		"bucket add rack2 rak":                 "rack",
		"rule create r --root defalt":          "default",
		"rule create r --across hots":          "host",
		"osd class nvem 0":                     "nvme",
		"osd drain hots1":                      "host1",
		"host maintenance enter hots1":         "host1",
		"pool create q --rule replicated_rlue": "replicated_rule",
	} {
		l.rejects(line, fmt.Sprintf("did you mean %q?", nearest))
	}
	settings := l.do("config ls")
	l.refuses(2, `did you mean "recovery_limit"?`, "config", "set", "recovery_limt", "1M")
	if now := l.do("config ls"); now != settings {
		t.Errorf("the settings are:\n%s", now)
	}
}

func testUnplaceableChanges(_ *testing.T, l *testLab) {
	l.do("osd class ssd 0 1 2")
	l.do("rule create fast --class ssd")
	l.do("pool set p rule fast")
	l.do("bucket add cold root")
	for _, line := range []string{
		"osd class hdd 0", "osd weight 1 0", "osd move 1 host2", "bucket move host2 cold", "osd out 0", "osd drain 0",
		"topology apply " + l.saved(strings.Replace(l.do("topology export"), "osd.1 class ssd", "osd.1", 1)),
	} {
		l.rejects(line, "needs 3 hosts")
		l.rejects(line+" --dry-run", "finds 2")
	}
	l.rejects("pool create q --rule fast --size 4", "needs 4 hosts")
	l.rejects("rule create rooms --across room", `needs buckets of type "room"`)
	l.do("osd class hdd 3")
	l.says("rule create slow --class hdd", "warning", "finds 1")
	l.rejects("pool set p rule slow", "finds 1")
}

// The hosts weigh 100:100:1, as in maps/lopsided.txt.
func testLopsidedHosts(_ *testing.T, l *testLab) {
	for _, line := range []string{
		"osd move 1 host0", "osd move 3 host2",
		"osd weight 0 50G", "osd weight 1 50G", "osd weight 2 50G", "osd weight 3 50G", "osd weight 4 1G",
	} {
		l.do(line)
	}
	l.everyPG("p", "three hosts", func(osds []rados.OSDID) bool { return osds[0]/2 == 0 && osds[1]/2 == 1 && osds[2] == 4 })
}

func TestF23NoMonitorAnswers(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--osds", "1", "--osd-size", "256M")
	l.run("lab", "stop", l.dir, "mon.0")
	for _, c := range []struct{ stopped, cause string }{{"mon.1", "quorum"}, {"mon.2", "connection refused"}} {
		l.run("lab", "stop", l.dir, c.stopped)
		var wait []func()
		for _, line := range []string{"osd tree", "osd drain 0", "bucket add r rack", "config set out_after 1m", "pool create q", "get p/o -"} {
			cmd := l.command(strings.Fields(line + " --timeout 3s")...)
			l.start(cmd)
			wait = append(wait, func() { l.exits(cmd, 1, c.cause) })
		}
		for _, w := range wait {
			w()
		}
	}
}
