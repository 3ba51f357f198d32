package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// The first write's old rows are bad, so it waits for their repair. The second's come late.
func TestOverwritesKeepTheirOrderAcrossARepair(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.put("x", stripes)
	s.shard[1].Rot("x", 0, 2)
	var late []*Packet
	s.Net.Filter = func(p *Packet) bool {
		switch m := p.Msg.(type) {
		case *pg.Fetch:
			if m.Items[0].Rows.Off == 2 {
				return false
			}
			if p.To == s.shard[3].ID {
				late = append(late, p)
				return false
			}
		}
		return true
	}
	first, second := s.client.Start("x", WriteAt(2, "11")), s.client.Start("x", WriteAt(8, "22"))
	s.Run(100 * ms)
	listen(s.stage, false, func(_ *Packet, m *pg.Fetch) bool { return m.Items[0].Rows.Off == 2 })
	for _, p := range late {
		s.Net.Deliver(p)
	}
	s.until("the shard is repaired", func() bool { return s.Events[pg.Repaired] > 0 })
	s.Run(100 * ms)
	s.Net.Filter = nil
	if a, b := s.await(first).Reply.Info.Version, s.await(second).Reply.Info.Version; a > b {
		t.Errorf("the first write made version %d, and the second %d", a, b)
	}
}

// Rows computed from a wrong shard would agree with it, and the code would then blame a sound one.
func TestRotIsNotMendedFromShardsThatDisagree(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.put("x", stripes)
	s.shard[1].Rot("x", 0, 2)
	s.shard[2].Tamper("x", "??", object.Effect{Kind: object.Write, Len: 2})
	if found := must(s.Scrub()); found.Repaired != 0 || found.Damaged != 1 || s.Events[pg.Repaired] > 0 {
		t.Errorf("the scrub found %+v, and rewrote %d shards", found, s.Events[pg.Repaired])
	}
	s.put("x", stripes)
}

func TestRotAndWrongBytesInDifferentBlocksAreBothMended(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	data := strings.Repeat(stripes, 1000)
	s.put("x", data)
	s.shard[1].Rot("x", 0, 2)
	s.shard[2].Tamper("x", "??", object.Effect{Kind: object.Write, Off: object.BlockSize, Len: 2})
	must(s.Scrub())
	if found := must(s.Scrub()); found.Damaged != 0 {
		t.Errorf("the second scrub found %+v", found)
	}
	s.expect("x", data)
}

// With two shards away, a bad block in a third is beyond repair until one of them returns.
func TestRebuildPassesDamageOnAndAReturningShardMendsIt(t *testing.T) {
	for _, away := range [][2]int{{1, 2}, {2, 1}, {3, 5}, {5, 3}} {
		t.Run(fmt.Sprint(away), func(t *testing.T) {
			s := newCodedStage(t, 4, 2, 0, 2)
			s.put("x", stripes)
			first, second := s.shard[away[0]], s.shard[away[1]]
			s.kill(first)
			s.kill(second)
			s.a.Rot("x", 0, 2)
			s.out(first, second)
			s.until("the PG is rebuilt", s.Clean)
			if code := s.await(s.client.Start("x", Get())).Reply.Code; code != rados.Corrupt {
				t.Errorf("the object reads %v", code)
			}
			// Its shard may now be on an OSD that placement wants too.
			first.Restart()
			s.Run(time.Second)
			s.Mon.SetIn(first.ID, true)
			s.until("it is a member", s.Clean)
			s.expect("x", stripes)
		})
	}
}

func TestPGStartsEmptyOnceTooManyShardsAreGivenUp(t *testing.T) {
	for lost := range 4 {
		t.Run(fmt.Sprint("all but shard ", lost), func(t *testing.T) {
			s := newCodedStage(t, 2, 2, 0, 3)
			s.peek("x", Put(stripes))
			gone := slices.Delete(slices.Clone(s.shard), lost, lost+1)
			for _, o := range gone {
				s.kill(o)
			}
			for _, o := range gone {
				s.Mon.Lose(o.ID)
			}
			s.out(gone...)
			s.until("the PG is clean", s.Clean)
			if code := s.await(s.client.Start("x", Get())).Reply.Code; code != rados.NoObject {
				t.Errorf("the object reads %v", code)
			}
			s.put("x", "new")
		})
	}
}
