package balance

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/rados"
)

// A pg's lists are shared with maps, so they are replaced and never changed.
type pg struct {
	id      rados.PGID
	drawn   []rados.OSDID
	before  []rados.OSDID // Its placement before the change, if it had one of its own.
	members []rados.OSDID
	osds    []rados.OSDID // Parallel to drawn.
	lead    rados.OSDID
	fixed   bool // No copy moves for the sake of balance.
}

// readPG starts a PG where it was before, as far as the rule allows.
func (p *planner) readPG(pool *pool, id rados.PGID, replacements []clustermap.Replacement) pg {
	g := pg{id: id, drawn: p.m.Drawn(id), lead: rados.NoOSD}
	if was := p.Before.Pool(id.Pool); was != nil && (p.Holed == nil || !p.Holed(id)) {
		if old := was.Anchor(was.PG(int(id.Start >> (64 - was.PGBits)))); old.Start == id.Start {
			g.before = p.Before.Placement(old)
		}
	}
	var history History
	if p.History != nil {
		history = p.History(id)
	}
	g.members, g.fixed = history.Members, history.Damaged
	if g.osds = g.drawn; len(replacements) > 0 {
		osds := slices.Clone(g.drawn)
		for _, r := range replacements {
			if at := slices.Index(g.drawn, r.From); at >= 0 {
				osds[at] = r.To
			}
		}
		if g.kept(osds) == len(osds) && placing.Of(pool.placer).Allows(g.drawn, osds) {
			g.osds = osds
		}
	}
	if g.kept(g.osds) < min(len(g.before), len(g.osds)) {
		g.stay(pool)
	}
	for _, id := range history.Homes {
		if was, is := p.Before.OSD(id), p.m.OSD(id); (was == nil || !was.In) && is != nil && is.In {
			g.giveBack(pool, id, history.Homes)
		}
	}
	return g
}

// giveBack puts an OSD in the place of the one that came to the PG last.
func (g *pg) giveBack(pool *pool, id rados.OSDID, homes []rados.OSDID) {
	if slices.Contains(g.osds, id) {
		return
	}
	arrival := func(o rados.OSDID) uint { return uint(slices.Index(homes, o)) } // The highest if it is not among them.
	for _, heir := range slices.SortedStableFunc(slices.Values(g.osds), func(a, b rados.OSDID) int { return cmp.Compare(arrival(b), arrival(a)) }) {
		// The whole placement counts as one part, since the rule has the last word.
		if osds := g.with(nil, &part{end: len(g.osds)}, heir, id); placing.Of(pool.placer).Allows(g.drawn, osds) {
			g.osds = osds
			return
		}
	}
}

// kept counts the OSDs of a placement that the PG was placed on before.
func (g *pg) kept(osds []rados.OSDID) (n int) {
	for _, id := range osds {
		if slices.Contains(g.before, id) {
			n++
		}
	}
	return n
}

// stay puts former OSDs in the places of newly drawn ones.
func (g *pg) stay(pool *pool) {
	g.osds = slices.Clone(g.drawn)
	for again := true; again; { // One that returns may clear the way for another.
		again = false
		for _, id := range g.before {
			for at := 0; at < len(g.osds) && !slices.Contains(g.osds, id); at++ {
				if fresh := g.osds[at]; !slices.Contains(g.before, fresh) {
					if g.osds[at] = id; placing.Of(pool.placer).Allows(g.drawn, g.osds) {
						again = true
					} else {
						g.osds[at] = fresh
					}
				}
			}
		}
	}
	// Some can only return together, as the two copies in one rack.
	if g.kept(g.osds) < len(g.osds) && placing.Of(pool.placer).Allows(g.drawn, g.before) {
		g.osds = g.before
	}
}

// has reports whether a copy on an OSD needs no move that is not under way already.
func (g *pg) has(id rados.OSDID) bool {
	return slices.Contains(g.before, id) || slices.Contains(g.members, id)
}

// with appends to dst the PG's OSDs after a move within a part. An OSD that was
// drawn for the part returns to its own position, where it needs no exception.
func (g *pg) with(dst []rados.OSDID, part *part, from, to rados.OSDID) []rados.OSDID {
	dst = append(dst, g.osds...)
	at := slices.Index(dst, from)
	dst[at] = to
	if home := slices.Index(g.drawn[part.first:part.end], to); home >= 0 {
		dst[at], dst[part.first+home] = dst[part.first+home], to
	}
	return dst
}

// exceptions appends the PG's replacements to dst, and returns its lead if that needs one.
func (g *pg) exceptions(dst []clustermap.Replacement) ([]clustermap.Replacement, rados.OSDID) {
	for i, id := range g.osds {
		if id != g.drawn[i] {
			dst = append(dst, clustermap.Replacement{PG: g.id, From: g.drawn[i], To: id})
		}
	}
	slices.SortFunc(dst, func(a, b clustermap.Replacement) int { return cmp.Compare(a.From, b.From) })
	if len(g.osds) > 0 && g.lead == g.osds[0] {
		return dst, rados.NoOSD
	}
	return dst, g.lead
}
