//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// addOSDOfSize adds an OSD to a lab whose others have 256 MiB.
func (l *testLab) addOSDOfSize(size string) {
	l.t.Helper()
	path := filepath.Join(l.dir, "lab.conf")
	edit := func(from, to string) {
		settings, err := os.ReadFile(path)
		must(l.t, err)
		must(l.t, os.WriteFile(path, bytes.Replace(settings, []byte(from), []byte(to), 1), 0o600))
	}
	edit("256MiB", size)
	l.run("lab", "add", l.dir)
	edit(size, "256MiB")
}

// evenness compares each OSD with its share by size. It returns the highest ratio
// of bytes on disk, and the greatest difference in primaries.
func (l *testLab) evenness() (fullest, primariesOff float64) {
	l.t.Helper()
	osds := decode[[]rados.OSDUsage](l.t, l.run("osd", "df", "--json"))
	var size, used, primaries float64
	for _, o := range osds {
		size, used, primaries = size+float64(o.Size), used+float64(o.Used), primaries+float64(o.Primaries)
	}
	for _, o := range osds {
		share := float64(o.Size) / size
		fullest = max(fullest, float64(o.Used)/(used*share))
		primariesOff = max(primariesOff, math.Abs(float64(o.Primaries)-primaries*share))
	}
	return fullest, primariesOff
}

func TestHeavyF4BalancerEvensBytesAndPrimariesAndKeepsTheRule(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := newLab(t)
	l.run("lab", "up", l.dir, "--mons", "1", "--osds", "4", "--osd-size", "256M")
	l.addOSDOfSize("384MiB")
	l.addOSDOfSize("512MiB")
	l.run("config", "set", "slow_ping", "never")
	l.run("config", "set", "balancer", "off")
	const racks = 3
	rack := func(id rados.OSDID) string { return fmt.Sprint("rack", int(id)%racks) }
	for _, osd := range l.status().OSDs {
		if osd.ID < racks {
			l.run("bucket", "add", rack(osd.ID), "rack")
		}
		l.run("bucket", "move", fmt.Sprint("host", int(osd.ID)), rack(osd.ID))
	}
	l.run("rule", "create", "racks", "--across", "rack")

	client, err := librados.Connect(l.ctx, l.conf())
	must(t, err)
	defer client.Close()
	pools, data := make([]*librados.Pool, 20), make([]dataset, 20)
	for i := range pools {
		pgs := 4 << (i % 3)
		pools[i], err = client.CreatePool(l.ctx, fmt.Sprint("p", i), librados.PoolSize(2), librados.PoolPGs(pgs), librados.PoolRule("racks"))
		must(t, err)
		data[i] = l.store(pools[i], "o", 16*pgs, (5+i*i%13)*4<<10)
	}
	l.run("wait")
	const nearMean, fewPrimaries = 1.08, 2
	fullest, off := l.evenness()
	t.Logf("unbalanced, the fullest OSD has %.3f of its share, and one is %.1f primaries off", fullest, off)
	if fullest <= nearMean || off <= fewPrimaries {
		t.Fatal("that leaves the balancer nothing to show")
	}

	l.run("config", "set", "balancer", "on")
	l.run("wait")
	fullest, off = l.evenness()
	t.Logf("balanced, the fullest OSD has %.3f of its share, and one is %.1f primaries off", fullest, off)
	if fullest > nearMean || off > fewPrimaries {
		t.Errorf("want at most %v and %v:\n%s", nearMean, fewPrimaries, l.run("osd", "df"))
	}
	for i, pool := range pools {
		for _, pg := range l.pgs(pool.Name()) {
			if len(pg.OSDs) != 2 || rack(pg.OSDs[0]) == rack(pg.OSDs[1]) || !slices.Contains(pg.OSDs, pg.Primary) {
				t.Errorf("PG %s is on %v and led by %v, and should be in two racks", pg.ID, pg.OSDs, pg.Primary)
			}
		}
		data[i].check(l, pool)
	}
}
