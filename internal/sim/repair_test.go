package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

const digits = "0123456789"

// stored returns a stage whose members have all applied x.
func stored(t *testing.T, tune func(*pg.Config)) *stage {
	t.Helper()
	s := newStage(t, rados.AckAll, tune)
	s.do("x", Put(digits))
	s.do("x", Write("", object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: "k", Value: "v"}))
	s.Run(time.Second)
	return s
}

func (s *stage) scrub(repaired, damaged int64) monproto.ScrubResult {
	s.t.Helper()
	found, err := s.Scrub()
	if err != nil || found.Repaired != repaired || found.Damaged != damaged {
		s.t.Fatalf("the scrub found %+v, %v; want %d repaired and %d damaged", found, err, repaired, damaged)
	}
	return found
}

func TestF14ChecksumsDecide(t *testing.T) {
	for name, rot := range map[string]func(*stage){
		"on the primary":       func(s *stage) { s.a.Rot("x", 2, 3) },
		"on two copies alike":  func(s *stage) { s.a.Rot("x", 2, 3); s.b.Rot("x", 2, 3) },
		"on all, but not once": func(s *stage) { s.a.Rot("x", 0, 6); s.b.Rot("x", 3, 7); s.c.Rot("x", 0, 3); s.c.Rot("x", 6, 4) },
	} {
		t.Run("a read repairs rot "+name, func(t *testing.T) {
			s := stored(t, nil)
			rot(s)
			s.expect("x", digits)
			s.scrub(0, 0)
		})
		t.Run("a scrub repairs rot "+name, func(t *testing.T) {
			s := stored(t, nil)
			rot(s)
			s.scrub(1, 0)
			s.scrub(0, 0)
			s.expect("x", digits)
		})
	}
}

func TestF14RotOnAllCopiesIsNamedAndHoldsUpNoRecovery(t *testing.T) {
	s, d := spare(t, rados.AckAll)
	s.do("x", Put(digits))
	s.Run(time.Second)
	s.a.Rot("x", 0, 6)
	s.b.Rot("x", 4, 6)
	s.c.Rot("x", 3, 4)
	if code := s.await(s.client.Start("x", Get())).Reply.Code; code != rados.Corrupt {
		t.Fatalf("the read ended with %v", code)
	}
	want := []monproto.Damage{{Name: "x", Off: 4, Len: 2}}
	if found := s.scrub(0, 1); !slices.Equal(found.Damage, want) {
		t.Fatalf("the scrub found %+v", found.Damage)
	}
	s.Mon.SetIn(s.c.ID, false)
	s.until("the copy has moved", s.Clean)
	if got := dump(d.Disk(0), true); !strings.Contains(got, `"0123??6789"`) {
		t.Fatalf("the new copy holds %s", got)
	}
	s.do("x", WriteAt(4, "45"))
	s.expect("x", digits)
	s.scrub(0, 0)
}

func TestLearnerGetsNoRotThatAnotherCopyCanRepair(t *testing.T) {
	s, d := spare(t, rados.AckAll)
	s.do("x", Put(digits))
	s.Run(time.Second)
	s.a.Rot("x", 2, 3)
	s.Mon.SetIn(s.c.ID, false)
	s.until("the copy has moved", s.Clean)
	if got := dump(d.Disk(0), true); !strings.Contains(got, digits) {
		t.Fatalf("the new copy holds %s", got)
	}
}

func TestScrubOutvotesACopyThatPassesItsChecksums(t *testing.T) {
	for name, e := range map[string]object.Effect{
		"wrong bytes": {Kind: object.Zero, Off: 1, Len: 1},
		"a wrong key": {Kind: object.SetAttr, Space: object.Omap, Key: "k", Value: "w"},
		"a lost key":  {Kind: object.DeleteAttr, Space: object.Omap, Key: "k"},
		"no object":   {Kind: object.Remove},
	} {
		for i := range 2 {
			t.Run(fmt.Sprint(name, " on member ", i), func(t *testing.T) {
				s := stored(t, func(c *pg.Config) { c.PageBytes = 4 })
				s.putMany("others")
				want := dump(s.a.Disk(0), true)
				[]*OSD{s.a, s.b}[i].Tamper("x", "", e)
				if found := s.scrub(1, 0); found.Objects != 13 {
					t.Errorf("the scrub counted %d objects", found.Objects)
				}
				if got := dump(s.a.Disk(0), true); got != want {
					t.Errorf("the primary holds\n%swant\n%s", got, want)
				}
			})
		}
	}
}

func TestScrubOverwritesNothingWithoutAMajority(t *testing.T) {
	s := stored(t, nil)
	s.a.Tamper("x", "a", object.Effect{Kind: object.Write, Len: 1})
	s.b.Tamper("x", "b", object.Effect{Kind: object.Write, Len: 1})
	s.scrub(0, 1)
	if !strings.Contains(dump(s.c.Disk(0), true), digits) {
		t.Fatal("the right copy was overwritten")
	}
	s.do("x", Put(digits))
}

func TestScrubUnderWritesFindsNothing(t *testing.T) {
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.PageItems = 2 })
	s.putMany("first")
	round := s.Mon.StartScrub()
	for i := 0; s.a.Report(0).Scrub == nil; i++ {
		s.do(fmt.Sprint("o", i%12), Append("."))
	}
	if r := s.a.Report(0).Scrub; r.Round != round || r.Objects != 12 || r.Repaired+r.Damaged != 0 {
		t.Fatalf("the scrub found %+v", r)
	}
}

func TestF17RecoveryHoldsALimitThatChanges(t *testing.T) {
	s := stageOf(t, Options{OSDs: 3, Pool: monproto.CreatePool{Size: 3, PGs: 8}})
	s.kill(s.c)
	s.Run(time.Second)
	for i := range 64 {
		s.do(fmt.Sprint("o", i), Put(strings.Repeat("x", 96<<10)))
	}
	s.Mon.LimitRecovery(100 << 10)
	s.c.Restart()
	for _, limit := range []int64{100 << 10, 400 << 10} {
		s.Mon.LimitRecovery(limit)
		s.Run(time.Second)
		before := s.Net.PulledBytes
		s.Run(10 * time.Second)
		if rate := (s.Net.PulledBytes - before) / 10; rate < limit*9/10 || rate > limit*11/10 {
			t.Errorf("%d bytes a simulated second under a limit of %d", rate, limit)
		}
	}
}

func TestF1FullMemberRefusesWritesButNotRemovals(t *testing.T) {
	for _, ack := range []rados.AckMode{rados.AckQuorum, rados.AckAll} {
		s := newStage(t, ack, nil)
		s.c.Journal.Room = 1000
		s.do("x", Put("small"))
		s.Run(time.Second)
		large := Put(strings.Repeat("x", 2000))
		if code := s.await(s.client.Start("y", large)).Reply.Code; code != rados.NoSpace {
			t.Fatalf("ack %s: the write ended with %v", ack, code)
		}
		s.do("x", Remove())
		s.c.Journal.Room = 3000
		s.do("y", large)
		if !s.Clean() {
			t.Errorf("ack %s: the full member was left out", ack)
		}
	}
}

func TestF1EarmarkForALoggedWriteIsNotTakenAgain(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.c.Journal.Room = 3000
	s.do("small", Put("x"))
	s.Run(time.Second)
	s.c.Stuck = true
	call := s.client.Start("x", Put(strings.Repeat("x", 2000)))
	s.until("c has the entry", func() bool { return s.c.Disk(0).State().Last.Seq == 2 })
	acks := listen(s, true, func(p *Packet, _ *pg.Ack) bool { return p.From == s.c.ID })
	acks.await(1) // The answer to a probe.
	if m := acks.msgs[0]; m.Earmarked != 0 || m.Room != 3000 {
		t.Fatalf("c answered %+v", m)
	}
	s.c.Stuck = false
	s.await(call)
}

func TestScrubOfAnIdlePGWhoseMemberHasPromisedARival(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.Run(5 * time.Second)
	s.forge(s.b, s.c, &pg.Prepare{Ballot: s.rivalBallot()})
	s.Run(time.Second)
	if _, err := s.Scrub(); err != nil {
		t.Fatal(err)
	}
}

func TestWriteWaitsForRoomThatPendingOverwritesMayFree(t *testing.T) {
	for name, full := range map[string]func(*stage) *OSD{"primary": func(s *stage) *OSD { return s.a }, "member": func(s *stage) *OSD { return s.b }} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, rados.AckAll, func(c *pg.Config) { c.PageBytes = 64 })
			s.c.Stuck = true
			first := s.client.Start("x", Put("pending"))
			s.until("the first write is logged", func() bool { return full(s).Disk(0).State().Last.Seq == 1 })
			full(s).Journal.Room = 0
			s.Run(2 * time.Second)
			second := s.client.Start("x", Put("next"))
			if s.Run(time.Second); s.a.Disk(0).State().Last.Seq != 1 {
				t.Fatal("the write was judged while another was pending")
			}
			s.c.Stuck = false
			if s.await(first); s.await(second).Reply.Code != rados.NoSpace {
				t.Fatalf("with nothing pending and no room, the write ended with %v", second.Reply.Code)
			}
		})
	}
}
