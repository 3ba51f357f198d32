// Package clustermap is the cluster map, which the monitors publish and all others
// follow: its contents, how one epoch leads to the next, and where it puts each PG.
package clustermap

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// Mon is a monitor as the map lists it.
type Mon struct {
	ID      rados.MonID
	Addr    string
	Host    string `msgpack:",omitempty"` // Empty in a lab.
	Learner bool   `msgpack:",omitempty"` // It is new, and has no vote until it has caught up.
}

// OSD is a storage daemon as the map lists it.
type OSD struct {
	ID     rados.OSDID
	Disk   rados.UUID // Of its device's label: a wiped disk cannot pass for the old one.
	Addr   string
	Up     bool
	In     bool        // Placement may choose it.
	Slow   bool        // It keeps its copies, and leads only where nobody else can.
	UpFrom rados.Epoch // When it last booted.
	Reason string      // Why it is down or slow.
	// Floor is the highest ballot given out before the OSD was last rebuilt or
	// declared lost. It may have forgotten promises up to there, so it makes none.
	Floor rados.Ballot

	Maintenance bool        `msgpack:",omitempty"` // Its host may be stopped at any time, and it is not marked out for that.
	Replaced    bool        `msgpack:",omitempty"` // It has given its place to Successor, and been out since.
	Successor   rados.OSDID `msgpack:",omitempty"`
}

// Yields reports whether o leads only where nobody else can.
func (o *OSD) Yields() bool { return o.Slow || o.Maintenance }

// StandIn names a PG's primary where that is not the computed one.
type StandIn struct {
	PG      rados.PGID
	Primary rados.OSDID // NoOSD when no member is up.
}

// Replacement moves one copy of a PG away from where the rule puts it.
type Replacement struct {
	PG       rados.PGID
	From, To rados.OSDID
}

// Lead puts one of a PG's OSDs first, so that it is the primary.
type Lead struct {
	PG  rados.PGID
	OSD rados.OSDID
}

// Map is one epoch of the cluster map. It never changes once in use, and is
// safe for concurrent use. It caches what it computes, so it must not be copied:
// Apply makes the next one. What its methods return is shared and read-only.
type Map struct {
	Cluster      rados.UUID
	Epoch        rados.Epoch
	Wire         rados.WireMode
	Settings     rados.Settings
	Mons         []Mon         // By ID.
	LastMon      rados.MonID   // The highest id given out: a lower one that is not listed was removed.
	Keys         []Key         // By Serial.
	LastKey      KeySerial     // Likewise: a lower one that is not listed was revoked.
	OSDs         []OSD         // By ID.
	RemovedOSDs  []rados.OSDID // Ascending. These ids are never used again.
	Pools        []Pool        // By ID.
	LastPool     rados.PoolID  // The highest id given out: a lower one that is not listed was removed.
	Snapshots    []Snapshot    // By Pool, then Set, then ID.
	Topology     *placement.Topology
	StandIns     []StandIn     // By PG.
	Replacements []Replacement // By PG, then From.
	Leads        []Lead        // By PG.
	Fences       []Fence       // By Session.
	FenceFloor   rados.Epoch   // Fences up to here are forgotten, so ops from older epochs are refused.

	// The epochs strictly between these were lost with the monitors' quorum. A client
	// that has seen one may count on a fence that is gone, so its sessions end.
	GapFrom, GapTo rados.Epoch

	caches atomic.Pointer[[]poolCache] // Parallel to Pools.
}

// Mon returns the monitor of that id, or nil.
func (m *Map) Mon(id rados.MonID) *Mon {
	if i, ok := slices.BinarySearchFunc(m.Mons, Mon{ID: id}, compareMons); ok {
		return &m.Mons[i]
	}
	return nil
}

// MonRemoved reports whether a monitor was removed for good.
func (m *Map) MonRemoved(id rados.MonID) bool { return id <= m.LastMon && m.Mon(id) == nil }

// MonAddrs lists where the monitors listen.
func (m *Map) MonAddrs() []string {
	addrs := make([]string, len(m.Mons))
	for i, mon := range m.Mons {
		addrs[i] = mon.Addr
	}
	return addrs
}

// OSD returns the OSD of that id, or nil.
func (m *Map) OSD(id rados.OSDID) *OSD {
	// Ids are dense until an OSD is removed.
	if id >= 0 && int(id) < len(m.OSDs) && m.OSDs[id].ID == id {
		return &m.OSDs[id]
	}
	i, ok := slices.BinarySearchFunc(m.OSDs, id, func(o OSD, id rados.OSDID) int { return cmp.Compare(o.ID, id) })
	if !ok {
		return nil
	}
	return &m.OSDs[i]
}

// Up reports whether an OSD exists and is up.
func (m *Map) Up(id rados.OSDID) bool {
	o := m.OSD(id)
	return o != nil && o.Up
}

// Removed reports whether an OSD was removed for good.
func (m *Map) Removed(id rados.OSDID) bool {
	_, ok := slices.BinarySearch(m.RemovedOSDs, id)
	return ok
}

func (m *Map) in(id rados.OSDID) bool {
	o := m.OSD(id)
	return o != nil && o.In
}

// Pool returns the pool of that id, or nil.
func (m *Map) Pool(id rados.PoolID) *Pool {
	i, ok := m.findPool(id)
	if !ok {
		return nil
	}
	return &m.Pools[i]
}

// findPool is on the path of every op, where a search through a callback that
// copies pools would cost more than the rest of Primary.
func (m *Map) findPool(id rados.PoolID) (int, bool) {
	lo, hi := 0, len(m.Pools)
	for lo < hi {
		if mid := (lo + hi) / 2; m.Pools[mid].ID < id {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo, lo < len(m.Pools) && m.Pools[lo].ID == id
}

// PoolNamed returns the pool of that name, or nil.
func (m *Map) PoolNamed(name string) *Pool {
	for i := range m.Pools {
		if m.Pools[i].Name == name {
			return &m.Pools[i]
		}
	}
	return nil
}

// HasPG reports whether pg is one of the PGs that its pool has in this epoch.
func (m *Map) HasPG(pg rados.PGID) bool {
	_, ok := m.findPG(pg)
	return ok
}

// findPG returns the index of the pool that has pg.
func (m *Map) findPG(pg rados.PGID) (int, bool) {
	i, ok := m.findPool(pg.Pool)
	return i, ok && pg.Bits == m.Pools[i].PGBits && pg.Start<<pg.Bits == 0
}

// The orders of the map's lists.

func compareMons(a, b Mon) int         { return cmp.Compare(a.ID, b.ID) }
func compareOSDs(a, b OSD) int         { return cmp.Compare(a.ID, b.ID) }
func comparePools(a, b Pool) int       { return cmp.Compare(a.ID, b.ID) }
func compareStandIns(a, b StandIn) int { return a.PG.Compare(b.PG) }
func compareLeads(a, b Lead) int       { return a.PG.Compare(b.PG) }
func compareFences(a, b Fence) int     { return cmp.Compare(a.Session, b.Session) }
func compareReplacements(a, b Replacement) int {
	return cmp.Or(a.PG.Compare(b.PG), cmp.Compare(a.From, b.From))
}
