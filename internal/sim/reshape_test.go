package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// halves returns a name in each half of a pool.
func halves() (names [2]string) {
	for i := 0; names[0] == "" || names[1] == ""; i++ {
		name := fmt.Sprint("o", i)
		names[rados.HashName("", name)>>63] = name
	}
	return names
}

func (s *stage) reaches(pgs int) {
	s.t.Helper()
	s.until(fmt.Sprintf("the pool has %d PGs", pgs), func() bool { return s.Pool.PGs() == pgs })
}

func (s *stage) resize(pgs int) {
	s.t.Helper()
	s.Mon.SetPGs(pgs)
	s.reaches(pgs)
	s.until("every PG is clean", s.Clean)
}

func TestT13LeaseOfTheWholeIsWaitedOutByEachHalf(t *testing.T) {
	for _, name := range halves() {
		s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.Resend = 10 * ms })
		s.do(name, Put("old"))
		stale := s.depose()
		s.Mon.SetPGs(2)
		s.client.CatchUp()
		s.do(name, Put("new"))
		s.expectNotStale(stale.Start(name, Get()))
	}
}

func TestT13PrimaryThatPromisesOneHalfStopsServingTheOther(t *testing.T) {
	s, name := newStage(t, rados.AckQuorum, nil), halves()[1]
	s.do(name, Put("old"))
	stale := s.NewClient()
	stale.Deaf = true
	s.Net.Filter = func(p *Packet) bool { return p.PG.Index() == 0 || p.From != s.a.ID && p.To != s.a.ID }
	s.Mon.SetPGs(2)
	s.until("the lower half serves", func() bool { return s.OSDs[s.Mon.Primary(0)].Report(0).Active })
	call := stale.Start(name, Get())
	if s.Run(time.Second); call.Done {
		t.Fatalf("the upper half, which cannot have peered with a, was read there: %q", call.Reply.Data.B)
	}
}

func TestBallotBegunBeforeASplitCannotActivate(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	var late func()
	s.Mon.Hold = func(_ pg.Proposal, commit func()) bool { late = commit; return true }
	s.kill(s.c)
	s.until("a proposes a record without c", func() bool { return late != nil })
	s.Mon.Hold = nil
	s.c.Restart()
	s.resize(2)
	s.resize(1) // Its PG exists again.
	want := s.Mon.Record(0)
	late()
	if s.Run(time.Second); s.Mon.Record(0).Ballot != want.Ballot {
		t.Fatalf("the record went from %+v to %+v", want, s.Mon.Record(0))
	}
}

func TestResendAfterASplitAndAMergeRunsOnce(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	writer := s.NewClient()
	writer.Mute, writer.Deaf = true, true
	var calls []*Call
	for _, name := range halves() {
		calls = append(calls, writer.Start(name, Append("a")))
	}
	s.Run(100 * ms)
	s.resize(4)
	s.resize(1)
	writer.Mute, writer.Deaf = false, false
	writer.CatchUp()
	writer.Break()
	for i, name := range halves() {
		s.await(calls[i])
		s.expect(name, "a")
	}
}

// One half commits a place for an entry that the half with its object drops.
func TestEntryThatItsOwnHalfDropsLeavesNoResultInTheOther(t *testing.T) {
	s, name := newStage(t, rados.AckQuorum, nil), halves()[1]
	writer := s.NewClient()
	writer.Deaf = true
	s.Net.Isolate(s.a.ID)
	call := writer.Start(name, Append("a"))
	s.until("a alone has logged it", func() bool { return s.a.Disk(0).State().Last.Seq == 1 })
	s.Run(20 * ms)
	writer.Mute = true
	s.Net.Mend()
	s.Net.Filter = func(p *Packet) bool {
		return p.PG.Bits == 1 && (p.PG.Index() == 0 || p.From != s.a.ID && p.To != s.a.ID)
	}
	s.Mon.SetPGs(2)
	s.until("the lower half has applied it", func() bool { return s.b.Disk(0).State().Applied.Seq == 1 })
	s.kill(s.a)
	s.until("the upper half serves without it", func() bool { return s.OSDs[s.Mon.Primary(1)].Report(1).Active })
	s.Net.Filter = nil
	s.a.Restart()
	s.resize(1)
	writer.Mute, writer.Deaf = false, false
	writer.CatchUp()
	writer.Break()
	s.await(call)
	s.expect(name, "a")
}

// The half that it has missed is the shorter one, so the ends of the longer agree.
func TestCopyThatMissedWritesBeforeAMergeIsBackfilled(t *testing.T) {
	s, names := newStage(t, rados.AckQuorum, nil), halves()
	s.resize(2)
	for range 5 {
		s.do(names[0], Append("a"))
	}
	s.Run(3 * time.Second)
	s.kill(s.c)
	before := s.do(names[1], Put("missed")).Reply.Info.Version
	s.Mon.SetPGs(1)
	s.reaches(1)
	var activate func()
	s.Mon.Hold = func(_ pg.Proposal, commit func()) bool { activate = commit; return true }
	s.until("the whole is proposed", func() bool { return activate != nil })
	pulled := listen(s, true, func(_ *Packet, m *pg.Pulled) bool {
		return slices.ContainsFunc(m.Pieces, func(p pg.Piece) bool { return p.Copy.Key.Name == names[0] })
	})
	s.c.Restart()
	s.until("c has heard of the merge's record", func() bool { return s.c.Disk(0).State().Promised > s.Mon.Record(0).Ballot })
	s.Mon.Hold = nil
	activate()
	if after := s.do(names[1], Append("!")).Reply.Info.Version; after <= max(before, 5) {
		t.Fatalf("version %d follows a merge of logs that ended at 5 and %d", after, before)
	}
	s.until("every PG is clean", s.Clean)
	if s.Events[pg.Backfilling] != 1 || len(pulled.packets) > 0 {
		t.Errorf("%d backfills, and %d copies of an object that c had", s.Events[pg.Backfilling], len(pulled.packets))
	}
}

func TestMergeSurvivesTheCrashOfEveryMember(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.resize(2)
	for _, name := range halves() {
		s.do(name, Put(name))
	}
	s.Mon.SetPGs(1)
	s.reaches(1)
	for _, o := range s.OSDs {
		s.kill(o)
	}
	s.b.Restart()
	s.c.Restart()
	for _, name := range halves() {
		s.expect(name, name)
	}
}

func TestMergeIsCalledOffForAMemberThatDoesNotFlush(t *testing.T) {
	s, name := newStage(t, rados.AckQuorum, nil), halves()[0]
	s.resize(2)
	stuck := s.OSDs[slices.IndexFunc(s.OSDs, func(o *OSD) bool { return o.ID != s.Mon.Primary(0) && o.ID != s.Mon.Primary(1) })]
	stuck.Stuck = true
	s.do(name, Append("a"))
	s.Mon.SetPGs(1)
	s.until("an attempt begins", func() bool { return s.Pool.MergeEpoch != 0 })
	epoch := s.Pool.MergeEpoch
	s.Run(100 * ms)
	call := s.client.Start(name, Append("b"))
	s.until("the attempt ends", func() bool { return s.Pool.MergeEpoch != epoch })
	if s.Pool.PGs() != 2 {
		t.Fatalf("the pool has %d PGs after the attempt of epoch %d", s.Pool.PGs(), epoch)
	}
	s.await(call)
	s.expect(name, "ab")
}

func TestBackfillGoesOnThroughASplit(t *testing.T) {
	s := newStage(t, rados.AckQuorum, shortLog)
	s.kill(s.c)
	for i := range 40 {
		s.do(fmt.Sprint("o", i), Put("data"))
	}
	s.c.Restart()
	s.until("c is past the middle", func() bool { return s.c.Disk(0).State().Cursor.Hash > 5<<61 })
	copies := listen(s, true, func(_ *Packet, m *pg.Pulled) bool { return len(m.Pieces) > 0 })
	left := 40 - len(s.c.Disk(0).List(object.Key{}, 100))
	s.resize(4)
	if len(copies.packets) > left+4 {
		t.Errorf("%d copies for the %d objects that were left", len(copies.packets), left)
	}
}

func TestMergeMovesHalvesTogetherFirst(t *testing.T) {
	s := stageOf(t, Options{OSDs: 7, Pool: monproto.CreatePool{Size: 3, PGs: 8}})
	for i := range 40 {
		s.do(fmt.Sprint("o", i), Put(fmt.Sprint(i)))
	}
	s.resize(2)
	if s.Events[pg.CaughtUp] == 0 {
		t.Error("no copy has moved")
	}
	for i := range 40 {
		s.expect(fmt.Sprint("o", i), fmt.Sprint(i))
	}
}
