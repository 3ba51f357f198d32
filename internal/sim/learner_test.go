package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// These scripts rely on the stage's Verify, which compares the copies byte by byte.

func (s *stage) putMany(data string) {
	s.t.Helper()
	for i := range 12 {
		s.do(fmt.Sprint("o", i), Put(data))
	}
}

func TestT3LearnerSkipsAWriteToItsStaleObject(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("aaaa"))
	s.Run(time.Second)
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("x", WriteAt(0, "b"))
	pulled := listen[*pg.Pulled](s, false, nil)
	s.c.Restart()
	pulled.await(1)
	version := s.do("x", WriteAt(3, "c")).Reply.Info.Version
	s.until("the learner applies that write", func() bool { return s.c.Disk(0).State().Applied.Seq == version })
	if got := s.c.Disk(0).Stat(object.NewKey("", "x")).Version; got != 1 {
		t.Fatalf("the stale object has version %d", got)
	}
}

func TestT3ObjectAheadOfItsLogIsSentWhole(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.do("x", Put("aaaa"))
	s.do("x", WriteAt(0, "b"))
	s.until("c applies both", func() bool { return s.c.Disk(0).State().Applied.Seq == 2 })
	commits := listen(s, false, func(p *Packet, m *pg.Replicate) bool { return p.To == s.c.ID && m.Entry == nil })
	s.do("x", WriteAt(3, "c"))

	// What a join that died leaves behind: x at 3, the log applied to 2.
	key := object.NewKey("", "x")
	s.c.Journal.Flush(must(s.c.Disk(0).Copy(&object.Copy{
		Key: key, Mode: object.CopyWhole, Info: s.a.Disk(0).Stat(key),
		Effects: []object.Effect{{Kind: object.Write, Len: 4}}, Data: buf.Buf{B: []byte("baac")},
	}, true)))
	pulled := listen[*pg.Pulled](s, false, nil)
	s.forge(s.b, s.c, &pg.Pull{Ballot: s.Mon.Record(0).Ballot, ID: 1, Bytes: 4096, Wants: []pg.Want{{Key: key, Have: 1}}})
	pulled.await(1)
	if m := pulled.msgs[0]; m.At != 2 || m.Pieces[0].Copy.Mode != object.CopyWhole || string(pulled.packets[0].data) != "baac" {
		t.Fatalf("c sent %+v with %q", m, pulled.packets[0].data)
	}
	commits.release()
}

// halfBackfill leaves c crashed, with its cursor in the middle of the PG.
func (s *stage) halfBackfill() {
	s.t.Helper()
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.putMany("first")
	s.c.Restart()
	s.until("c has some objects", func() bool { return s.c.Disk(0).Usage().Objects == 6 })
	s.kill(s.c)
	s.serves(s.a, s.b)
	if st := s.c.Disk(0).State(); !st.Backfill || st.Cursor == (object.Key{}) {
		s.t.Fatalf("the script missed its trap: %+v", st)
	}
}

func TestT7BackfillGoesOnThoughTheLogOverlaps(t *testing.T) {
	s := newStage(t, rados.AckQuorum, shortLog)
	s.halfBackfill()
	cursor := s.c.Disk(0).State().Cursor
	scans := listen(s, true, func(_ *Packet, m *pg.Pull) bool { return m.Scan })
	s.c.Restart()
	scans.await(1)
	if got := scans.msgs[0].After; got != cursor {
		t.Fatalf("the backfill went on from %v, not from %v", got, cursor)
	}
}

func TestT7GapInTheLogResetsTheCursor(t *testing.T) {
	s := newStage(t, rados.AckQuorum, shortLog)
	s.halfBackfill()
	s.putMany("second")
	for range 12 {
		s.do("other", Append("."))
	}
	scans := listen(s, true, func(_ *Packet, m *pg.Pull) bool { return m.Scan })
	s.c.Restart()
	scans.await(1)
	if got := scans.msgs[0].After; got != (object.Key{}) {
		t.Fatalf("the backfill went on from %v", got)
	}
}

func TestT7DelayedCopyIsRefused(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("x", Put("1"))
	pulled := listen[*pg.Pulled](s, false, nil)
	s.c.Restart()
	pulled.await(1)
	s.do("x", Append("2"))
	pulled.await(2)
	if s.c.Disk(0).State().Applied.Seq != 2 {
		t.Fatal("the script missed its trap: the append was not skipped")
	}
	s.Net.Deliver(pulled.packets[0])
	if info := s.c.Disk(0).Stat(object.NewKey("", "x")); info.Exists() {
		t.Fatalf("the learner took %+v, which the skipped append has outdated", info)
	}
}

// Here the copy is only slow, and its pull still stands when it lands.
func TestT7LearnerSkipsNothingWhileACopyIsOnItsWay(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("x", Put("1"))
	pulled := listen[*pg.Pulled](s, false, nil)
	s.c.Restart()
	pulled.await(1)
	s.do("x", Append("2"))
	s.Run(500 * ms)
	if st := s.c.Disk(0).State(); st.Last.Seq != 2 || st.Applied.Seq != 1 {
		t.Fatalf("the learner has %+v, and should hold the append back", st)
	}
	pulled.release()
	s.serves(s.a, s.b, s.c)
}

func TestT7LearnerMustHavePromised(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.do("x", Put("1"))
	before := s.c.Disk(0).State()
	refusals := listen[*pg.Refuse](s, false, nil)
	s.forge(s.b, s.c, &pg.Offer{Ballot: s.rivalBallot(), Round: 1})
	if now := s.c.Disk(0).State(); now != before || len(refusals.msgs) != 1 {
		t.Fatalf("c went from %+v to %+v", before, now)
	}
}

func TestT7DivergentEntryIsNotAppliedOnANewerCommitPoint(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("base"))
	stale := s.depose()
	divergent := stale.Start("x", Append("-divergent"))
	s.do("x", Append("-real"))
	if s.a.Disk(0).State().Last.Seq != 2 {
		t.Fatal("the script missed its trap")
	}
	ballot := s.Mon.Record(0).Ballot
	s.forge(s.b, s.a, &pg.Prepare{Ballot: ballot})
	s.Run(10 * ms)
	s.forge(s.b, s.a, &pg.Replicate{Ballot: ballot, SentAt: 1, Commit: 2})
	if applied := s.a.Disk(0).State().Applied; applied.Seq != 1 {
		t.Fatalf("a applied %v", applied)
	}
	s.Heal()
	s.await(divergent)
	s.expect("x", "base-real-divergent")
}

func TestReturningOSDGetsOnlyWhatChanged(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("large", Put(strings.Repeat("x", 1<<20)))
	s.do("untouched", Put(strings.Repeat("y", 1<<20)))
	s.Run(2 * time.Second)
	s.kill(s.c)
	s.serves(s.a, s.b)
	const writes, size = 20, 4096
	for i := range int64(writes) {
		s.do("large", WriteAt(i*3*size, strings.Repeat("z", size)))
	}
	s.c.Restart()
	s.until("the PG is clean", s.Clean)
	if got := s.Net.PulledBytes; got < writes*size || got > writes*size*11/10 {
		t.Fatalf("%d bytes moved for %d that changed", got, writes*size)
	}
}

func TestObjectThatChangesWhileItIsCopiedArrivesWhole(t *testing.T) {
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.PageBytes = 16 })
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("x", Put(strings.Repeat("x", 400)))
	pages := listen[*pg.Pulled](s, true, nil)
	s.c.Restart()
	for i := int64(0); !s.Clean(); i++ {
		if i == 1000 {
			t.Fatal("the copy never catches up with the writes")
		}
		s.do("x", WriteAt(i*37%400, fmt.Sprint(i)))
	}
	if len(pages.msgs) < 400/16 {
		t.Fatalf("only %d pages", len(pages.msgs))
	}
}

func TestF16BusyLargeOmapIsCopiedInPages(t *testing.T) {
	const pageBytes = 4096
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.PageBytes = pageBytes })
	// Each op changes more keys than the log remembers, so no copy can be patched up.
	batch := func(n int) osdproto.Op {
		op := Write("")
		for i := range 100 {
			op.Effects = append(op.Effects, object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: fmt.Sprint("key", n%10, i), Value: fmt.Sprint(n)})
		}
		return op
	}
	for n := range 10 {
		s.do("index", batch(n))
	}
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("index", batch(0))
	pages := listen[*pg.Pulled](s, true, nil)
	s.c.Restart()
	for n := 0; !s.Clean(); n++ {
		if n == 300 {
			t.Fatal("the copy never catches up with the writes")
		}
		s.do("index", batch(n))
	}
	for _, p := range pages.packets {
		if len(p.head) > pageBytes {
			t.Fatalf("a page of %d bytes", len(p.head))
		}
	}
}
