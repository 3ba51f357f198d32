//go:build linux

package main

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// destroy kills OSDs at one moment, so that no PG gets to peer in between.
func (l *testLab) destroy(daemons ...string) {
	l.t.Helper()
	l.signal(syscall.SIGSTOP, daemons...)
	l.signal(syscall.SIGKILL, daemons...)
	l.awaitStatus("the OSDs to be marked down", func(s *rados.Status) bool {
		return len(slices.DeleteFunc(slices.Clone(s.OSDs), func(o rados.OSDStatus) bool { return o.Up })) == len(daemons)
	})
}

func TestLosingOneOfThreeCopiesLosesNothing(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1", "--osds", "4")
	_, pool := l.connect("p")
	data := l.store(pool, "o", 100, 8<<10)
	l.destroy("osd.1")

	contains(t, l.run("osd", "lost", "1", "--dry-run"), "loses no data")
	l.fails("add --yes", "osd", "lost", "1")
	ask := func(answer string, status int) {
		t.Helper()
		lost := l.command("osd", "lost", "1")
		term := l.onTerminal(lost)
		term.await("[y/N]")
		contains(t, term.shown(), "loses no data")
		term.press(answer)
		l.exits(lost, status, "")
		if in := l.status().OSDs[1].In; in != (status != 0) {
			t.Fatalf("after the answer %q, that osd.1 is in is %v", answer, in)
		}
	}
	ask("\n", 1)
	ask("y\n", 0)
	l.run("wait")
	data.check(l, pool)
	if got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json")); got.Objects != 100 || got.Repaired != 0 {
		t.Errorf("the scrub gave %+v", got)
	}
}

func TestLosingTheOnlyCopy(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.run("pool", "create", "single", "--size", "1")
	l.run("wait")
	_, safe := l.connect("p")
	_, single := l.connect("single")
	kept, risked := l.store(safe, "o", 50, 5000), l.store(single, "o", 90, 5000)
	var doomed []string
	for _, name := range risked.names {
		if at, err := single.Locate(name); err == nil && at.Primary == 1 {
			doomed = append(doomed, name)
		}
	}
	l.run("scrub", "single") // The monitors now have the counts.
	l.destroy("osd.1")
	l.awaitCheck(checkPGDown, true)

	contains(t, l.run("osd", "lost", "1", "--dry-run"), "can lose data", "every object is lost", "pool single: 2.")
	var counted int64
	for _, pg := range decode[rados.Loss](t, l.run("osd", "lost", "1", "--yes", "--json")).Objects {
		counted += pg.Objects
	}
	if counted == 0 || counted != int64(len(doomed)) {
		t.Errorf("%d objects were said to be lost, and %d are", counted, len(doomed))
	}
	check := func() {
		t.Helper()
		kept.check(l, safe)
		for _, name := range risked.names {
			if err := l.holds(single, name, risked.size); !slices.Contains(doomed, name) {
				must(t, err)
			} else if !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("%s was lost, and reading it gives %v", name, err)
			}
		}
	}
	check()
	later := l.store(single, "later", 90, 100)

	// What was given up stays gone, even if the disk turns up again.
	l.run("lab", "start", l.dir, "osd.1")
	l.run("osd", "in", "1")
	l.run("wait")
	check()
	later.check(l, single)
}

func TestLosingAWriteQuorum(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	_, pool := l.connect("p")
	data := l.store(pool, "o", 100, 5000)
	l.run("scrub", "p") // So the survivor happens to have everything, which nobody can know.
	l.destroy("osd.1", "osd.2")
	l.awaitCheck(checkPGDown, true)
	wantMatches(t, l.run("pg", "query", "1.0"), `state +down`, `waiting for +(osd.1 \(down\), osd.2|osd.2 \(down\), osd.1) \(down\)\n`)
	if health := l.status().Health; health != rados.HealthError {
		t.Errorf("the health is %s", health)
	}

	// Whatever the first had, the second or the survivor has too. So it all depends on the second.
	if loss := decode[rados.Loss](t, l.run("osd", "lost", "1", "--yes", "--json")); len(loss.Unsure) != 32 || len(loss.Safe)+len(loss.Writes)+len(loss.Objects) != 0 {
		t.Errorf("the first loss is %+v", loss)
	}
	contains(t, l.run("osd", "lost", "2", "--dry-run"), "can lose data", "In 32 PGs the latest acknowledged writes may be lost", "and 24 more")
	l.run("osd", "lost", "2", "--yes")
	l.run("lab", "add", l.dir)
	l.run("lab", "add", l.dir)
	l.run("wait")
	data.check(l, pool)
	l.store(pool, "later", 50, 100).check(l, pool)
	l.run("scrub", "p")
}

// Either way the survivor is known to have every write, so nothing has to be given up.
func TestOneCopyIsEnough(t *testing.T) {
	variation(t)
	for ack, lose := range map[string]func(*testLab){
		"all": func(l *testLab) { l.destroy("osd.1", "osd.2") },
		"quorum": func(l *testLab) {
			l.destroy("osd.1")
			eventually(l.t, "the records to shrink", func() bool {
				return !slices.ContainsFunc(l.pgs("q"), func(pg rados.PGStatus) bool { return len(pg.OSDs) != 2 })
			})
			l.signal(syscall.SIGKILL, "osd.2")
		},
	} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			l.run("lab", "up", l.dir, "--mons", "1", "--osd-size", "256M")
			l.run("pool", "create", "q", "--ack", ack)
			l.run("wait")
			_, pool := l.connect("q")
			data := l.store(pool, "o", 100, 5000)
			lose(l)
			l.awaitCheck(checkPGDown, true)
			l.fails("no progress", "get", "q/o0", "-", "--timeout", "2s")
			l.fails("shoal osd replace", "osd", "out", "1")
			l.run("lab", "add", l.dir)
			l.run("osd", "out", "1")
			data.check(l, pool)
			l.run("lab", "add", l.dir, "--replace", "2")
			l.run("wait")
		})
	}
}
