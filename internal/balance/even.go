package balance

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/rados"
)

// A measure is what a round evens out.
type measure int

const (
	poolCount  measure = iota // The copies of one pool, until each OSD is within one of its share.
	totalCount                // The copies of several pools, while each stays within one of its share.
	storedKiB                 // The bytes of all pools, those outside the round included.
)

// A round moves the copies of some parts of one kind.
type round struct {
	*planner
	*kind
	measure measure
	active  []*part
	slack   uint64
	least   uint64   // The smallest size of a copy.
	total   uint64   // Of the loads.
	copies  []uint64 // By pool: how many the round has.
	counts  [][2]uint64
	scratch []rados.OSDID
}

// evenCounts balances the young pools of a kind.
func (p *planner) evenCounts(k *kind) {
	young := slices.DeleteFunc(slices.Clone(k.parts), func(pt *part) bool { return !pt.pool.young })
	pools := 0
	for rest := young; len(rest) > 0; pools++ {
		n := 1
		for n < len(rest) && rest[n].pool == rest[0].pool {
			n++
		}
		r := p.newRound(k, poolCount, rest[:n])
		for _, paid := range [...]bool{false, true} {
			if k.uneven() {
				r.settle(paid)
			}
		}
		rest = rest[n:]
	}
	if pools > 1 {
		p.newRound(k, totalCount, young).sweep(false)
	}
}

// byteRounds has a round for the other pools of each kind.
func (p *planner) byteRounds() (rounds []*round) {
	for _, k := range p.kinds {
		if grown := slices.DeleteFunc(slices.Clone(k.parts), func(pt *part) bool { return pt.pool.young }); len(grown) > 0 {
			rounds = append(rounds, p.newRound(k, storedKiB, grown))
		}
	}
	return rounds
}

// evenBytes reads the loads anew, since other rounds may have changed them.
func (r *round) evenBytes() {
	r.total = 0
	for i := range r.places {
		o := &r.places[i]
		o.load = o.kib
		r.total += o.load
		r.steps += len(o.copies)
	}
	r.slack = stopSlack
	r.settle(false)
	if r.slack = startSlack; r.Resume || r.canMove() {
		r.slack = stopSlack
		r.settle(true)
	}
}

func (p *planner) newRound(k *kind, measure measure, parts []*part) *round {
	r := &round{
		planner: p, kind: k, measure: measure, active: parts, least: ^uint64(0),
		copies: make([]uint64, len(p.pools)), counts: make([][2]uint64, len(p.pools)),
	}
	var expected uint64
	for _, pt := range parts {
		expected += uint64(len(pt.pool.pgs) * (pt.end - pt.first))
	}
	for i := range k.places {
		o := &k.places[i]
		share := int(expected * o.weight / k.weight)
		o.copies = slices.Grow(o.copies[:0], share+share/8)
	}
	for _, pt := range parts {
		r.least = min(r.least, r.size(pt))
		for i := range pt.pool.pgs {
			g := &pt.pool.pgs[i]
			if len(g.osds) < pt.size {
				continue
			}
			for _, id := range g.osds[pt.first:pt.end] {
				o := p.find(k, id)
				o.copies = append(o.copies, held{g, pt, !g.has(id)})
				r.copies[pt.pool.index]++
			}
		}
	}
	for i := range k.places {
		o := &k.places[i]
		o.load = uint64(len(o.copies))
		r.total += o.load
	}
	if measure == poolCount {
		k.share(r.total)
	}
	return r
}

func (r *round) size(pt *part) uint64 {
	if r.measure == storedKiB {
		return pt.pool.kib
	}
	return 1
}

// settle makes the moves that help, the cheap ones first. Unless paid is set, it
// makes only those that add nothing to what must be copied.
func (r *round) settle(paid bool) {
	r.sendHome(paid)
	for r.sweep(paid) {
	}
}

// wants reports whether moving size from a to b serves the round.
func (r *round) wants(a, b *place, size uint64) bool {
	return (r.measure != poolCount || a.over() || b.under()) && improves(a.load, a.weight, b.load, b.weight, size, r.slack)
}

func (r *round) allowed(c held, a, b *place) bool {
	r.steps += 32
	r.scratch = c.with(r.scratch[:0], c.part, a.id, b.id)
	return placing.Of(c.part.pool.placer).Allows(c.drawn, r.scratch)
}

func (r *round) move(c held, a, b *place) {
	c.osds = c.with(nil, c.part, a.id, b.id)
	i := slices.IndexFunc(a.copies, func(h held) bool { return h.pg == c.pg })
	a.copies = slices.Delete(a.copies, i, i+1)
	b.copies = append(b.copies, held{c.pg, c.part, !c.has(b.id)})
	a.load, b.load = a.load-r.size(c.part), b.load+r.size(c.part)
	a.kib, b.kib = a.kib-c.part.pool.kib, b.kib+c.part.pool.kib
	r.moves++
}

// sendHome moves copies to OSDs that have the data already, or that were drawn
// for them, which drops an exception.
func (r *round) sendHome(paid bool) {
	for _, pt := range r.active {
		for i := range pt.pool.pgs {
			g := &pt.pool.pgs[i]
			if len(g.osds) < pt.size || g.fixed {
				continue
			}
			for _, homes := range [...][]rados.OSDID{g.members, g.before, g.drawn} {
				for _, id := range homes {
					if !slices.Contains(g.osds, id) {
						r.sendTo(held{pg: g, part: pt}, r.find(r.kind, id), homes, paid)
					}
				}
			}
		}
	}
}

// sendTo gives b the place of an OSD that is not among homes, if that helps.
func (r *round) sendTo(c held, b *place, homes []rados.OSDID, paid bool) {
	if b == nil || !b.open {
		return
	}
	for _, id := range c.osds[c.part.first:c.part.end] {
		a := r.find(r.kind, id)
		if slices.Contains(homes, id) || !a.up && c.has(id) || !r.wants(a, b, r.size(c.part)) {
			continue
		}
		// To take an OSD further from its share would call for another move.
		spare := compareRatios(2*a.load-r.size(c.part), 2*a.weight, r.total, r.weight) > 0
		if (c.has(b.id) || !c.has(id) || paid && spare) && r.allowed(c, a, b) {
			r.move(c, a, b)
			return
		}
	}
}
