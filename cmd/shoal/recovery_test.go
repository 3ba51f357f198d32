//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

func TestOutInAndAddMoveDataAndFreeSpace(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1", "--osds", "4")
	_, pool := l.connect("p")
	empty := l.status().OSDs[0].Used
	data := l.store(pool, "o", 256, 64<<10)

	// settled wants each OSD to use exactly the space of the objects placed on it.
	settled := func() map[rados.OSDID]int64 {
		t.Helper()
		l.run("wait")
		members := make(map[string][]rados.OSDID)
		for _, pg := range l.pgs("p") {
			if members[pg.ID] = pg.OSDs; len(pg.OSDs) != 3 || pg.State != rados.PGClean {
				t.Fatalf("after wait, there is %+v", pg)
			}
		}
		held := make(map[rados.OSDID]int64)
		for _, name := range data.names {
			at, err := pool.Locate(name)
			must(t, err)
			for _, id := range members[at.PG.String()] {
				held[id] += int64(data.size)
			}
		}
		l.awaitStatus(fmt.Sprintf("the OSDs to use %v", held), func(s *rados.Status) bool {
			return !slices.ContainsFunc(s.OSDs, func(o rados.OSDStatus) bool { return o.Used != empty+held[o.ID] })
		})
		data.check(l, pool)
		return held
	}
	before := settled()

	// Writes go on during the move, in a pool whose removal leaves the sums exact.
	l.run("pool", "create", "side")
	_, side := l.connect("side")
	w := startWriters(l.ctx, side, "w")
	w.advance(t, 100)
	l.run("osd", "out", "osd.1")
	w.advance(t, 100)
	must(t, w.stop())
	l.run("wait")
	must(t, w.check(l.ctx, side))
	l.run("pool", "rm", "side", "--yes")
	if held := settled(); held[1] != 0 || before[1] == 0 {
		t.Fatalf("osd.1 had %d bytes, and has %d now that it is out", before[1], held[1])
	}
	l.run("osd", "in", "1")
	if held := settled(); held[1] != before[1] {
		t.Fatalf("osd.1 had %d bytes, and has %d now that it is back", before[1], held[1])
	}

	l.run("lab", "add", l.dir)
	held := settled()
	if held[4] == 0 {
		t.Fatal("the new OSD got nothing")
	}
	for id, had := range before {
		if held[id] > had {
			t.Errorf("osd.%d went from %d to %d bytes, though only osd.4 should gain", id, had, held[id])
		}
	}
	if got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json")); got.Bytes != data.bytes() || got.Repaired != 0 {
		t.Errorf("the scrub gave %+v", got)
	}
	l.fsckAll("osd.0", "osd.1", "osd.2", "osd.3", "osd.4")
}

func TestDownOSDIsMarkedOutAndReplaced(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1", "--osds", "4")
	_, pool := l.connect("p")
	data := l.store(pool, "o", 100, 8<<10)
	l.run("config", "set", "out_after", "1s")
	l.run("lab", "stop", l.dir, "osd.3")
	l.awaitStatus("osd.3 to be marked out", func(s *rados.Status) bool { return !s.OSDs[3].In })
	l.run("wait")
	l.run("config", "set", "out_after", "10m")
	// Every PG has three copies again, so one more can go.
	l.run("lab", "stop", l.dir, "osd.0")
	data.check(l, pool)
}

func TestCatchingUpMovesLittleMoreThanWasMissed(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	_, pool := l.connect("p")
	const objects, size, writes = 8, 4 << 20, 1000
	data := l.store(pool, "o", objects, size)
	l.run("scrub", "p") // The third copies are complete too.

	l.run("lab", "stop", l.dir, "osd.2")
	var blocks []string
	place := make(map[string]int)
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(objects * size / blockSize)[:writes] {
		blocks = append(blocks, fmt.Sprint("block", n))
		place[blocks[len(blocks)-1]] = n
	}
	must(t, inParallel(blocks, func(block string) error {
		n := place[block]
		return pool.WriteAt(l.ctx, data.names[n%objects], content(block, blockSize), int64(n/objects*blockSize))
	}))
	l.run("lab", "start", l.dir, "osd.2")
	l.run("wait")

	// It leads some PGs, so the scrub also waits for a report that it makes after catching up.
	if got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json")); got.Objects != objects || got.Repaired != 0 {
		t.Errorf("the scrub gave %+v", got)
	}
	moved := l.status().OSDs[2].Recovered
	t.Logf("%d bytes were missed, and %d moved", writes*blockSize, moved)
	if moved < writes*blockSize || moved >= 3*writes*blockSize {
		t.Error("want at least the bytes that were missed, and under three times as many")
	}
}

func TestF17RecoveryLimitChangesLive(t *testing.T) {
	variation(t)
	t.Parallel()
	l := startLab(t, "--mons", "1")
	_, pool := l.connect("p")
	l.run("lab", "stop", l.dir, "osd.2")
	data := l.store(pool, "o", 1024, 16<<10)

	// At this rate the recovery would outlast the test many times over.
	l.run("config", "set", "recovery_limit", "16k")
	l.run("lab", "start", l.dir, "osd.2")
	s := l.awaitStatus("the recovery to show", func(s *rados.Status) bool {
		return s.Recovery != nil && s.Recovery.Rate > 0 && s.Recovery.SecondsLeft > 0 && s.OSDs[2].Recovered > 0
	})
	if s.Settled || s.Recovery.ObjectsLeft == 0 || s.OSDs[2].Recovered > data.bytes()/2 {
		t.Fatalf("under the limit, osd.2 has taken %d of %d bytes: %+v", s.OSDs[2].Recovered, data.bytes(), s.Recovery)
	}
	first := *s.Recovery
	if first.PGs == 0 || first.ObjectsLeft > int64(len(data.names)) || first.Fraction < 0 || first.Fraction > 0.5 {
		t.Fatalf("near its start, the recovery of %d objects is %+v", len(data.names), first)
	}
	contains(t, l.run("status"), "\nrecovery  ", "% done", "B/s")
	pgs := l.pgs("p")
	i := slices.IndexFunc(pgs, func(pg rados.PGStatus) bool { return slices.Contains(pg.Learners, 2) && pg.ObjectsLeft > 8 })
	if i < 0 {
		t.Fatalf("no PG has osd.2 as a learner: %+v", pgs)
	}
	contains(t, l.run("pg", "query", pgs[i].ID), "recovering", "learners", "osd.2, with about")
	data.check(l, pool)

	// The figures must come to agree with the data and with each other, at whatever speed the machine allows.
	const limit = 256 << 10
	l.run("config", "set", "recovery_limit", fmt.Sprint(limit))
	near := func(got, want float64) bool { return want/2 <= got && got <= want*2 }
	l.awaitStatus("the share done, the rate and the time left to be true", func(s *rados.Status) bool {
		r, taken := s.Recovery, float64(s.OSDs[2].Recovered)
		if r == nil {
			t.Fatal("the recovery ended before its figures were true")
		}
		left := float64(data.bytes()) - taken
		return r.Fraction > first.Fraction && r.ObjectsLeft < first.ObjectsLeft && r.Rate > 4*16<<10 && r.Rate < 2*limit &&
			near(r.Fraction, taken/float64(data.bytes())) &&
			near(float64(r.ObjectsLeft), left/float64(data.size)) &&
			near(float64(r.SecondsLeft), left/float64(r.Rate))
	})
	contains(t, l.run("status"), " objects left in ", " to go")

	l.run("config", "set", "recovery_limit", "1G")
	l.run("wait")
	l.awaitStatus("osd.2 to have taken it all", func(s *rados.Status) bool { return s.OSDs[2].Recovered >= data.bytes() })
	if text := l.run("status"); strings.Contains(text, "\nrecovery") {
		t.Errorf("the recovery is over, and the status is:\n%s", text)
	}
}

func TestScrubShowsProgressAndRunsOnSchedule(t *testing.T) {
	t.Parallel()
	l := startLab(t, "--mons", "1")
	_, pool := l.connect("p")
	l.store(pool, "o", 256, 64<<10)

	l.run("config", "set", "scrub_limit", "16k")
	scrub := l.command("scrub", "p")
	term := l.onTerminal(scrub)
	term.await("/ 32 PGs")
	l.run("config", "set", "scrub_limit", "1G")
	l.exits(scrub, 0, "")
	term.await("verified 256 objects, 16 MiB; 0 repaired, 0 beyond repair")

	asked := l.pgs("p")[0].LastScrub.Round
	l.run("config", "set", "scrub_interval", "1s")
	eventually(t, "a scrub that nobody asked for", func() bool { return l.pgs("p")[0].LastScrub.Round > asked })
}
