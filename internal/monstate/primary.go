package monstate

import (
	"iter"
	"slices"

	"github.com/shoal-storage/shoal/rados"
)

// choosePrimary returns the first OSD in placement order that is up, not slow
// and a member; failing that any member that is up, a slow one last. Where a PG
// has never served, all of its placement count as members.
func choosePrimary(m *rados.Map, pg rados.PGID, record rados.Record) rados.OSDID {
	placed, members := m.Placement(pg), record.Members
	if record.Ballot == 0 {
		members = placed
	}
	for _, slow := range [...]bool{false, true} {
		for _, candidates := range [...][]rados.OSDID{placed, members} {
			for _, id := range candidates {
				if osd := m.OSD(id); osd != nil && osd.Up && osd.Slow == slow && slices.Contains(members, id) {
					return id
				}
			}
		}
	}
	return rados.NoOSD
}

// commit makes inc the next epoch, along with the stand-ins that it calls for:
// no map ever names a primary that cannot lead.
func (s *State) commit(inc *rados.Increment) error {
	next, err := s.m.Apply(inc)
	if err != nil {
		return err
	}
	if s.addStandIns(inc, next, allPGs(next)) {
		next = mustApply(s.m, inc)
	}
	s.install(inc, next)
	return nil
}

// addStandIns adds to inc what m lacks to name the right primaries for pgs, and
// reports whether there was any.
func (s *State) addStandIns(inc *rados.Increment, m *rados.Map, pgs iter.Seq[rados.PGID]) (changed bool) {
	for pg := range pgs {
		want := choosePrimary(m, pg, s.pgs[pg.Pool][pg.Index()].Record)
		i, listed := slices.BinarySearchFunc(m.StandIns, pg, func(si rados.StandIn, pg rados.PGID) int { return si.PG.Compare(pg) })
		switch needed := want != m.ComputedPrimary(pg); {
		case needed && (!listed || m.StandIns[i].Primary != want):
			inc.StandIns, changed = append(inc.StandIns, rados.StandIn{PG: pg, Primary: want}), true
		case !needed && listed:
			inc.RemovedStandIns, changed = append(inc.RemovedStandIns, pg), true
		}
	}
	return changed
}

func allPGs(m *rados.Map) iter.Seq[rados.PGID] {
	return func(yield func(rados.PGID) bool) {
		for _, pool := range m.Pools {
			for i := range pool.PGs() {
				if !yield(pool.PG(i)) {
					return
				}
			}
		}
	}
}
