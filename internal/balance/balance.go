// Package balance chooses the map's replacements and leads, so that OSDs fill
// in proportion to their weights and share the work of leading.
//
// It runs in the monitors' state machine. So it uses integers only, never ranges
// over a Go map, and measures its work in steps instead of time.
package balance

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// MinPGBytes is what a pool's PGs must hold on average before its size counts.
	MinPGBytes = 256 << 10
	// A pool with less than one part in minShare of all data is young too. To make
	// up for larger pools, it would have to be piled on a few OSDs.
	minShare = 100

	// maxSteps bounds the search for moves. A step takes a few nanoseconds.
	maxSteps = 1 << 26
)

// Input is what Plan knows besides the map. Every field may be zero.
type Input struct {
	// Before is the map before the change that is to be balanced. Copies stay
	// where it placed them unless the rule or the balance calls for a move.
	Before *clustermap.Map
	// History returns what the monitors know of a PG's copies.
	History func(rados.PGID) History
	// Holed is true of a PG that lacks blocks which a former member may have. It is
	// not kept where it was, so that it returns to an OSD that comes back in.
	Holed func(rados.PGID) bool
	// Bytes returns the size of one copy of a pool, or of one shard if it is erasure-coded.
	Bytes func(rados.PoolID) int64
	// Full lists the OSDs that must be given nothing.
	Full []rados.OSDID
	// Resume is the Unfinished of the plan before.
	Resume bool
}

// History is where the copies of a PG are, and have been.
type History struct {
	// Members have a complete copy.
	Members []rados.OSDID
	// Homes are where the PG was placed when OSDs of it went out, the earliest
	// first. One that comes back in gets it again: it may still have most of
	// the data, or the only intact copy of a block.
	Homes []rados.OSDID
	// Damaged keeps the PG where it is, since any of its copies may mend another.
	Damaged bool
}

// Result is how the exceptions of a map should change.
type Result struct {
	// Unfinished is set if the search was cut short, and another would go on.
	Unfinished bool

	replaced, led []rados.PGID // These lose the exceptions that they have.
	replacements  []clustermap.Replacement
	leads         []clustermap.Lead
}

// AddTo adds r to an increment that gave, or starts from, the map that was
// planned for. It reports whether there was anything to add.
func (r *Result) AddTo(inc *clustermap.Increment) bool {
	among := func(pgs []rados.PGID, pg rados.PGID) bool {
		_, ok := slices.BinarySearchFunc(pgs, pg, rados.PGID.Compare)
		return ok
	}
	inc.Replacements = slices.DeleteFunc(inc.Replacements, func(e clustermap.Replacement) bool { return among(r.replaced, e.PG) })
	inc.Leads = slices.DeleteFunc(inc.Leads, func(e clustermap.Lead) bool { return among(r.led, e.PG) })
	inc.RemovedReplacements = append(inc.RemovedReplacements, r.replaced...)
	inc.RemovedLeads = append(inc.RemovedLeads, r.led...)
	inc.Replacements = append(inc.Replacements, r.replacements...)
	inc.Leads = append(inc.Leads, r.leads...)
	return len(r.replaced)+len(r.led)+len(r.replacements)+len(r.leads) > 0
}

// An osd is what all pools see of one OSD.
type osd struct {
	id     rados.OSDID
	weight uint64
	up     bool
	open   bool   // It may be given copies.
	kib    uint64 // Of the copies that are placed on it.
}

type pool struct {
	index  int // In planner.pools.
	placer *placement.Placer
	pgs    []pg   // Where some are to merge, only the anchors.
	kib    uint64 // Of each of those.
	young  bool
	kinds  []*kind // Those that it has a part in. The first is the first take's.
	free   []*pg   // Those that have a choice of leads.
}

type planner struct {
	Input
	m     *clustermap.Map
	osds  []osd // Parallel to m.OSDs.
	pools []*pool
	kinds []*kind
	steps int
	moves int
}

// Plan balances m.
func Plan(m *clustermap.Map, in Input) *Result {
	p := &planner{Input: in, m: m}
	p.Before = cmp.Or(p.Before, m)
	p.readOSDs()
	p.readPools()
	p.sortIntoKinds()
	for _, k := range p.kinds {
		p.evenCounts(k)
	}
	// Kinds may share OSDs, so that the moves of one call for moves in another.
	rounds := p.byteRounds()
	for moves := -1; moves < p.moves && !p.spent(); {
		moves = p.moves
		for _, r := range rounds {
			r.evenBytes()
		}
	}
	for _, k := range p.kinds {
		p.evenLeads(k)
	}
	return p.result()
}

func (p *planner) spent() bool { return p.steps >= maxSteps }

func (p *planner) readOSDs() {
	p.osds = make([]osd, len(p.m.OSDs))
	for i, o := range p.m.OSDs {
		device, _ := p.m.Topology.Device(o.ID)
		p.osds[i] = osd{id: o.ID, weight: uint64(device.Weight), up: o.Up, open: o.Up}
	}
	for _, id := range p.Full {
		if p.m.OSD(id) != nil {
			p.osds[p.index(id)].open = false
		}
	}
}

// index finds an OSD that the map has.
func (p *planner) index(id rados.OSDID) int {
	if int(id) < len(p.osds) && p.osds[id].id == id {
		return int(id)
	}
	i, _ := slices.BinarySearchFunc(p.osds, id, func(o osd, id rados.OSDID) int { return cmp.Compare(o.id, id) })
	return i
}

func (p *planner) readPools() {
	var total uint64
	raw := make([]uint64, len(p.m.Pools))
	replacements := p.m.Replacements
	for i := range p.m.Pools {
		spec := &p.m.Pools[i]
		pool := &pool{index: i, placer: p.m.Placer(spec.ID), pgs: make([]pg, min(spec.PGs(), spec.TargetPGs()))}
		if p.Bytes != nil {
			kib := uint64(min(max(p.Bytes(spec.ID), 0), 1<<57)) >> 10 // So that no sum overflows.
			pool.kib, raw[i] = kib/uint64(len(pool.pgs)), kib*uint64(spec.Size)
			total += raw[i]
		}
		for n := range pool.pgs {
			id := spec.PG(n * (spec.PGs() / len(pool.pgs)))
			pool.pgs[n] = p.readPG(pool, id, next(&replacements, id, replacementPG))
			for _, o := range pool.pgs[n].osds {
				p.osds[p.index(o)].kib += pool.kib
			}
		}
		p.pools = append(p.pools, pool)
	}
	for i, pool := range p.pools {
		pool.young = pool.kib < MinPGBytes>>10 || raw[i] < total/minShare
	}
}

func replacementPG(r clustermap.Replacement) rados.PGID { return r.PG }

// next returns the entries of one PG, and advances the sorted list past them.
func next[E any](list *[]E, id rados.PGID, pgOf func(E) rados.PGID) []E {
	rest := *list
	for len(rest) > 0 && pgOf(rest[0]).Compare(id) < 0 {
		rest = rest[1:]
	}
	n := 0
	for n < len(rest) && pgOf(rest[n]) == id {
		n++
	}
	*list = rest[n:]
	return rest[:n]
}

func (p *planner) result() *Result {
	r := &Result{Unfinished: p.spent() && p.moves > 0}
	replacements, leads := p.m.Replacements, p.m.Leads
	var want []clustermap.Replacement
	for i, pool := range p.pools {
		spec := &p.m.Pools[i]
		stride := spec.PGs() / len(pool.pgs)
		for n := range spec.PGs() {
			id, lead := spec.PG(n), rados.NoOSD
			want = want[:0]
			if n%stride == 0 {
				want, lead = pool.pgs[n/stride].exceptions(want)
			}
			if have := next(&replacements, id, replacementPG); !slices.Equal(have, want) {
				if r.replacements = append(r.replacements, want...); len(have) > 0 {
					r.replaced = append(r.replaced, id)
				}
			}
			have := next(&leads, id, func(l clustermap.Lead) rados.PGID { return l.PG })
			if len(have) > 0 && have[0].OSD == lead {
				continue
			}
			if len(have) > 0 {
				r.led = append(r.led, id)
			}
			if lead != rados.NoOSD {
				r.leads = append(r.leads, clustermap.Lead{PG: id, OSD: lead})
			}
		}
	}
	return r
}
