package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// pendingOn leaves a write of x pending on a and the holders, and stops all OSDs.
// Its client never sends it again.
func (s *stage) pendingOn(holders ...*OSD) {
	s.do("x", Put("old"))
	s.Run(time.Second)
	s.Net.Filter = func(p *Packet) bool { return p.From == s.a.ID && slices.Contains(holders, s.OSDs[p.To]) }
	writer := s.NewClient()
	writer.Deaf = true
	writer.Start("x", Put(digits))
	s.Run(100 * ms)
	for _, o := range append(holders, s.a) {
		if st := o.Disk(0).State(); st.Last.Seq != st.Applied.Seq+1 {
			s.t.Fatalf("osd.%d is at %+v", o.ID, st)
		}
	}
	for _, o := range s.OSDs {
		s.kill(o)
	}
	s.Net.Filter = nil
}

func (s *stage) meetsBadEntry() {
	s.t.Helper()
	s.until("the bad entry is read", func() bool { return s.Events[pg.BadEntry] > 0 })
}

func TestPrimaryReplacesItsRottenEntry(t *testing.T) {
	// All three are needed, so the one that lacks the entry cannot just be left out.
	s := stageOf(t, Options{OSDs: 3, Pool: monproto.CreatePool{Size: 3, MinSize: 3, PGs: 1}})
	s.pendingOn(s.b)
	s.a.RotEntry(0)
	for _, o := range s.OSDs {
		o.Restart()
	}
	s.meetsBadEntry()
	s.serves(s.a, s.b, s.c)
	s.expect("x", digits)
}

func TestRottenEntryThatNoQuorumHadIsDropped(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.pendingOn()
	s.a.RotEntry(0)
	s.a.Restart()
	s.b.Restart()
	s.meetsBadEntry()
	// For all that these two know, it was acknowledged.
	if s.RunUntil(time.Minute, func() bool { return s.a.Report(0).Active }) {
		t.Fatal("the PG serves without the entry")
	}
	s.c.Restart()
	s.serves(s.a, s.b, s.c)
}

func TestSourceWithARottenEntryIsPassedOver(t *testing.T) {
	s := stageOf(t, Options{OSDs: 5, Pool: monproto.CreatePool{Size: 5, PGs: 1}})
	order := s.Mon.State.Map().Placement(s.Pool.PG(0))
	d := s.OSDs[order[3]]
	s.pendingOn(s.c, d)
	s.c.RotEntry(0)
	// The new primary lacks the entry, and always hears from the bad copy first.
	s.Net.Filter = func(p *Packet) bool {
		if _, ok := p.Msg.(*pg.Promise); ok && p.From == d.ID {
			s.After(300*ms, func() { s.Net.Deliver(p) })
			return false
		}
		return true
	}
	s.b.Restart()
	s.Run(time.Second)
	for _, id := range order[2:] {
		s.OSDs[id].Restart()
	}
	s.meetsBadEntry()
	s.expect("x", digits)
	s.Net.Filter = nil
}
