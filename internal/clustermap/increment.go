package clustermap

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// Increment is the difference between two consecutive epochs of the map. A zero
// field changes nothing. Lists may be in any order, but name nothing twice.
type Increment struct {
	Epoch    rados.Epoch // The one that it leads to.
	Wire     rados.WireMode
	Settings *rados.Settings // All of them.
	Mons     []Mon           // All of them.
	OSDs     []OSD           // New or changed.
	Topology *placement.Topology

	// The exceptions that name them go with them. The topology must no longer have them.
	RemovedOSDs []rados.OSDID `msgpack:",omitempty"`

	// A pool's exceptions go with it. When the number of its PGs changes, the
	// replacements and the lead of each pass to the new PG of the same Start, if any.
	Pools        []Pool // New or changed.
	RemovedPools []rados.PoolID

	// Their pool is in Pools too. A pool's snapshots go with it.
	Snapshots        []Snapshot
	RemovedSnapshots []Snapshot // Only Pool, Set and ID count.

	// Removal comes first, so a PG may be both removed and set.
	StandIns            []StandIn // New or changed.
	RemovedStandIns     []rados.PGID
	Replacements        []Replacement // New, or changed in To.
	RemovedReplacements []rados.PGID  // These PGs lose all of theirs.
	Leads               []Lead        `msgpack:",omitempty"` // New or changed.
	RemovedLeads        []rados.PGID  `msgpack:",omitempty"`

	Keys        []Key       `msgpack:",omitempty"` // New or changed.
	RevokedKeys []KeySerial `msgpack:",omitempty"`

	Fences     []Fence
	FenceFloor rados.Epoch // Fences up to here are dropped.
}

// Apply returns the map of the next epoch, and changes neither m nor inc. It
// refuses an increment for any other epoch, and one that leads to an invalid map.
// Its errors match Invalid.
func (m *Map) Apply(inc *Increment) (*Map, error) { return m.Reapply(inc, m) }

// Reapply is Apply for an increment that has grown since it gave draft. The
// result is the same, and takes over the placements that draft has computed.
func (m *Map) Reapply(inc *Increment, draft *Map) (*Map, error) {
	if inc == nil {
		return nil, rados.Errorf(rados.Invalid, "the increment after epoch %d is missing", m.Epoch)
	}
	if inc.Epoch != m.Epoch+1 {
		return nil, rados.Errorf(rados.Invalid, "the increment for epoch %d does not follow epoch %d", inc.Epoch, m.Epoch)
	}
	if err := m.checkHistory(inc); err != nil {
		return nil, rados.Errorf(rados.Invalid, "the increment for epoch %d %v", inc.Epoch, err)
	}

	next := &Map{
		Cluster:     m.Cluster,
		Epoch:       inc.Epoch,
		Wire:        cmp.Or(inc.Wire, m.Wire),
		Settings:    *cmp.Or(inc.Settings, &m.Settings),
		Mons:        m.Mons,
		LastMon:     m.LastMon,
		LastKey:     m.LastKey,
		GapFrom:     m.GapFrom,
		GapTo:       m.GapTo,
		OSDs:        merge(m.OSDs, inc.OSDs, compareOSDs),
		RemovedOSDs: merge(m.RemovedOSDs, inc.RemovedOSDs, cmp.Compare),
		LastPool:    m.LastPool,
		Topology:    cmp.Or(inc.Topology, m.Topology),
		FenceFloor:  max(inc.FenceFloor, m.FenceFloor),
	}
	if len(inc.Mons) > 0 {
		next.Mons = merge(nil, inc.Mons, compareMons)
		next.LastMon = max(m.LastMon, next.Mons[len(next.Mons)-1].ID)
	}
	next.Keys = without(merge(m.Keys, inc.Keys, compareKeys), func(k Key) bool { return slices.Contains(inc.RevokedKeys, k.Serial) })
	for _, k := range inc.Keys {
		next.LastKey = max(next.LastKey, k.Serial)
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
		return nil, rados.Errorf(rados.Invalid, "the increment for epoch %d %v", inc.Epoch, err)
	}

	if len(inc.RemovedOSDs) > 0 {
		next.OSDs = without(next.OSDs, func(o OSD) bool { return slices.Contains(inc.RemovedOSDs, o.ID) })
	}
	next.takeExceptions(m, inc)

	next.Fences = without(merge(m.Fences, inc.Fences, compareFences), func(f Fence) bool { return f.Epoch <= next.FenceFloor })

	if err := next.Validate(); err != nil {
		return nil, err
	}
	next.inherit(draft)
	return next, nil
}

// takeExceptions gives m, which has its OSDs and pools, what inc makes of prev's exceptions.
func (m *Map) takeExceptions(prev *Map, inc *Increment) {
	m.StandIns, m.Replacements, m.Leads = prev.StandIns, prev.Replacements, prev.Leads
	if len(inc.Pools)+len(inc.RemovedPools)+len(inc.RemovedOSDs) > 0 {
		gone := setOf(inc.RemovedOSDs)
		if slices.ContainsFunc(inc.Pools, func(p Pool) bool { was := prev.Pool(p.ID); return was != nil && was.PGBits != p.PGBits }) {
			m.Replacements, m.Leads = slices.Clone(m.Replacements), slices.Clone(m.Leads)
			for i := range m.Replacements {
				m.resize(&m.Replacements[i].PG)
			}
			for i := range m.Leads {
				m.resize(&m.Leads[i].PG)
			}
		}
		m.StandIns = without(m.StandIns, func(s StandIn) bool { return !m.HasPG(s.PG) || gone[s.Primary] })
		m.Replacements = without(m.Replacements, func(r Replacement) bool { return !m.HasPG(r.PG) || gone[r.From] || gone[r.To] })
		m.Leads = without(m.Leads, func(l Lead) bool { return !m.HasPG(l.PG) || gone[l.OSD] })
	}
	m.StandIns = merge(withoutPGs(m.StandIns, inc.RemovedStandIns), inc.StandIns, compareStandIns)
	m.Replacements = merge(withoutPGs(m.Replacements, inc.RemovedReplacements), inc.Replacements, compareReplacements)
	m.Leads = merge(withoutPGs(m.Leads, inc.RemovedLeads), inc.Leads, compareLeads)
}

// resize gives pg the length that the PGs of its pool have.
func (m *Map) resize(pg *rados.PGID) {
	if pool := m.Pool(pg.Pool); pool != nil {
		pg.Bits = pool.PGBits
	}
}

// SwapExceptions adds to inc, which has no replacements or leads yet, what makes
// two OSDs trade roles in all of m's. If they also trade their keys, weights and
// places in the topology, each gets exactly the other's PGs.
func (m *Map) SwapExceptions(inc *Increment, a, b rados.OSDID) {
	swap := func(id rados.OSDID) rados.OSDID {
		switch id {
		case a:
			return b
		case b:
			return a
		}
		return id
	}
	for rest := m.Replacements; len(rest) > 0; {
		pg := rest[0].PG
		own := ofPG(rest, pg)
		rest = rest[len(own):]
		if slices.ContainsFunc(own, func(r Replacement) bool { return swap(r.From) != r.From || swap(r.To) != r.To }) {
			inc.RemovedReplacements = append(inc.RemovedReplacements, pg)
			for _, r := range own {
				inc.Replacements = append(inc.Replacements, Replacement{pg, swap(r.From), swap(r.To)})
			}
		}
	}
	for _, l := range m.Leads {
		if to := swap(l.OSD); to != l.OSD {
			inc.Leads = append(inc.Leads, Lead{l.PG, to})
		}
	}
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
	for _, k := range inc.Keys {
		if m.KeyRevoked(k.Serial) {
			return fmt.Errorf("uses key serial %d again", k.Serial)
		}
	}
	for _, id := range inc.RemovedOSDs {
		if id < 0 || m.Removed(id) { // One that got its id and never booted may be removed.
			return fmt.Errorf("removes osd.%d, which does not exist", id)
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
