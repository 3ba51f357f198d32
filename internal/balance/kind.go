package balance

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// A part is the positions that one take fills in the PGs of one pool.
type part struct {
	pool       *pool
	first, end int
	size       int // Of a placement in which every take has its copies.
}

// A kind is all the parts that choose among the same OSDs, such as the SSDs of a root.
type kind struct {
	ids    []rados.OSDID
	places []place // Parallel to ids.
	at     []int32 // By index in planner.osds: the index in places, or -1.
	weight uint64  // Of all places.
	parts  []*part // Those of one pool are adjacent.
}

// A place is an OSD while some parts of a kind are being balanced.
type place struct {
	*osd
	copies      []held
	load        uint64
	floor, ceil uint64 // Of its fair share, where the load is a count.
}

// held is one copy of a PG.
type held struct {
	*pg
	part  *part
	fresh bool // It does not exist yet, so it costs nothing to put it elsewhere.
}

func (p *planner) sortIntoKinds() {
	type take struct {
		first, end int
		kind       *kind
	}
	takes := map[*placement.Placer][]take{}
	for _, pool := range p.pools {
		list, known := takes[pool.placer]
		if !known {
			for _, t := range placing.Of(pool.placer).Parts() {
				list = append(list, take{t.First, t.End, p.kindOf(t.OSDs)})
			}
			takes[pool.placer] = list
		}
		for _, t := range list {
			t.kind.parts = append(t.kind.parts, &part{pool, t.first, t.end, list[len(list)-1].end})
			pool.kinds = append(pool.kinds, t.kind)
		}
	}
}

func (p *planner) kindOf(ids []rados.OSDID) *kind {
	if i := slices.IndexFunc(p.kinds, func(k *kind) bool { return slices.Equal(k.ids, ids) }); i >= 0 {
		return p.kinds[i]
	}
	k := &kind{ids: ids, places: make([]place, len(ids)), at: slices.Repeat([]int32{-1}, len(p.osds))}
	for i, id := range ids {
		o := p.index(id)
		k.places[i].osd, k.at[o] = &p.osds[o], int32(i)
		k.weight += p.osds[o].weight
	}
	p.kinds = append(p.kinds, k)
	return k
}

// find returns the place of an OSD, or nil.
func (p *planner) find(k *kind, id rados.OSDID) *place {
	if o := p.index(id); o < len(p.osds) && p.osds[o].id == id && k.at[o] >= 0 {
		return &k.places[k.at[o]]
	}
	return nil
}

// share sets the fair shares of a total that is counted in copies.
func (k *kind) share(total uint64) {
	for i := range k.places {
		o := &k.places[i]
		o.floor, o.ceil = total*o.weight/k.weight, (total*o.weight+k.weight-1)/k.weight
	}
}

func (k *kind) uneven() bool {
	return slices.ContainsFunc(k.places, func(o place) bool { return o.over() || o.under() })
}

func (o *place) over() bool  { return o.load > o.ceil }
func (o *place) under() bool { return o.load < o.floor }

// compareRatios compares a/b with c/d, exactly.
func compareRatios(a, b, c, d uint64) int {
	hi1, lo1 := bits.Mul64(a, d)
	hi2, lo2 := bits.Mul64(c, b)
	if hi1 != hi2 {
		return cmp.Compare(hi1, hi2)
	}
	return cmp.Compare(lo1, lo2)
}

// Slack is in parts of slackUnit.
const (
	slackUnit = 256
	// startSlack is the gap between two OSDs, about 4% beyond one PG, at which
	// stored data starts to move. It then moves until no gap is above stopSlack.
	startSlack = 10
	stopSlack  = 1
)

// improves reports whether moving size from load a to load b lowers the sum of
// load²/weight, with slack to spare. Since every move does, no series of them
// leads back to where it began.
func improves(a, aWeight, b, bWeight, size, slack uint64) bool {
	return a >= size && compareRatios(2*a-size, aWeight*(slackUnit+slack), 2*b+size, bWeight*slackUnit) > 0
}
