package clustermap

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// Placement returns the OSDs that should hold pg, in order of preference, after
// its replacements and its lead. It has OSDs that are down, but none that is out,
// and is short if the rule cannot be met. It is nil for a PG that the map does not have.
func (m *Map) Placement(pg rados.PGID) []rados.OSDID { return m.locate(pg).placed }

// Drawn is Placement before any exception.
func (m *Map) Drawn(pg rados.PGID) []rados.OSDID { return m.locate(pg).drawn }

// Placer returns what draws the PGs of a pool, or nil if there is no such pool.
// Pools of one rule and size share it.
func (m *Map) Placer(pool rados.PoolID) *placement.Placer {
	i, ok := m.findPool(pool)
	if !ok {
		return nil
	}
	return m.poolPlacer(i)
}

var nowhere location

func (m *Map) locate(pg rados.PGID) *location {
	i, ok := m.findPG(pg)
	if !ok {
		return &nowhere
	}
	pool := &m.Pools[i]
	pg = pool.Anchor(pg)
	table := m.poolCaches()[i].locations.get(func() *locations {
		table := make(locations, pool.PGs())
		return &table
	})
	slot := &(*table)[pg.Index()]
	if l := slot.Load(); l != nil {
		return l
	}
	placer := m.poolPlacer(i)
	if placer == nil {
		return &nowhere
	}
	drawn, margin := placing.Of(placer).Draw(make([]rados.OSDID, 0, pool.Size), uint32(pg.Pool), uint64(pg.Start))
	l := m.newLocation(placer, pg, slices.Clip(drawn), margin) // A caller's append must not write into the cache.
	slot.Store(l)
	return l
}

func (m *Map) newLocation(placer *placement.Placer, pg rados.PGID, drawn []rados.OSDID, margin placing.Margin) *location {
	placed := replace(placer, drawn, ofPG(m.Replacements, pg))
	for _, lead := range ofPG(m.Leads, pg) {
		if at := slices.Index(placed, lead.OSD); at > 0 && at < placing.Of(placer).Leaders(placed) {
			placed = slices.Concat(placed[at:at+1], placed[:at], placed[at+1:])
		}
	}
	return &location{drawn: drawn, placed: slices.Clip(placed), margin: margin}
}

// replace applies all of a PG's replacements if the rule allows that, and
// otherwise each that it allows on top of those before.
func replace(placer *placement.Placer, drawn []rados.OSDID, list []Replacement) []rados.OSDID {
	if len(list) == 0 {
		return drawn
	}
	osds := slices.Clone(drawn)
	for _, r := range list {
		if at := slices.Index(drawn, r.From); at >= 0 {
			osds[at] = r.To
		}
	}
	if placing.Of(placer).Allows(drawn, osds) {
		return osds
	}
	copy(osds, drawn)
	for _, r := range list {
		if at := slices.Index(drawn, r.From); at >= 0 {
			if osds[at] = r.To; !placing.Of(placer).Allows(drawn, osds) {
				osds[at] = r.From
			}
		}
	}
	return osds
}

// ComputedPrimary returns the first OSD of pg's placement that is up and does
// not yield, or else the first that is up, or else NoOSD.
func (m *Map) ComputedPrimary(pg rados.PGID) rados.OSDID {
	primary := rados.NoOSD
	for _, id := range m.Placement(pg) {
		switch o := m.OSD(id); {
		case !o.Up:
		case !o.Yields():
			return id
		case primary == rados.NoOSD:
			primary = id
		}
	}
	return primary
}

// Primary returns the OSD that leads pg: its stand-in if it has one, or else its
// computed primary. After the first call for a PG it takes no lock and allocates
// nothing.
func (m *Map) Primary(pg rados.PGID) rados.OSDID {
	i, ok := m.findPG(pg)
	if !ok {
		return rados.NoOSD
	}
	table := m.poolCaches()[i].primaries.get(func() *primaries {
		table := make(primaries, m.Pools[i].PGs())
		return &table
	})
	slot := &(*table)[pg.Index()]
	if v := slot.Load(); v != 0 {
		return rados.OSDID(v - primaryBias)
	}
	var primary rados.OSDID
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
		return rados.Errorf(rados.Invalid, "%v", err)
	}
	return nil
}

func (m *Map) placer(rule string, size int) (*placement.Placer, error) {
	if m.Topology == nil {
		return nil, errNoTopology
	}
	return m.Topology.Placer(rule, size, m.in)
}
