package clustermap

import (
	"slices"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// A poolCache holds what has been computed for one pool. Epochs that agree on
// the inputs of a table share it, and whichever is asked first fills a slot.
// Racing callers compute the same value, so it does not matter who wins.
type poolCache struct {
	placer    *lazy[placement.Placer]
	locations *lazy[locations]
	primaries *lazy[primaries]
}

// A location is where one PG belongs. It never changes.
type location struct {
	drawn, placed []rados.OSDID
	margin        placing.Margin
}

type locations []atomic.Pointer[location]

// primaries holds each PG's primary plus primaryBias, so that zero, which no
// OSD and not NoOSD gives, means not computed.
type primaries []atomic.Uint32

const primaryBias = 2

// lazy is a value that is built on first use, without a lock.
type lazy[T any] struct{ value atomic.Pointer[T] }

func (l *lazy[T]) get(build func() *T) *T {
	if v := l.value.Load(); v != nil {
		return v
	}
	l.value.CompareAndSwap(nil, build())
	return l.value.Load()
}

// A drawing is what a pool's placer depends on.
type drawing struct {
	rule string
	size int
}

func (p *Pool) drawing() drawing { return drawing{p.Rule, p.Size} }

func (m *Map) poolCaches() []poolCache {
	if caches := m.caches.Load(); caches != nil {
		return *caches
	}
	caches := m.newCaches(map[drawing]*lazy[placement.Placer]{})
	m.caches.CompareAndSwap(nil, &caches)
	return *m.caches.Load()
}

// newCaches adds to placers those that it lacks.
func (m *Map) newCaches(placers map[drawing]*lazy[placement.Placer]) []poolCache {
	caches := make([]poolCache, len(m.Pools))
	for i := range caches {
		d := m.Pools[i].drawing()
		if placers[d] == nil {
			placers[d] = new(lazy[placement.Placer])
		}
		caches[i] = poolCache{placers[d], new(lazy[locations]), new(lazy[primaries])}
	}
	return caches
}

// poolPlacer is nil only in a map that fails Validate.
func (m *Map) poolPlacer(i int) *placement.Placer {
	return m.poolCaches()[i].placer.get(func() *placement.Placer {
		placer, _ := m.placer(m.Pools[i].Rule, m.Pools[i].Size)
		return placer
	})
}

// inherit takes over what prev has computed, as far as it holds for m. It must
// run before m is in use.
func (m *Map) inherit(prev *Map) {
	sameIn, sameUp := sameOSDs(m.OSDs, prev.OSDs)
	samePlacers := sameIn && m.Topology == prev.Topology
	old, placers := prev.poolCaches(), map[drawing]*lazy[placement.Placer]{}
	moved, led := map[rados.PoolID][]rados.PGID{}, map[rados.PoolID][]rados.PGID{}
	if samePlacers {
		for j := range prev.Pools {
			placers[prev.Pools[j].drawing()] = old[j].placer
		}
	} else { // The rule may now allow other exceptions than before.
		differing(moved, m.Replacements, nil)
		differing(moved, m.Leads, nil)
	}
	differing(moved, m.Replacements, prev.Replacements)
	differing(moved, m.Leads, prev.Leads)
	differing(led, m.StandIns, prev.StandIns)
	caches := m.newCaches(placers)
	m.caches.Store(&caches)

	differences := map[drawing]placing.Difference{}
	for i := range m.Pools {
		p := &m.Pools[i]
		j, ok := prev.findPool(p.ID)
		if !ok || prev.Pools[j].drawing() != p.drawing() || prev.Pools[j].PGBits != p.PGBits {
			continue
		}
		if samePlacers && moved[p.ID] == nil {
			caches[i].locations = old[j].locations
			if sameUp && led[p.ID] == nil && prev.Pools[j].PendingBits == p.PendingBits {
				caches[i].primaries = old[j].primaries
			}
		} else if table := old[j].locations.value.Load(); table != nil {
			if differences[p.drawing()] == nil {
				differences[p.drawing()] = placing.Of(m.poolPlacer(i)).Since(prev.poolPlacer(j))
			}
			caches[i].locations.value.Store(m.carryOver(i, *table, differences[p.drawing()], moved[p.ID]))
		}
	}
}

// carryOver returns the table of a pool with the draws of old that still hold,
// and with the exceptions of the moved PGs applied anew.
func (m *Map) carryOver(i int, old locations, d placing.Difference, moved []rados.PGID) *locations {
	pool, table := &m.Pools[i], make(locations, len(old))
	for n := range old {
		if l := old[n].Load(); l != nil && !d.Affects(uint32(pool.ID), uint64(pool.PG(n).Start), l.margin) {
			table[n].Store(l)
		}
	}
	for _, pg := range slices.Compact(moved) {
		if l := table[pg.Index()].Load(); l != nil {
			table[pg.Index()].Store(m.newLocation(m.poolPlacer(i), pg, l.drawn, l.margin))
		}
	}
	return &table
}

// sameOSDs reports whether two lists agree on which OSDs are in, and on which are up and slow.
func sameOSDs(a, b []OSD) (in, up bool) {
	if len(a) != len(b) {
		return false, false
	}
	up = true
	for i := range a {
		if a[i].ID != b[i].ID || a[i].In != b[i].In {
			return false, false
		}
		up = up && a[i].Up == b[i].Up && a[i].Yields() == b[i].Yields()
	}
	return true, up
}
