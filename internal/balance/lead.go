package balance

import "slices"

// evenLeads gives each OSD its share of a pool's primaries, as far as it has the
// copies for that. A PG keeps the lead that it had unless that is in the way.
func (p *planner) evenLeads(pool *pool) {
	if len(pool.kinds) == 0 {
		return
	}
	k := pool.kinds[0]
	for i := range k.places {
		k.places[i].load = 0
	}
	var free []*pg // Those that have a choice.
	var total uint64
	for i := range pool.pgs {
		g := &pool.pgs[i]
		able := g.osds[:pool.placer.Leaders(g.osds)]
		if len(able) == 0 {
			continue
		}
		if g.lead = able[0]; len(g.before) > 0 && slices.Contains(able, g.before[0]) {
			g.lead = g.before[0]
		}
		if o := p.find(k, g.lead); o != nil {
			o.load++
			total++
		}
		if len(able) > 1 {
			free = append(free, g)
		}
	}
	k.share(total)
	uneven := func(o place) bool { return o.over() || o.under() }
	// The first pass makes only changes that help both OSDs.
	for pass, changed := 0, true; pass < maxLeadPasses && changed && slices.ContainsFunc(k.places, uneven); pass++ {
		changed = pass == 0
		for _, g := range free {
			changed = p.handLead(pool, g, pass == 0) || changed
		}
	}
}

// maxLeadPasses is far more than it takes: each pass moves many leads per OSD.
const maxLeadPasses = 16

func (p *planner) handLead(pool *pool, g *pg, both bool) bool {
	a := p.find(pool.kinds[0], g.lead)
	if !a.up || both && !a.over() {
		return false
	}
	var best *place
	for _, id := range g.osds[:pool.placer.Leaders(g.osds)] {
		b := p.find(pool.kinds[0], id)
		if !b.up || !b.under() && (both || !a.over()) || !improves(a.load, a.weight, b.load, b.weight, 1, 0) {
			continue
		}
		if best == nil || compareRatios(2*b.load+1, b.weight, 2*best.load+1, best.weight) < 0 {
			best = b
		}
	}
	if best == nil {
		return false
	}
	a.load--
	best.load++
	g.lead = best.id
	return true
}
