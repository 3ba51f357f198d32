package monstate

import (
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// setIn marks OSDs in or out one by one, lets the PGs follow, and restarts the monitor.
func setIn(t *testing.T, s *State, in bool, ids ...rados.OSDID) *State {
	for _, id := range ids {
		ok(s.SetIn(id, in))(t)
		repeer(t, s, unsettled(s))
	}
	return ok(Restore(ok(s.Snapshot())(t)))(t)
}

func balanced(t *testing.T, bytes int64) (*State, clustermap.Pool) {
	s := gridState(t, 6, 3)
	pool := ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 256}))(t).Pool
	s.Balance(Balance{Sizes: []PoolSize{{pool.ID, bytes}}})
	repeer(t, s, unsettled(s))
	return s, pool
}

func TestAnOSDThatComesBackInGetsItsPGsBack(t *testing.T) {
	for _, bytes := range []int64{0, 1 << 40} {
		s, pool := balanced(t, bytes)
		before := s.m
		for _, osd := range before.OSDs {
			s = setIn(t, setIn(t, s, false, osd.ID), true, osd.ID)
			for i := range pool.PGs() {
				pg := pool.PG(i)
				if was, is := before.Placement(pg), s.m.Placement(pg); slices.Contains(was, osd.ID) && !sameSet(was, is) || s.pgs[pool.ID][i].Homes != nil {
					t.Fatalf("after osd.%d was out, PG %v is on %v and not on %v; its homes are %v", osd.ID, pg, is, was, s.pgs[pool.ID][i].Homes)
				}
			}
			before = s.m
		}
	}
}

// Half of the OSDs come in only later, so the one that returns is owed half of what it had.
func TestADamagedPGReturnsToAnOSDThatMayMendIt(t *testing.T) {
	s, pool := balanced(t, 1<<40)
	late := []rados.OSDID{1, 2, 4, 5, 7, 8, 10, 11, 13}
	s = setIn(t, s, false, late...)
	var damaged Scrubbed
	for i := range pool.PGs() {
		if pg := pool.PG(i); slices.Contains(s.m.Placement(pg), 0) && i%2 == 0 {
			damaged.PGs = append(damaged.PGs, PGScrubbed{PG: pg, Result: monproto.ScrubResult{Round: 1, Damaged: 1}})
		}
	}
	s = setIn(t, setIn(t, s, false, 0), true, late...)
	ok(s.requestScrub(monproto.StartScrub{Pool: pool.ID}))(t)
	s.Scrubbed(damaged)
	s = setIn(t, s, true, 0)
	s.Balance(s.balance.Known)
	for _, d := range damaged.PGs {
		if placed := s.m.Placement(d.PG); !slices.Contains(placed, 0) || s.Record(d.PG).Holed == 0 {
			t.Errorf("PG %v is on %v, with the record %+v", d.PG, placed, s.Record(d.PG))
		}
	}
	if len(damaged.PGs) < 20 {
		t.Errorf("only %d PGs were damaged", len(damaged.PGs))
	}
}
