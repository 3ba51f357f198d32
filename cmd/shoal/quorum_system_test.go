//go:build linux && system

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// loseMonitor destroys the host's monitor, and leaves its OSD running.
func (h *host) loseMonitor() {
	h.t.Helper()
	h.run("node", "stop", "mon")
	must(h.t, os.RemoveAll(h.path("/var/lib/shoal/mon")))
}

func TestSystemF7QuorumIsLost(t *testing.T) {
	t.Parallel()
	s, hosts := threeHosts(t)
	one, two, three := hosts[0], hosts[1], hosts[2]
	one.put("p/first")
	one.run("pool", "create", "coded", "--ec", "2+1", "--min-size", "2", "--pgs", "4")
	one.put("coded/first")
	one.run("s3", "key", "create", "saved")
	backup := one.run("mon", "backup", "-")
	one.run("s3", "key", "create", "newer")
	one.refuses("have a quorum", "mon", "recover", "--yes")

	// All of this is newer than the backup.
	one.run("pool", "create", "later", "--pgs", "4")
	one.run("key", "create", "app", "--pool", "later", "--out", "/etc/app.conf")
	one.run("key", "create", "thief", "--pool", "later", "--out", "/etc/thief.conf")
	one.run("key", "revoke", "thief")
	one.put("later/second")
	one.run("pool", "set", "later", "pgs", "8")
	one.run("pool", "create", "later-coded", "--ec", "2+1", "--min-size", "2", "--pgs", "4")
	one.put("later-coded/second")
	one.run("pool", "set", "coded", "pgs", "8")
	one.run("wait")
	objects := []string{"p/first", "later/second", "coded/first", "later-coded/second"}
	last := one.status()
	intact := func(on *host, object string) {
		t.Helper()
		on.run("wait")
		on.put(object)
		objects = append(objects, object)
		for _, object := range objects {
			on.verify(object)
		}
		now := on.status()
		if now.Health != rados.HealthOK || now.Epoch <= last.Epoch {
			t.Fatalf("after epoch %d: %+v", last.Epoch, now)
		}
		last = now
	}

	t.Log("one monitor is destroyed, and another's host is off")
	three.powerOff()
	one.put("later/without-three") // So its copies fall behind.
	one.put("coded/without-three")
	objects = append(objects, "later/without-three", "coded/without-three")
	two.loseMonitor()
	one.refuses("add --yes", "mon", "recover")
	contains(t, strings.Join(strings.Fields(one.run("mon", "recover", "--dry-run", "--json")), ""),
		`"dry_run":true`, `"removed_monitors":[0,1,2]`, `"silent_osds":[2]`, `"lost_osds":[]`)
	one.exits(0, "no answer from osd.2", nil, patiently([]string{"mon", "recover", "--yes"})...)

	t.Log("the old one returns")
	three.powerOn("10.7.0.3/24")
	_ = three.command("shoal", "node", "start").Run() // The monitor may be told at once.
	eventually(t, "the old monitor learns that it was removed", func() bool {
		_, err := os.Stat(three.path("/var/lib/shoal/mon/removed"))
		return err == nil
	})
	two.run("mon", "add")
	three.run("mon", "add")
	intact(three, "p/third")
	if list := one.run("mon", "ls"); len(last.Monitors) != 3 || strings.Contains(list, "mon.2 ") {
		t.Fatalf("the monitors are\n%s", list)
	}
	one.run("--conf", "/etc/app.conf", "stat", "later/second")
	contains(t, one.run("s3", "key", "ls"), "saved", "newer")

	t.Log("all three are destroyed, and a blank host takes over from the old backup")
	for _, h := range hosts {
		h.loseMonitor()
	}
	two.run("node", "stop") // Its OSD has only what it stored to go by.
	two.run("node", "start")
	one.refuses("--from", "mon", "recover", "--yes")
	four := s.host("node4", "10.7.0.4/24")
	four.write("/etc/backup", backup[:len(backup)-1])
	four.refuses("cut short", "mon", "recover", "--from", "/etc/backup", "--yes")
	four.write("/etc/backup", backup)
	four.exits(0, "S3 keys come from the backup", nil, patiently([]string{"mon", "recover", "--from", "/etc/backup", "--yes"})...)
	intact(four, "later/fourth")
	if keys := four.run("s3", "key", "ls"); !strings.Contains(keys, "saved") || strings.Contains(keys, "newer") {
		t.Errorf("the S3 keys are\n%s", keys)
	}
	eventually(t, "the first host's client file follows", func() bool {
		text, _ := os.ReadFile(one.path("/etc/shoal/shoal.conf"))
		return strings.Contains(string(text), "10.7.0.4")
	})
	one.run("mon", "add")
	one.run("--conf", "/etc/app.conf", "stat", "later/fourth")
	one.refuses("revoked", "--conf", "/etc/thief.conf", "stat", "later/fourth")
	intact(one, "p/fifth")
	one.put("coded/sixth")
	one.verify("coded/sixth")
	for _, pool := range []string{"later", "coded", "later-coded"} {
		one.run("scrub", pool)
	}
}

// Peering has stopped half-way in such a pool, so its copies do not agree on the ballot.
func TestSystemAnInactiveCodedPoolOutlastsARescue(t *testing.T) {
	t.Parallel()
	_, hosts := threeHosts(t)
	one := hosts[0]
	one.run("pool", "create", "coded", "--ec", "2+1", "--pgs", "4")
	one.run("wait")
	objects := []string{"coded/a", "coded/b", "coded/c", "coded/d"}
	for _, object := range objects {
		one.put(object)
	}
	hosts[2].powerOff()
	eventually(t, "osd.2 is down", func() bool { return !one.status().OSDs[2].Up })
	one.put("p/without-three")
	hosts[1].loseMonitor()
	one.run("mon", "recover", "--lost", "2", "--yes")
	one.run("pool", "set", "coded", "min_size", "2")
	for _, object := range objects {
		one.verify(object)
	}
}

// As when the command is typed into a terminal that goes to every host.
func TestSystemOfRecoveriesAtOnceOneGoesThrough(t *testing.T) {
	t.Parallel()
	_, hosts := threeHosts(t)
	hosts[0].put("p/before")
	backup := hosts[0].run("mon", "backup", "-")
	for _, h := range hosts {
		h.loseMonitor()
		h.write("/etc/backup", backup)
	}
	var recoveries sync.WaitGroup
	said := make([][]byte, len(hosts))
	for i, h := range hosts {
		recoveries.Go(func() {
			said[i], _ = h.command(patiently([]string{"mon", "recover", "--from", "/etc/backup", "--yes"})...).CombinedOutput()
		})
	}
	recoveries.Wait()
	var started []*host
	for _, h := range hosts {
		if _, err := os.Stat(h.path("/var/lib/shoal/mon")); err == nil {
			started = append(started, h)
		}
	}
	if len(started) != 1 {
		t.Fatalf("%d hosts have a monitor, after\n%s", len(started), said)
	}
	started[0].run("wait")
	started[0].put("p/after")
	started[0].verify("p/before")
}

func TestSystemABackupFromBeforeThePoolsLosesNone(t *testing.T) {
	t.Parallel()
	h := newSite(t).host("node1", "10.7.0.1/24")
	h.addDisk("/dev/vdb")
	h.addDisk("/dev/vdc")
	h.run("cluster", "init")
	h.run("mon", "backup", "/etc/backup")
	h.run("osd", "add", "/dev/vdb", "/dev/vdc")
	h.run("node", "stop", "osd.0") // So it never hears of the pool.
	h.run("osd", "out", "0")
	h.run("pool", "create", "p", "--size", "1", "--pgs", "4")
	h.put("p/x")
	h.loseMonitor()
	h.run("node", "stop")

	rescue := []string{"mon", "recover", "--from", "/etc/backup", "--yes"}
	h.refuses("no OSD answers", rescue...)
	h.run("node", "start", "osd.0")
	h.refuses("no answer from osd.1, which may know of pools", rescue...)
	h.run("node", "start", "osd.1")
	h.run(rescue...)
	h.verify("p/x")
}

// The steps from the backup on are those of docs/operations.md.
func TestSystemALoneMonitorGoesBackInTime(t *testing.T) {
	t.Parallel()
	h := newLoopHost(t, "only")
	h.run(h.setUp("cluster", "init")...)
	h.run(h.local("osd", "add", filepath.Join(h.dir, "disk"), "--size", "256M")...)
	store, old, backup := filepath.Join(h.dir, "mon", "store"), t.TempDir(), filepath.Join(t.TempDir(), "backup")
	h.run(h.local("node", "stop")...)
	must(t, os.CopyFS(old, os.DirFS(store)))
	h.run(h.local("node", "start")...)
	h.run("pool", "create", "later", "--size", "1", "--pgs", "4")
	h.feed(stream("x", 1<<20), "put", "later/x", "-")
	last := h.status().Epoch
	h.run(h.local("node", "stop")...)
	must(t, os.RemoveAll(store))
	must(t, os.CopyFS(store, os.DirFS(old)))

	h.run(h.local("node", "start", "mon")...)
	for n := 1; h.status().Epoch <= last; n++ { // So that the epoch gives nothing away.
		h.run("config", "set", "out_after", fmt.Sprint(n, "h"))
	}
	h.run(h.local("node", "start")...)
	eventually(t, "the OSD refuses the monitor", func() bool {
		log, _ := os.ReadFile(filepath.Join(h.dir, "log", "osd.0.log"))
		return strings.Contains(string(log), "they have lost changes")
	})

	h.run("mon", "backup", backup)
	h.run(h.local("node", "stop", "mon")...)
	must(t, os.Rename(filepath.Join(h.dir, "mon"), filepath.Join(h.dir, "mon.damaged")))
	h.run(h.local("mon", "recover", "--from", backup, "--yes")...)
	h.run("wait")
	h.verify("later/x", "x", 1<<20)
}
