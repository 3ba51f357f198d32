package monstate

import (
	"iter"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// choosePrimary returns the first OSD in placement order that is up, not slow
// and a member; failing that any member that is up, a slow one last. Where a PG
// has never served, all of its placement count as members.
func choosePrimary(m *clustermap.Map, pg rados.PGID, record pgrecord.Record) rados.OSDID {
	placed, members := m.Placement(pg), record.Members
	if record.Ballot == 0 {
		members = placed
	}
	for _, slow := range [...]bool{false, true} {
		for _, candidates := range [...][]rados.OSDID{placed, members} {
			for _, id := range candidates {
				if osd := m.OSD(id); osd != nil && osd.Up && osd.Yields() == slow && slices.Contains(members, id) {
					return id
				}
			}
		}
	}
	return rados.NoOSD
}

// pgsOn yields the PGs whose primary may depend on some OSDs: those that are
// placed on one, have one as a member, or have a stand-in.
func (s *State) pgsOn(m *clustermap.Map, osds []clustermap.OSD) iter.Seq[rados.PGID] {
	named := func(id rados.OSDID) bool {
		for i := range osds {
			if osds[i].ID == id {
				return true
			}
		}
		return false
	}
	return func(yield func(rados.PGID) bool) {
		standIns := m.StandIns
		for _, pool := range m.Pools {
			for i, states := 0, s.pgs[pool.ID]; i < len(states); i++ {
				pg := pool.PG(i)
				listed := len(standIns) > 0 && standIns[0].PG == pg
				if listed {
					standIns = standIns[1:]
				}
				if (listed || slices.ContainsFunc(states[i].Record.Members, named) || slices.ContainsFunc(m.Placement(pg), named)) && !yield(pg) {
					return
				}
			}
		}
	}
}

// addStandIns adds to inc what m lacks to name the right primaries for pgs, and
// reports whether there was any.
func (s *State) addStandIns(inc *clustermap.Increment, m *clustermap.Map, pgs iter.Seq[rados.PGID]) (changed bool) {
	for pg := range pgs {
		want := choosePrimary(m, pg, s.pgs[pg.Pool][pg.Index()].Record)
		i, listed := slices.BinarySearchFunc(m.StandIns, pg, func(si clustermap.StandIn, pg rados.PGID) int { return si.PG.Compare(pg) })
		switch needed := want != m.ComputedPrimary(pg); {
		case needed && (!listed || m.StandIns[i].Primary != want):
			inc.StandIns, changed = append(inc.StandIns, clustermap.StandIn{PG: pg, Primary: want}), true
		case !needed && listed:
			inc.RemovedStandIns, changed = append(inc.RemovedStandIns, pg), true
		}
	}
	return changed
}

func allPGs(m *clustermap.Map) iter.Seq[rados.PGID] {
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
