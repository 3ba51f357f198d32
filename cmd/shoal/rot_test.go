//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	blockSize = 4096
	rotSize   = 64 * blockSize // Of an object that is made to rot.
)

// spoil flips a bit where a file first holds each mark, which must not span a
// multiple of 1 MiB.
func spoil(t *testing.T, path string, marks ...[]byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer f.Close()
	chunk := make([]byte, 1<<20)
	for off := int64(0); len(marks) > 0; off += int64(len(chunk)) {
		if _, err := io.ReadFull(f, chunk); err != nil {
			t.Fatalf("%d of the marks are not in %s: %v", len(marks), path, err)
		}
		marks = slices.DeleteFunc(marks, func(mark []byte) bool {
			i := bytes.Index(chunk, mark)
			if i >= 0 {
				_, err := f.WriteAt([]byte{mark[0] ^ 1}, off+int64(i))
				must(t, err)
			}
			return i >= 0
		})
	}
	must(t, f.Sync())
}

// rot says which blocks of an object go bad on each copy, the primary's first.
type rot map[string][3][]int

// apply stores the objects, and damages them while the lab is down, so that no
// cache holds what was written.
func (r rot) apply(l *testLab) {
	t := l.t
	t.Helper()
	_, pool := l.connect("p")
	marks := make(map[rados.OSDID][][]byte)
	for name, copies := range r {
		data := content(name, rotSize)
		must(t, pool.Put(l.ctx, name, data))
		at, err := pool.Locate(name)
		must(t, err)
		order := append([]rados.OSDID{at.Primary}, slices.DeleteFunc(slices.Clone(at.OSDs), func(id rados.OSDID) bool { return id == at.Primary })...)
		for i, blocks := range copies {
			for _, b := range blocks {
				marks[order[i]] = append(marks[order[i]], data[b*blockSize:][:32])
			}
		}
	}
	// A write returns once two copies have it. A scrub waits for the third.
	l.run("scrub", "p")
	l.spoilAll(marks)
}

// spoilAll spoils each OSD's marks while the lab is down.
func (l *testLab) spoilAll(marks map[rados.OSDID][][]byte) {
	t := l.t
	t.Helper()
	l.run("lab", "down", l.dir)
	for id, list := range marks {
		dir := filepath.Join(l.dir, fmt.Sprint("osd.", id))
		l.run("osd", "fsck", dir)
		spoil(t, filepath.Join(dir, "block"), list...)
		l.failing("shoal scrub", "osd", "fsck", dir)
	}
	l.run("lab", "up", l.dir)
	l.run("wait")
}

// fsckAll takes the lab down, and wants every OSD to be sound.
func (l *testLab) fsckAll(daemons ...string) {
	l.t.Helper()
	l.run("lab", "down", l.dir)
	for _, d := range daemons {
		l.run("osd", "fsck", filepath.Join(l.dir, d))
	}
}

func repairable() rot {
	return rot{
		"primary":    {{5}},
		"two alike":  {{0, 17}, {0, 17}},
		"everywhere": {{1, 2}, {2, 30}, {1, 63}},
	}
}

func TestReadsRepairRot(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	objects := repairable()
	objects.apply(l)
	for name := range objects {
		l.verify("p/"+name, name, rotSize)
	}
	l.fsckAll(osds...)
}

func TestScrubRepairsRot(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	objects := repairable()
	objects["unread copies"] = [3][]int{nil, {9}, {9}}
	objects["sound"] = [3][]int{}
	objects.apply(l)
	for _, repaired := range []int64{4, 0} {
		got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json"))
		if got.Objects != 5 || got.Bytes != 5*rotSize || got.Repaired != repaired || got.Damaged != 0 {
			t.Fatalf("the scrub gave %+v, and should have repaired %d of 5 objects", got, repaired)
		}
	}
	l.fsckAll(osds...)
	l.run("lab", "up", l.dir)
	for name := range objects {
		l.verify("p/"+name, name, rotSize)
	}
}

func TestRotOnAllCopiesNamesTheRange(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	const name, span = "gone", "bytes 28672 to 32767"
	rot{name: {{3, 7}, {7}, {7, 40}}}.apply(l)
	_, pool := l.connect("p")
	want := content(name, rotSize)

	if _, err := pool.Get(l.ctx, name); !errors.Is(err, librados.ErrCorrupt) || !strings.Contains(err.Error(), span) {
		t.Fatalf("the read gave %v, which should name %s", err, span)
	}
	l.fails(span, "get", "p/"+name, "-")
	for _, r := range [][2]int{{0, 7 * blockSize}, {8 * blockSize, rotSize}} {
		got := make([]byte, r[1]-r[0])
		if _, err := pool.ReadAt(l.ctx, name, got, int64(r[0])); err != nil || !bytes.Equal(got, want[r[0]:r[1]]) {
			t.Fatalf("bytes %d, beside the damage, came back wrong: %v", r, err)
		}
	}
	l.awaitCheck(checkDamaged, true)

	out := l.failing("beyond repair", "scrub", "p")
	if !strings.Contains(out, name) || !strings.Contains(out, span) {
		t.Errorf("the scrub does not name %s of %s:\n%s", span, name, out)
	}
	if got := decode[rados.ScrubReport](t, l.failing("beyond repair", "scrub", "p", "--json")); got.Damaged != 1 {
		t.Errorf("the scrub gave %+v", got)
	}
	if s := l.status(); s.Health != rados.HealthError {
		t.Errorf("the health is %s", s.Health)
	}

	// Writing the lost block again is all that it takes.
	must(t, pool.WriteAt(l.ctx, name, want[7*blockSize:8*blockSize], 7*blockSize))
	l.run("scrub", "p")
	l.awaitCheck(checkDamaged, false)
	l.verify("p/"+name, name, rotSize)
	l.fsckAll(osds...)
}

// spoilManifest stops an OSD, and leaves it an index that cannot be opened.
func (l *testLab) spoilManifest(osd string) {
	l.t.Helper()
	l.run("lab", "stop", l.dir, osd)
	manifests, err := filepath.Glob(filepath.Join(l.dir, osd, "index", "MANIFEST-*"))
	must(l.t, err)
	for _, path := range manifests {
		must(l.t, os.WriteFile(path, content("noise", 2000), 0o600))
	}
}

func TestDamagedOSDKeepsAnOnlyCopyUntilItIsGivenUp(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.run("pool", "create", "single", "--size", "1")
	l.run("wait")
	_, pool := l.connect("p")
	data := l.store(pool, "o", 50, 5000)
	l.spoilManifest("osd.1")
	l.run("lab", "down", l.dir)

	for _, args := range [][]string{{"lab", "up", l.dir}, {"lab", "start", l.dir, "osd.1"}} {
		cmd := l.command(args...)
		l.start(cmd)
		l.exits(cmd, 0, "the store of osd.1 is damaged")
	}
	l.awaitCheck(checkOSDDamaged, true)
	contains(t, l.run("status"), "only copy", "shoal osd lost 1")
	data.check(l, pool)
	l.fails("no progress for 2s", "scrub", "single", "--timeout", "2s")

	pid := l.pid("osd.1")
	l.run("osd", "lost", "1", "--yes")
	l.awaitStatus("osd.1 to be rebuilt", func(s *rados.Status) bool { return s.OSDs[1].Up })
	l.run("osd", "in", "1")
	l.run("lab", "up", l.dir) // It has to know the address that the OSD has now.
	l.run("wait")
	if l.pid("osd.1") != pid {
		t.Error("osd.1 had to be started again")
	}
	data.check(l, pool)
}

func TestDamagedOSDIsRebuilt(t *testing.T) {
	for name, damage := range map[string]func(*testLab, *librados.Pool){
		"index": func(l *testLab, _ *librados.Pool) {
			l.run("lab", "stop", l.dir, "osd.1")
			tables, err := filepath.Glob(filepath.Join(l.dir, "osd.1", "index", "*.sst"))
			if err != nil || len(tables) == 0 {
				l.t.Fatalf("the index has no tables: %v", err)
			}
			for _, path := range tables {
				table, err := os.ReadFile(path)
				must(l.t, err)
				for i := 0; i < len(table)/2; i += 512 {
					table[i] ^= 1
				}
				must(l.t, os.WriteFile(path, table, 0o600))
			}
		},
		"manifest": func(l *testLab, _ *librados.Pool) { l.spoilManifest("osd.1") },
		"journal": func(l *testLab, _ *librados.Pool) {
			// A tiny object is in the journal itself. The writes after it vouch for its
			// group, so that the damage cannot pass for a torn tail.
			l.run("pool", "create", "all", "--ack", "all", "--pgs", "1")
			l.run("wait")
			_, all := l.connect("all")
			var marks [][]byte
			for i := range 20 {
				marks = append(marks, content(fmt.Sprint("mark", i), 32))
				must(l.t, all.Put(l.ctx, fmt.Sprint(i), marks[i]))
			}
			l.signal(syscall.SIGKILL, "osd.1")
			l.run("lab", "stop", l.dir, "osd.1")
			spoil(l.t, filepath.Join(l.dir, "osd.1", "block"), marks[:15]...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startLab(t, "--mons", "1")
			_, pool := l.connect("p")
			data := l.store(pool, "o", 200, 32<<10)
			l.run("scrub", "p")
			damage(l, pool)
			l.failing("empties its whole store", "osd", "fsck", filepath.Join(l.dir, "osd.1"))

			l.run("lab", "start", l.dir, "osd.1")
			data.check(l, pool)
			l.run("wait")
			l.run("scrub", "p") // It finds what neither the start nor the reads have touched.
			l.awaitStatus("osd.1 to be filled again", func(s *rados.Status) bool { return s.OSDs[1].Recovered >= data.bytes() })
			l.run("wait")
			if got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json")); got.Objects != 200 || got.Repaired != 0 {
				t.Errorf("after the rebuild, a scrub gave %+v", got)
			}

			// It counts again: with another OSD away, nothing is served without it.
			l.run("lab", "stop", l.dir, "osd.0")
			data.check(l, pool)
			l.store(pool, "later", 50, 100).check(l, pool)
			l.fsckAll(osds...)
		})
	}
}
