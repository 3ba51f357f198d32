package balance

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/rados"
)

// maxLeadPasses is far more than it takes: each pass moves many leads per OSD.
const maxLeadPasses = 16

// evenLeads gives each OSD its share of the primaries of each pool that a kind
// leads, and of all those together, as far as it has the copies for that. A PG
// keeps the lead that it had unless that is in the way.
func (p *planner) evenLeads(k *kind) {
	pools := slices.DeleteFunc(slices.Clone(p.pools), func(pool *pool) bool { return len(pool.kinds) == 0 || pool.kinds[0] != k })
	l := &leading{planner: p, kind: k, all: &kind{places: slices.Clone(k.places), weight: k.weight}}
	for i := range l.all.places {
		l.all.places[i].load = 0
	}
	var total uint64
	for _, pool := range pools {
		total += l.keepLeads(pool)
	}
	l.all.share(total)
	for _, pool := range pools {
		l.count(pool)
		l.evenPool(pool)
	}
	// Small pools may all round their shares up on the same OSDs. The newest give
	// way first, since they are the least likely to be in use.
	for pass, changed := 0, len(pools) > 1; pass < maxLeadPasses && changed && l.all.uneven(); pass++ {
		changed = false
		for _, pool := range slices.Backward(pools) {
			if l.count(pool); l.evenAll(pool) {
				l.evenPool(pool)
				changed = true
			}
		}
	}
}

// leading has the leads of one pool as the loads of its kind.
type leading struct {
	*planner
	*kind
	all *kind // The same places, with the leads of all pools.
}

// able returns the OSDs that the rule lets lead a PG.
func (pool *pool) able(g *pg) []rados.OSDID { return g.osds[:placing.Of(pool.placer).Leaders(g.osds)] }

// overall returns what all pools see of a place.
func (l *leading) overall(o *place) *place { return &l.all.places[l.at[l.index(o.id)]] }

// keepLeads starts each PG with the lead that it had, and counts those that have one.
func (l *leading) keepLeads(pool *pool) (n uint64) {
	for i := range pool.pgs {
		g := &pool.pgs[i]
		able := pool.able(g)
		if len(able) == 0 {
			continue
		}
		if g.lead = able[0]; len(g.before) > 0 && slices.Contains(able, g.before[0]) {
			g.lead = g.before[0]
		}
		if o := l.find(l.kind, g.lead); o != nil {
			l.overall(o).load++
			n++
		}
		if len(able) > 1 {
			pool.free = append(pool.free, g)
		}
	}
	return n
}

func (l *leading) count(pool *pool) {
	for i := range l.places {
		l.places[i].load = 0
	}
	var total uint64
	for i := range pool.pgs {
		if lead := pool.pgs[i].lead; lead != rados.NoOSD {
			if o := l.find(l.kind, lead); o != nil {
				o.load++
				total++
			}
		}
	}
	l.share(total)
}

// evenPool makes in its first pass only changes that help both OSDs.
func (l *leading) evenPool(pool *pool) {
	for pass, changed := 0, true; pass < maxLeadPasses && changed && l.uneven(); pass++ {
		changed = pass == 0
		for _, g := range pool.free {
			a := l.find(l.kind, g.lead)
			if pass == 0 && !a.over() {
				continue
			}
			changed = l.hand(pool, g, a, func(b *place) *place {
				if (b.under() || pass > 0 && a.over()) && improves(a.load, a.weight, b.load, b.weight, 1, 0) {
					return b
				}
				return nil
			}) || changed
		}
	}
}

// evenAll takes no OSD further than one from its share of the pool.
func (l *leading) evenAll(pool *pool) (changed bool) {
	for _, g := range pool.free {
		a := l.find(l.kind, g.lead)
		if a.load <= a.floor {
			continue
		}
		from := l.overall(a)
		changed = l.hand(pool, g, a, func(b *place) *place {
			if to := l.overall(b); b.load < b.ceil && improves(from.load, from.weight, to.load, to.weight, 1, 0) && (from.over() || to.under()) {
				return to
			}
			return nil
		}) || changed
	}
	return changed
}

// hand passes a's lead of g to the least loaded of those that may take it. For
// each such OSD, judge returns the place that has the load to go by.
func (l *leading) hand(pool *pool, g *pg, a *place, judge func(*place) *place) bool {
	if !a.up {
		return false
	}
	var best, least *place
	for _, id := range pool.able(g) {
		b := l.find(l.kind, id)
		if !b.up {
			continue
		}
		if o := judge(b); o != nil && (best == nil || compareRatios(2*o.load+1, o.weight, 2*least.load+1, least.weight) < 0) {
			best, least = b, o
		}
	}
	if best == nil {
		return false
	}
	a.load--
	l.overall(a).load--
	best.load++
	l.overall(best).load++
	g.lead = best.id
	return true
}
