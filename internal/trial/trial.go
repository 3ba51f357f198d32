// Package trial places one pool on a topology without a cluster, just as a
// cluster with all those OSDs up and in would place its first pool.
package trial

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/balance"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

const poolID = 1

// Pool is what to place.
type Pool struct {
	Rule    string
	Size    int
	PGBits  uint8
	Balance bool
}

// Result is where the pool lies.
type Result struct {
	Mappings [][]placement.OSD // By PG.
	Replaced int               // Copies that the balancer has put elsewhere than the draw.
	OSDs     []Load            // Those that the rule may choose, and those that lose copies, by id.
	Moves    *Moves            // Nil without an earlier topology.
}

// Load is what one OSD holds.
type Load struct {
	placement.Device
	PGs       int
	Primaries int
	Share     float64 // The PGs that its weight alone would give it.
	In, Out   int     // Copies that it gains and loses.
}

// Moves is what a change of topology costs.
type Moves struct {
	PGs    int // That get at least one new copy.
	Copies int // That must be made on an OSD that lacked them.
	Least  int // Copies that any way to the same number of PGs per OSD must make.
}

// Run places pool on t. If from is not nil, it starts at that topology's
// placement, which need not be complete.
func Run(pool Pool, t, from *placement.Topology) (*Result, error) {
	placer, err := t.Placer(pool.Rule, pool.Size, nil)
	if err != nil {
		return nil, err
	}
	if err := placer.Check(); err != nil {
		return nil, err
	}
	var before *clustermap.Map
	if from != nil {
		if before, err = pool.settle(from, nil); err != nil {
			return nil, err
		}
	}
	m, err := pool.settle(t, before)
	if err != nil {
		return nil, err
	}
	return tally(placer, m, before), nil
}

// settle returns the map that a cluster ends with once its topology is t.
func (p Pool) settle(t *placement.Topology, before *clustermap.Map) (*clustermap.Map, error) {
	m := before
	if m == nil {
		m = &clustermap.Map{
			Epoch: 1, Wire: rados.WireSecure, Settings: rados.DefaultSettings(), Topology: t, LastPool: poolID,
			Pools: []clustermap.Pool{{ID: poolID, Name: "test", Size: p.Size, MinSize: 1, Ack: rados.AckQuorum, Rule: p.Rule, PGBits: p.PGBits}},
		}
		if err := m.Validate(); err != nil {
			return nil, err
		}
	}
	inc := &clustermap.Increment{Epoch: m.Epoch + 1, Topology: t}
	for _, d := range t.Spec().Devices {
		inc.OSDs = append(inc.OSDs, clustermap.OSD{ID: d.ID, Up: true, In: true})
	}
	for _, o := range m.OSDs {
		if _, stays := t.Device(o.ID); !stays {
			inc.OSDs = append(inc.OSDs, clustermap.OSD{ID: o.ID})
		}
	}
	m, err := m.Apply(inc)
	if err != nil || !p.Balance {
		return m, err
	}
	return balance.Settled(m, before)
}

type loads map[placement.OSD]*Load

func (l loads) of(id placement.OSD) *Load {
	if l[id] == nil {
		l[id] = &Load{Device: placement.Device{ID: id}}
	}
	return l[id]
}

func tally(placer *placement.Placer, m, before *clustermap.Map) *Result {
	pool, byID := m.Pool(poolID), loads{}
	r := &Result{Mappings: make([][]placement.OSD, pool.PGs())}
	var moves Moves
	var drawn []placement.OSD
	for i := range r.Mappings {
		pg := pool.PG(i)
		osds := m.Placement(pg)
		r.Mappings[i] = osds
		byID.of(m.Primary(pg)).Primaries++
		for _, id := range osds {
			byID.of(id).PGs++
		}
		if len(m.Replacements) > 0 {
			drawn = placer.Place(drawn[:0], poolID, uint64(pg.Start))
			r.Replaced += len(missing(osds, drawn))
		}
		if before != nil {
			byID.move(&moves, before.Placement(pg), osds)
		}
	}
	for _, part := range placing.Of(placer).Parts() {
		byID.share(m.Topology, part.OSDs, (part.End-part.First)*pool.PGs())
	}
	for id, load := range byID {
		if d, ok := m.Topology.Device(id); ok {
			load.Device = d
		}
		moves.Least += max(load.In-load.Out, 0)
		r.OSDs = append(r.OSDs, *load)
	}
	slices.SortFunc(r.OSDs, func(a, b Load) int { return int(a.ID) - int(b.ID) })
	if before != nil {
		r.Moves = &moves
	}
	return r
}

func (l loads) move(moves *Moves, was, is []placement.OSD) {
	gained := missing(is, was)
	for _, id := range gained {
		l.of(id).In++
	}
	for _, id := range missing(was, is) {
		l.of(id).Out++
	}
	moves.Copies += len(gained)
	moves.PGs += min(len(gained), 1)
}

// share divides copies among osds by weight.
func (l loads) share(t *placement.Topology, osds []placement.OSD, copies int) {
	weight := func(id placement.OSD) float64 {
		d, _ := t.Device(id)
		return float64(d.Weight)
	}
	var total float64
	for _, id := range osds {
		total += weight(id)
	}
	for _, id := range osds {
		l.of(id).Share += float64(copies) * weight(id) / total
	}
}

// missing returns those of osds that other lacks.
func missing(osds, other []placement.OSD) (lacking []placement.OSD) {
	for _, id := range osds {
		if !slices.Contains(other, id) {
			lacking = append(lacking, id)
		}
	}
	return lacking
}
