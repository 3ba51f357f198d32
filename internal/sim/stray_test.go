package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

func TestT1SpareIsFilledForAMemberThatDiedForGood(t *testing.T) {
	s, d := spare(t, rados.AckQuorum)
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("x", Put("only on a and b"))
	s.kill(s.b)
	s.Mon.SetIn(s.b.ID, false)
	s.serves(s.a, d)
	s.expect("x", "only on a and b")
}

func TestT6CopyThatHasJoinedOutlivesAnOlderRecord(t *testing.T) {
	s, d := spare(t, rados.AckAll)
	s.do("x", Put("kept"))
	var late func()
	s.Mon.Hold = func(_ pg.Proposal, commit func()) bool { late = commit; return true }
	s.Mon.SetIn(s.c.ID, false)
	s.until("d has joined", func() bool { return late != nil })
	// Now placement no longer wants d, and the full record in force lacks it.
	s.Mon.SetIn(s.c.ID, true)
	s.Run(5 * time.Second)
	if s.Events[pg.Deleted] != 0 || d.Disk(0).Usage().Objects != 1 {
		t.Fatal("d deleted a copy that a pending proposal counts on")
	}
	s.Mon.Hold = nil
	late()
	s.until("d's copy goes in the end", func() bool { return d.Disk(0).Usage().Objects == 0 })
}

func TestStrayStaysUntilAFullSetDoesWithoutIt(t *testing.T) {
	s, d := spare(t, rados.AckQuorum)
	s.do("x", Put("kept"))
	s.Run(2 * time.Second)
	s.kill(s.c)
	s.kill(d)
	s.serves(s.a, s.b)
	s.Mon.SetIn(s.c.ID, false)
	s.c.Restart()
	s.Run(10 * time.Second)
	if s.c.Disk(0).Usage().Objects != 1 {
		t.Fatal("c deleted its copy while the PG had two members")
	}
	d.Restart()
	s.until("c's copy goes", func() bool { return s.c.Disk(0).Usage().Objects == 0 })
	if promised := s.c.Disk(0).State().Promised; promised != s.Mon.Record(0).Ballot {
		t.Fatalf("c is left with a promise of ballot %d", promised)
	}
}

func TestRebuiltOSDKeepsNoOldBallotAlive(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	old := s.Mon.Record(0).Ballot
	s.depose()
	s.do("x", Put("new"))
	s.Heal()
	s.until("the PG is clean", s.Clean)
	if !s.c.Rebuild() {
		t.Fatal("the rebuild was refused")
	}
	s.Net.Isolate(s.c.ID)
	s.c.Restart()
	s.Run(100 * ms)
	s.forge(s.a, s.c, &pg.Prepare{Ballot: old})
	if st := s.c.Disk(0).State(); st != (object.State{}) {
		t.Fatalf("the wiped OSD has %+v", st)
	}
}

func TestOnlyHolderOfAWriteIsNotRebuilt(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.Net.Isolate(s.b.ID)
	s.do("x", Put("on a and c"))
	s.kill(s.a)
	if s.c.Rebuild() {
		t.Fatal("c was wiped while a was away")
	}
}

func TestCleanStopLeavesNoLeaseToWaitOut(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("1"))
	start := s.Now()
	s.Mon.MarkDown(s.a.ID)
	s.a.booting = true // It is leaving, so it does not boot again.
	s.a.CatchUp()
	s.a.Crash()
	s.serves(s.b, s.c)
	if took := s.Now() - start; took > pg.Lease/3 {
		t.Fatalf("the hand-over took %v of simulated time", took)
	}
}

func TestLostOSDsTakeOnlyTheirOwnWritesWithThem(t *testing.T) {
	s := &stage{t: t, Cluster: New(Options{OSDs: 3, Pool: monproto.CreatePool{Size: 3, PGs: 1}})} // Without Verify: a write is lost.
	order := s.Mon.State.Map().Placement(s.Pool.PG(0))
	s.a, s.b, s.c, s.client = s.OSDs[order[0]], s.OSDs[order[1]], s.OSDs[order[2]], s.NewClient()
	s.do("x", Put("everywhere"))
	s.Run(2 * time.Second)
	s.Net.Isolate(s.c.ID)
	s.do("x", Put("only on a and b"))
	s.Run(2 * time.Second)
	s.kill(s.a)
	s.kill(s.b)
	s.Net.Mend()
	d := s.AddOSD()
	s.AddOSD()
	s.Run(time.Second)
	s.Mon.Lose(s.a.ID)
	s.Mon.Lose(s.b.ID)
	s.until("the survivor has filled the new OSDs", s.Clean)
	s.expect("x", "everywhere")
	// This write takes the lost one's version, which must not pass for it.
	s.do("x", Put("written afterwards"))

	s.Mon.SetIn(s.b.ID, true)
	s.b.Restart()
	s.Mon.SetIn(d.ID, false)
	s.until("b is a member again", s.Clean)
	s.Run(time.Second)
	if err := s.checkCopies(); err != nil || s.Events[pg.Voided] != 1 {
		t.Fatalf("%d copies were voided: %v", s.Events[pg.Voided], err)
	}
}

func TestStrayStaysWhileItMayHaveALostBlock(t *testing.T) {
	s := stageOf(t, Options{OSDs: 4, Pool: monproto.CreatePool{Size: 3, PGs: 1}})
	d := s.OSDs[0+1+2+3-s.a.ID-s.b.ID-s.c.ID]
	s.do("x", Put("precious"))
	s.Run(2 * time.Second)
	s.a.Rot("x", 2, 2)
	s.b.Rot("x", 2, 2)
	s.kill(s.c)
	s.Mon.SetIn(s.c.ID, false)
	s.serves(s.a, s.b, d)
	if len(s.a.Report(0).Damage) != 1 {
		t.Fatalf("the primary reports the damage %v", s.a.Report(0).Damage)
	}
	s.a.Crash() // Its memory is not all that keeps the stray.
	s.a.Restart()
	s.c.Restart()
	s.Run(10 * time.Second)
	s.Mon.SetIn(s.c.ID, true)
	s.serves(s.a, s.b, s.c)
	found, err := s.Scrub()
	if err != nil || found.Repaired != 1 || found.Damaged != 0 {
		t.Fatalf("the scrub found %+v, %v", found, err)
	}
	s.expect("x", "precious")
	s.Mon.State.Scrubbed(monstate.Scrubbed{PGs: []monstate.PGScrubbed{{PG: s.Pool.PG(0), Result: *s.a.Report(0).Scrub}}})
	s.until("the stray goes after a sound scrub", func() bool { return d.Disk(0).Usage().Objects == 0 })
}

func TestFullLearnerDropsWhatIsOutdatedToMakeRoom(t *testing.T) {
	for name, tune := range map[string]func(*pg.Config){"from the log": nil, "by backfill": shortLog} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, rados.AckQuorum, tune)
			var names []string
			for i := range 20 {
				names = append(names, fmt.Sprint(i))
			}
			slices.SortFunc(names, func(a, b string) int { return object.NewKey("", a).Compare(object.NewKey("", b)) })
			for _, name := range names[10:] {
				s.do(name, Put("old"))
			}
			s.Run(2 * time.Second)
			s.kill(s.c)
			for i, name := range names {
				s.do(name, []osdproto.Op{Put("new"), Put("new"), Remove(), Put("")}[i/5])
			}
			s.c.Journal.Room = 0
			s.c.Restart()
			s.until("c has made room", func() bool { return s.c.Disk(0).Usage().Bytes == 0 })
			if moved := s.c.config.Recovery.Moved(); moved > 100 {
				t.Errorf("%d bytes count as moved, and no object has fitted", moved)
			}
			s.c.Journal.Room = 30
			s.serves(s.a, s.b, s.c)
		})
	}
}

func TestFullLearnerFetchesWhatWasRemovedAndMadeAgain(t *testing.T) {
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.PageItems = 1 })
	s.do("x", Put("old"))
	s.Run(2 * time.Second)
	s.kill(s.c)
	s.do("large", Put("more than fits"))
	s.do("x", Remove())
	pulls := listen(s, false, func(p *Packet, _ *pg.Pull) bool { return p.From == s.c.ID })
	s.c.Restart()
	s.until("c learns", func() bool { return s.Events[pg.Learning] > 0 })
	s.do("x", Put("new"))
	s.until("c has skipped the new x", func() bool { return s.c.Disk(0).State().Applied == s.a.Disk(0).State().Last })
	s.c.Journal.Room = 0
	pulls.release()
	s.until("c has dropped the old x", func() bool { return s.c.Disk(0).Usage().Objects == 0 })
	s.c.Journal.Room = 1000
	s.serves(s.a, s.b, s.c)
	if got := s.c.Disk(0).Usage().Objects; got != 2 {
		t.Errorf("c is a member with %d objects of 2", got)
	}
}

func TestInactivePGLetsItsSlowerLearnerFinish(t *testing.T) {
	s := stageOf(t, Options{OSDs: 3, Pool: monproto.CreatePool{Size: 3, MinSize: 3, PGs: 1}})
	s.do("x", Put("kept"))
	s.Run(2 * time.Second)
	if !s.b.Rebuild() || !s.c.Rebuild() {
		t.Fatal("the monitors refused a rebuild")
	}
	pulls := listen(s, false, func(p *Packet, _ *pg.Pull) bool { return p.From == s.c.ID })
	s.b.Restart()
	s.c.Restart()
	s.until("b is level", func() bool { return s.Events[pg.CaughtUp] > 0 })
	before := s.Events[pg.Peering]
	if s.Run(5 * time.Second); s.Events[pg.Peering] > before {
		t.Errorf("%d new ballots have interrupted c", s.Events[pg.Peering]-before)
	}
	pulls.release()
	s.serves(s.a, s.b, s.c)
}
