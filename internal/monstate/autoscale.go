package monstate

import (
	"math/bits"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// The pools on an OSD share about scaledPerOSD copies of PGs by their data. With
	// fewer than manyOSDs, where each holds much of every pool anyway, they share defaultPerOSD.
	scaledPerOSD = 128
	manyOSDs     = 6
	// PGs merge only where the OSDs hold more than crowdedPerOSD on average, and no
	// split takes them past packedPerOSD.
	crowdedPerOSD = 256
	packedPerOSD  = 512
	// A pool changes only if it is off by this factor, and then comes within a factor of two.
	slack = 4

	// A split makes no PG smaller than 1/pgsPerDisk of an OSD, within these bounds.
	pgsPerDisk = 1024
	minPGBytes = 1 << 20
	maxPGBytes = 256 << 20
	// objectWeight has a pool of many empty objects count for something.
	objectWeight = 4 << 10
)

// Autoscale sets a pool's number of PGs, if that is still From and the autoscaler's to choose.
type Autoscale struct {
	Pool     rados.PoolID
	From, To int
}

func (s *State) autoscale(req Autoscale) (rados.Epoch, error) {
	p := s.m.Pool(req.Pool)
	if p == nil || !p.Autoscale || p.TargetPGs() != req.From {
		return s.m.Epoch, nil
	}
	bits, err := pgBits(req.To)
	if err == nil {
		err = s.commitPool(setPGs(*p, bits))
	}
	return s.m.Epoch, err
}

// Scaling is the autoscaler's opinion of a pool.
type Scaling struct {
	Autoscale               // To equals From if the pool is fine.
	OSDs      []rados.OSDID // Those that its rule can use.
	Ripe      bool          // More data alone could make it split.
}

// Reach lists the OSDs that each pool's rule can use. A pool that cannot be placed has none.
type Reach map[rados.PoolID][]rados.OSDID

// ReachOf takes a time that grows with the topology, so it is worth keeping for an epoch.
func ReachOf(m *clustermap.Map) Reach {
	type key struct {
		rule string
		size int
	}
	reach, known := Reach{}, map[key][]rados.OSDID{}
	for _, pool := range m.Pools {
		k := key{pool.Rule, pool.Size}
		if _, ok := known[k]; !ok {
			known[k] = osdsOfRule(m, pool.Rule, pool.Size)
		}
		reach[pool.ID] = known[k]
	}
	return reach
}

func osdsOfRule(m *clustermap.Map, rule string, size int) (osds []rados.OSDID) {
	placer, err := m.Topology.Placer(rule, size, func(id rados.OSDID) bool { o := m.OSD(id); return o != nil && o.In })
	if err != nil || placer.Check() != nil {
		return nil
	}
	for _, part := range placing.Of(placer).Parts() {
		osds = append(osds, part.OSDs...)
	}
	slices.Sort(osds)
	return slices.Compact(osds)
}

// neighbourhood sums up what all pools put on an OSD, if each spreads evenly.
type neighbourhood struct {
	copies, bytes float64
	uncounted     bool
}

// Scalings judges the pools that have the autoscaler on. It leaves out those that
// are being split or merged, and those that share an OSD with a pool that is not fully counted.
// Each opinion holds if it is the only one carried out.
func (s *State) Scalings(reach Reach, uses map[rados.PoolID]Use, diskSize func(rados.OSDID) int64) (list []Scaling) {
	weight := func(p *clustermap.Pool) float64 {
		use := uses[p.ID]
		return float64(coding.Share(p, use.Objects, use.Bytes)) + float64(use.Objects)*objectWeight
	}
	around := map[rados.OSDID]neighbourhood{}
	for _, p := range s.m.Pools {
		share := float64(p.Size) / float64(len(reach[p.ID]))
		copies, bytes, counted := float64(p.TargetPGs())*share, weight(&p)*share, uses[p.ID].Complete
		for _, id := range reach[p.ID] {
			n := around[id]
			around[id] = neighbourhood{n.copies + copies, n.bytes + bytes, n.uncounted || !counted}
		}
	}
	for _, p := range s.m.Pools {
		osds := reach[p.ID]
		if !p.Autoscale || p.PendingBits != 0 || len(osds) == 0 {
			continue
		}
		var all neighbourhood
		var disks float64
		for _, id := range osds {
			n := around[id]
			all, disks = neighbourhood{all.copies + n.copies, all.bytes + n.bytes, all.uncounted || n.uncounted}, disks+float64(diskSize(id))
		}
		if all.uncounted {
			continue
		}
		sc := Scaling{Autoscale: Autoscale{Pool: p.ID, From: p.PGs()}, OSDs: osds}
		sc.To, sc.Ripe = choosePGs(&p, weight(&p), len(osds), all, disks/float64(len(osds)))
		for sc.To > sc.From && s.checkPGCount(new(setPGs(p, uint8(bits.TrailingZeros(uint(sc.To)))))) != nil {
			sc.To /= 2
		}
		list = append(list, sc)
	}
	return list
}

// choosePGs sizes a pool of which one copy or shard has so many bytes, on OSDs that hold all between them.
func choosePGs(p *clustermap.Pool, bytes float64, osds int, all neighbourhood, diskSize float64) (pgs int, ripe bool) {
	now, slots := float64(p.PGs()), float64(osds)/float64(p.Size) // A PG on each OSD takes this many.
	perOSD := float64(scaledPerOSD)
	if osds < manyOSDs {
		perOSD = defaultPerOSD
	}
	deserved := func(share float64) float64 { return min(max(defaultPGs, share*perOSD*slots), maxPoolPGs) }
	// The margin keeps rounding from halving an exact power of two.
	round := func(pgs float64) int { return floorPow2(int(pgs + 1e-6)) }

	fair, crowding := deserved(bytes*float64(p.Size)/max(all.bytes, 1)), all.copies/float64(osds)
	if crowding > crowdedPerOSD && now >= slack*fair {
		return 2 * round(fair), false
	}
	allowed := now + (packedPerOSD-crowding)*slots
	filled := bytes / min(max(diskSize/pgsPerDisk, minPGBytes), maxPGBytes)
	if want := round(max(1, min(fair, allowed, filled))); want >= slack*p.PGs() {
		return want, false
	}
	return p.PGs(), round(max(1, min(deserved(1), allowed))) >= slack*p.PGs()
}
