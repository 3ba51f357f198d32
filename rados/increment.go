package rados

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/placement"
)

// Increment is the difference between two consecutive epochs of the map. A zero
// field changes nothing. Lists may be in any order, but name nothing twice.
type Increment struct {
	Epoch    Epoch // The one that it leads to.
	Wire     WireMode
	Settings *Settings // All of them.
	Mons     []Mon     // All of them.
	OSDs     []OSD     // New or changed.
	Topology *placement.Topology

	// A pool's stand-ins and replacements go with it, and with its PGs when their
	// number changes.
	Pools        []Pool // New or changed.
	RemovedPools []PoolID

	// Their pool is in Pools too. A pool's snapshots go with it.
	Snapshots        []Snapshot
	RemovedSnapshots []Snapshot // Only Pool, Set and ID count.

	// Removal comes first, so a PG may be both removed and set.
	StandIns            []StandIn // New or changed.
	RemovedStandIns     []PGID
	Replacements        []Replacement // New, or changed in To.
	RemovedReplacements []PGID        // These PGs lose all of theirs.

	Fences     []Fence
	FenceFloor Epoch // Fences up to here are dropped.
}

// Apply returns the map of the next epoch, and changes neither m nor inc. It
// refuses an increment for any other epoch, and one that leads to an invalid map.
// Its errors match Invalid.
func (m *Map) Apply(inc *Increment) (*Map, error) {
	if inc == nil {
		return nil, Errorf(Invalid, "the increment after epoch %d is missing", m.Epoch)
	}
	if inc.Epoch != m.Epoch+1 {
		return nil, Errorf(Invalid, "the increment for epoch %d does not follow epoch %d", inc.Epoch, m.Epoch)
	}
	if err := m.checkHistory(inc); err != nil {
		return nil, Errorf(Invalid, "the increment for epoch %d %v", inc.Epoch, err)
	}

	next := &Map{
		Cluster:    m.Cluster,
		Epoch:      inc.Epoch,
		Wire:       cmp.Or(inc.Wire, m.Wire),
		Settings:   *cmp.Or(inc.Settings, &m.Settings),
		Mons:       m.Mons,
		OSDs:       merge(m.OSDs, inc.OSDs, compareOSDs),
		LastPool:   m.LastPool,
		Topology:   cmp.Or(inc.Topology, m.Topology),
		FenceFloor: max(inc.FenceFloor, m.FenceFloor),
	}
	if len(inc.Mons) > 0 {
		next.Mons = merge(nil, inc.Mons, compareMons)
	}
	for _, p := range inc.Pools {
		next.LastPool = max(next.LastPool, p.ID)
	}
	gone := setOf(inc.RemovedPools)
	next.Pools = without(merge(m.Pools, inc.Pools, comparePools), func(p Pool) bool { return gone[p.ID] })

	next.Snapshots = merge(m.Snapshots, inc.Snapshots, compareSnapshots)
	if len(gone)+len(inc.RemovedSnapshots) > 0 {
		ended := merge(nil, inc.RemovedSnapshots, compareSnapshots)
		next.Snapshots = without(next.Snapshots, func(s Snapshot) bool {
			_, found := slices.BinarySearchFunc(ended, s, compareSnapshots)
			return found || gone[s.Pool]
		})
	}
	if err := m.checkSnapshotHistory(next, inc); err != nil {
		return nil, Errorf(Invalid, "the increment for epoch %d %v", inc.Epoch, err)
	}

	removed := setOf(inc.RemovedStandIns)
	standIns := without(m.StandIns, func(s StandIn) bool { return removed[s.PG] || !next.HasPG(s.PG) })
	next.StandIns = merge(standIns, inc.StandIns, compareStandIns)

	removed = setOf(inc.RemovedReplacements)
	replacements := without(m.Replacements, func(r Replacement) bool { return removed[r.PG] || !next.HasPG(r.PG) })
	next.Replacements = merge(replacements, inc.Replacements, compareReplacements)

	next.Fences = without(merge(m.Fences, inc.Fences, compareFences), func(f Fence) bool { return f.Epoch <= next.FenceFloor })

	if err := next.Validate(); err != nil {
		return nil, err
	}
	next.inherit(m, inc)
	return next, nil
}

// checkHistory finds the faults that the resulting map would not show.
func (m *Map) checkHistory(inc *Increment) error {
	if inc.FenceFloor != 0 && inc.FenceFloor < m.FenceFloor {
		return fmt.Errorf("lowers the fence floor from %d to %d", m.FenceFloor, inc.FenceFloor)
	}
	for _, f := range inc.Fences {
		if f.Epoch <= m.FenceFloor {
			return fmt.Errorf("fences a session in epoch %d, which is not above the floor, %d", f.Epoch, m.FenceFloor)
		}
	}
	for _, p := range inc.Pools {
		if p.ID <= m.LastPool && m.Pool(p.ID) == nil {
			return fmt.Errorf("uses pool id %d again", p.ID)
		}
	}
	for _, id := range inc.RemovedPools {
		if m.Pool(id) == nil {
			return fmt.Errorf("removes pool %d, which does not exist", id)
		}
	}
	return nil
}

// merge returns the sorted list with changes added, each in place of its equal.
// Changes that equal each other are all kept, for Validate to refuse.
func merge[T any](list, changes []T, compare func(a, b T) int) []T {
	if len(changes) == 0 {
		return list
	}
	merged := make([]T, 0, len(list)+len(changes))
	for _, change := range slices.SortedFunc(slices.Values(changes), compare) {
		i, found := slices.BinarySearchFunc(list, change, compare)
		merged = append(append(merged, list[:i]...), change)
		if found {
			i++
		}
		list = list[i:]
	}
	return slices.Clip(append(merged, list...))
}

// without leaves list as it is, since older maps share it.
func without[T any](list []T, drop func(T) bool) []T {
	if !slices.ContainsFunc(list, drop) {
		return list
	}
	if kept := slices.DeleteFunc(slices.Clone(list), drop); len(kept) > 0 {
		return slices.Clip(kept)
	}
	return nil
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, v := range list {
		set[v] = true
	}
	return set
}
