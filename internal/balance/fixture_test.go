package balance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

var rules = []placement.Rule{
	{Name: "host", Takes: []placement.Take{{Root: "default", Steps: []placement.Step{{Type: "host"}}}}},
	{Name: "ssd", Takes: []placement.Take{{Root: "default", Class: "ssd", Steps: []placement.Step{{Type: "host"}}}}},
	{Name: "rack", Takes: []placement.Take{{Root: "default", Steps: []placement.Step{{Type: "rack"}}}}},
	{Name: "nested", Takes: []placement.Take{{Root: "default", Steps: []placement.Step{{Type: "rack"}, {Count: 2, Type: "host"}}}}},
	{Name: "hybrid", Takes: []placement.Take{
		{Root: "default", Class: "ssd", Steps: []placement.Step{{Count: 1, Type: "host"}}},
		{Root: "default", Class: "hdd", Steps: []placement.Step{{Count: -1, Type: "host"}}},
	}},
}

// A cluster balances each change as the monitors do. OSD n is on host n%hosts,
// host h is in rack h%3, and the first two OSDs of a host are SSDs.
type cluster struct {
	*testing.T
	*clustermap.Map
	hosts int
	bytes map[rados.PoolID]int64
	full  []rados.OSDID
}

func equal(int) placement.Weight { return 1000 }
func mixed(n int) placement.Weight {
	return []placement.Weight{1000, 2000, 4000, 1500, 8000, 3000, 1000}[n%7]
}

func newCluster(t *testing.T, hosts, perHost int, weight func(int) placement.Weight) *cluster {
	c := &cluster{T: t, hosts: hosts, bytes: map[rados.PoolID]int64{}}
	spec := placement.Spec{Rules: rules, Buckets: make([]placement.Bucket, hosts+4)}
	spec.Buckets[hosts+3] = placement.Bucket{Name: "default", Type: "root", Buckets: []string{"r0", "r1", "r2"}}
	for h := range hosts {
		spec.Buckets[h] = placement.Bucket{Name: fmt.Sprint("h", h), Type: "host"}
		rack := &spec.Buckets[hosts+h%3]
		rack.Name, rack.Type, rack.Buckets = fmt.Sprint("r", h%3), "rack", append(rack.Buckets, spec.Buckets[h].Name)
	}
	c.Map = &clustermap.Map{Epoch: 1, Wire: rados.WireCRC}
	for n := range hosts * perHost {
		id := rados.OSDID(n)
		spec.Devices = append(spec.Devices, placement.Device{ID: id, Key: uint32(n), Class: c.class(id), Weight: weight(n)})
		spec.Buckets[n%hosts].OSDs = append(spec.Buckets[n%hosts].OSDs, id)
		c.OSDs = append(c.OSDs, clustermap.OSD{ID: id, Up: true, In: true})
	}
	c.Topology = must(placement.New(spec))
	return c
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (c *cluster) host(id rados.OSDID) int { return int(id) % c.hosts }

func (c *cluster) class(id rados.OSDID) string {
	if int(id) < 2*c.hosts {
		return "ssd"
	}
	return "hdd"
}

// change applies inc, balances, and returns the number of copies that must be made.
func (c *cluster) change(inc clustermap.Increment) (moved int) {
	before := c.Map
	inc.Epoch = c.Epoch + 1
	draft := must(before.Apply(&inc))
	history := func(pg rados.PGID) History { return History{Members: before.Placement(pg)} }
	plan := Plan(draft, Input{Before: before, History: history, Full: c.full, Bytes: func(id rados.PoolID) int64 { return c.bytes[id] }})
	if plan.AddTo(&inc); plan.Unfinished {
		c.Error("the plan is unfinished")
	}
	c.Map = must(before.Reapply(&inc, draft))
	for _, pool := range before.Pools {
		for i := range pool.PGs() {
			for _, id := range c.Placement(pool.PG(i)) {
				if !slices.Contains(before.Placement(pool.PG(i)), id) {
					moved++
				}
			}
		}
	}
	return moved
}

func (c *cluster) addPool(rule string, size int, bits uint8, bytes int64) clustermap.Pool {
	id := c.LastPool + 1
	pool := clustermap.Pool{ID: id, Name: fmt.Sprint("p", id), Size: size, MinSize: 1, Ack: rados.AckQuorum, Rule: rule, PGBits: bits}
	c.change(clustermap.Increment{Pools: []clustermap.Pool{pool}})
	c.bytes[id] = bytes
	return pool
}

func (c *cluster) addOSD(weight placement.Weight) (moved int) {
	id := rados.OSDID(len(c.OSDs))
	topology := must(c.Topology.WithOSD(id, fmt.Sprint("h", c.host(id)), c.class(id), weight))
	return c.change(clustermap.Increment{Topology: topology, OSDs: []clustermap.OSD{{ID: id, Up: true, In: true}}})
}

func (c *cluster) set(id rados.OSDID, up, in bool) (moved int) {
	return c.change(clustermap.Increment{OSDs: []clustermap.OSD{{ID: id, Up: up, In: in}}})
}

func (c *cluster) weight(id rados.OSDID) float64 {
	if d, _ := c.Topology.Device(id); c.OSD(id).In {
		return float64(d.Weight)
	}
	return 0
}

// count gives each OSD's number of copies in some positions of the pools' PGs.
func (c *cluster) count(first, end int, pools ...clustermap.Pool) []float64 {
	counts := make([]float64, len(c.OSDs))
	for _, pool := range pools {
		for i := range pool.PGs() {
			for _, id := range c.Placement(pool.PG(i))[first:end] {
				counts[id]++
			}
		}
	}
	return counts
}

func (c *cluster) stored() []float64 {
	bytes := make([]float64, len(c.OSDs))
	for _, pool := range c.Pools {
		for id, n := range c.count(0, pool.Size, pool) {
			bytes[id] += n * float64(c.bytes[pool.ID]) / float64(pool.PGs())
		}
	}
	return bytes
}

// spread compares the loads of a class, or of all OSDs, with their fair shares. It
// returns the greatest difference, and the highest ratio.
func (c *cluster) spread(loads []float64, class string) (off, ratio float64) {
	var load, weight float64
	osds := slices.DeleteFunc(slices.Clone(c.OSDs), func(o clustermap.OSD) bool { return !o.In || class != "" && c.class(o.ID) != class })
	for _, o := range osds {
		load, weight = load+loads[o.ID], weight+c.weight(o.ID)
	}
	for _, o := range osds {
		share := load * c.weight(o.ID) / weight
		off, ratio = max(off, math.Abs(loads[o.ID]-share)), max(ratio, loads[o.ID]/share)
	}
	return off, ratio
}

func (c *cluster) wantEven(what string, loads []float64, class string) {
	c.Helper()
	if off, _ := c.spread(loads, class); off > 1 {
		c.Errorf("%s: an OSD is %.2f from its share", what, off)
	}
}

// wantStill checks that another run of the balancer changes nothing.
func (c *cluster) wantStill() {
	c.Helper()
	before := c.Map
	if moved := c.change(clustermap.Increment{}); moved > 0 || !slices.Equal(before.Leads, c.Leads) || !slices.Equal(before.Replacements, c.Replacements) {
		c.Errorf("a second run changes the map, and moves %d copies", moved)
	}
}

// wantRules checks every PG against its rule, without the help of a placer.
func (c *cluster) wantRules() {
	c.Helper()
	for _, pool := range c.Pools {
		for i := range pool.PGs() {
			osds, hosts, racks, ok := c.Placement(pool.PG(i)), map[int]bool{}, map[int]int{}, true
			for at, id := range osds {
				hosts[c.host(id)] = true
				racks[c.host(id)%3]++
				ssd := c.class(id) == "ssd"
				ok = ok && c.OSD(id).In && (pool.Rule != "ssd" || ssd) && (pool.Rule != "hybrid" || ssd == (at == 0))
			}
			switch pool.Rule {
			case "rack":
				ok = ok && len(racks) == pool.Size
			case "nested":
				ok = ok && len(racks) == (pool.Size+1)/2 && max(racks[0], racks[1], racks[2]) == 2
			}
			if !ok || len(osds) != pool.Size || len(hosts) != pool.Size {
				c.Fatalf("epoch %d: PG %v lies on %v, which breaks rule %q of size %d", c.Epoch, pool.PG(i), osds, pool.Rule, pool.Size)
			}
		}
	}
}
