package rados

import (
	"slices"
	"sync/atomic"

	"github.com/shoal-storage/shoal/placement"
)

// Placement returns the OSDs that should hold pg, in order of preference, after
// replacements. It has OSDs that are down, but none that is out, and is short if
// the rule cannot be met. It is nil for a PG that the map does not have.
func (m *Map) Placement(pg PGID) []OSDID {
	i, ok := m.findPG(pg)
	if !ok {
		return nil
	}
	pg = m.Pools[i].Anchor(pg)
	table := m.poolCaches()[i].placements.get(func() *placements { return m.newPlacements(&m.Pools[i]) })
	slot := &table.byPG[pg.Index()]
	if osds := slot.Load(); osds != nil {
		return *osds
	}
	var osds []OSDID
	if table.placer != nil {
		osds = table.placer.Place(make([]OSDID, 0, m.Pools[i].Size), uint32(pg.Pool), uint64(pg.Start))
		m.replace(pg, osds)
	}
	osds = slices.Clip(osds) // A caller's append must not write into the cache.
	slot.Store(&osds)
	return osds
}

// replace applies the replacements of pg, apart from those that have lost their
// meaning: From is not placed, or To is out or placed already.
func (m *Map) replace(pg PGID, osds []OSDID) {
	i, _ := slices.BinarySearchFunc(m.Replacements, pg, func(r Replacement, pg PGID) int { return r.PG.Compare(pg) })
	for _, r := range m.Replacements[i:] {
		if r.PG != pg {
			break
		}
		if at := slices.Index(osds, r.From); at >= 0 && m.in(r.To) && !slices.Contains(osds, r.To) {
			osds[at] = r.To
		}
	}
}

// ComputedPrimary returns the first OSD of pg's placement that is up and not
// slow, or else the first that is up, or else NoOSD.
func (m *Map) ComputedPrimary(pg PGID) OSDID {
	primary := NoOSD
	for _, id := range m.Placement(pg) {
		switch o := m.OSD(id); {
		case !o.Up:
		case !o.Slow:
			return id
		case primary == NoOSD:
			primary = id
		}
	}
	return primary
}

// Primary returns the OSD that leads pg: its stand-in if it has one, or else its
// computed primary. After the first call for a PG it takes no lock and allocates
// nothing.
func (m *Map) Primary(pg PGID) OSDID {
	i, ok := m.findPG(pg)
	if !ok {
		return NoOSD
	}
	table := m.poolCaches()[i].primaries.get(func() *primaries {
		table := make(primaries, m.Pools[i].PGs())
		return &table
	})
	slot := &(*table)[pg.Index()]
	if v := slot.Load(); v != 0 {
		return OSDID(v - primaryBias)
	}
	var primary OSDID
	if at, ok := slices.BinarySearchFunc(m.StandIns, StandIn{PG: pg}, compareStandIns); ok {
		primary = m.StandIns[at].Primary
	} else {
		primary = m.ComputedPrimary(pg)
	}
	slot.Store(uint32(primary) + primaryBias)
	return primary
}

// CheckPlaceable returns nil if a rule gives every PG size copies on the OSDs
// that are in. Otherwise the error says why not, and matches Invalid.
func (m *Map) CheckPlaceable(rule string, size int) error {
	placer, err := m.placer(rule, size)
	if err == nil {
		err = placer.Check()
	}
	if err != nil {
		return Errorf(Invalid, "%v", err)
	}
	return nil
}

func (m *Map) placer(rule string, size int) (*placement.Placer, error) {
	if m.Topology == nil {
		return nil, errNoTopology
	}
	return m.Topology.Placer(rule, size, m.in)
}

// A poolCache holds what has been computed for one pool. Epochs that agree on
// the inputs of a table share it, and whichever is asked first fills a slot.
// Racing callers compute the same value, so it does not matter who wins.
type poolCache struct {
	placements *lazy[placements]
	primaries  *lazy[primaries]
}

type placements struct {
	placer *placement.Placer // Nil only in a map that fails Validate.
	byPG   []atomic.Pointer[[]OSDID]
}

// primaries holds each PG's primary plus primaryBias, so that zero, which no
// OSD and not NoOSD gives, means not computed.
type primaries []atomic.Uint32

const primaryBias = 2

func (m *Map) newPlacements(p *Pool) *placements {
	table := &placements{byPG: make([]atomic.Pointer[[]OSDID], p.PGs())}
	if placer, err := m.placer(p.Rule, p.Size); err == nil {
		table.placer = placer
	}
	return table
}

// lazy is a value that is built on first use, without a lock.
type lazy[T any] struct{ value atomic.Pointer[T] }

func (l *lazy[T]) get(build func() *T) *T {
	if v := l.value.Load(); v != nil {
		return v
	}
	l.value.CompareAndSwap(nil, build())
	return l.value.Load()
}

func (m *Map) poolCaches() []poolCache {
	if caches := m.caches.Load(); caches != nil {
		return *caches
	}
	caches := make([]poolCache, len(m.Pools))
	for i := range caches {
		caches[i] = poolCache{new(lazy[placements]), new(lazy[primaries])}
	}
	m.caches.CompareAndSwap(nil, &caches)
	return *m.caches.Load()
}

// inherit shares with prev the tables whose inputs inc leaves alone. It must run
// before m is in use.
func (m *Map) inherit(prev *Map, inc *Increment) {
	if m.Topology != prev.Topology {
		return
	}
	sameLeaders := true
	for _, o := range inc.OSDs {
		var was OSD
		if old := prev.OSD(o.ID); old != nil {
			was = *old
		}
		if o.In != was.In {
			return
		}
		sameLeaders = sameLeaders && o.Up == was.Up && o.Slow == was.Slow
	}

	moved, led := map[PoolID]bool{}, map[PoolID]bool{}
	for _, r := range inc.Replacements {
		moved[r.PG.Pool] = true
	}
	for _, pg := range inc.RemovedReplacements {
		moved[pg.Pool] = true
	}
	for _, s := range inc.StandIns {
		led[s.PG.Pool] = true
	}
	for _, pg := range inc.RemovedStandIns {
		led[pg.Pool] = true
	}

	caches, old := m.poolCaches(), prev.poolCaches()
	for i, p := range m.Pools {
		j, ok := prev.findPool(p.ID)
		if !ok || moved[p.ID] {
			continue
		}
		if was := &prev.Pools[j]; was.Rule != p.Rule || was.Size != p.Size || was.PGBits != p.PGBits || was.PendingBits != p.PendingBits {
			continue
		}
		caches[i].placements = old[j].placements
		if sameLeaders && !led[p.ID] {
			caches[i].primaries = old[j].primaries
		}
	}
}
