//go:build system && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
)

// Writes to a frozen file system hang in the kernel, while the process runs on.
func TestSystemStuckDisk(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	run := func(args ...string) {
		t.Helper()
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v: %s", args, err, out)
		}
	}
	image, mount := filepath.Join(t.TempDir(), "image"), t.TempDir()
	run("truncate", "-s", "400M", image)
	run("mkfs.ext4", "-q", image)
	run("mount", "-o", "loop", image, mount)
	t.Cleanup(func() { run("umount", mount) })

	l := startLab(t, "--mons", "1")
	l.run("lab", "stop", l.dir, "osd.1")
	block, moved := filepath.Join(l.dir, "osd.1", "block"), filepath.Join(mount, "block")
	run("mv", block, moved)
	must(t, os.Symlink(moved, block))
	l.run("lab", "up", l.dir)
	l.run("wait")
	client, pool := l.connect("p")
	w := startWriters(l.ctx, pool, "stuck")
	w.advance(t, 100)

	run("fsfreeze", "--freeze", mount)
	thaw := sync.OnceFunc(func() { run("fsfreeze", "--unfreeze", mount) })
	defer thaw()
	m := awaitOSD(t, client, 1, "the stuck OSD is down", func(o *clustermap.OSD) bool { return !o.Up })
	if reason := m.OSD(1).Reason; !strings.Contains(reason, "its disk is stuck") {
		t.Errorf("it is down because %q", reason)
	}
	w.advance(t, 500)

	thaw()
	awaitOSD(t, client, 1, "the thawed OSD is up", func(o *clustermap.OSD) bool { return o.Up })
	must(t, w.stop())
	must(t, client.WaitSettled(l.ctx))
	must(t, w.check(l.ctx, pool))
	l.run("scrub", "p")
}
