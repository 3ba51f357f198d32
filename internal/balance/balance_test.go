package balance

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func TestWithinOnePGAndFewMoves(t *testing.T) {
	for name, bytes := range map[string]int64{"empty": 0, "filled": 1 << 40} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 10, 12, equal)
			// The pool has its data before the balancer first sees it.
			pool := clustermap.Pool{ID: 1, Name: "p", Size: 3, MinSize: 2, Ack: rados.AckQuorum, Rule: "host", PGBits: 12}
			c.Map, c.bytes[pool.ID] = must(c.Apply(&clustermap.Increment{Epoch: c.Epoch + 1, Pools: []clustermap.Pool{pool}})), bytes
			drawn, excess := c.count(0, 3, pool), 0.0
			for _, n := range drawn {
				excess += max(n-3*4096.0/120, 0)
			}
			first := c.change(clustermap.Increment{})
			t.Logf("the draw gives OSDs %v to %v PGs", slices.Min(drawn), slices.Max(drawn))
			t.Logf("%d replacements, %d leads", len(c.Replacements), len(c.Leads))
			check := func(what string, moved int, least float64) {
				t.Logf("%s moves %d copies, %.2f times the least; %d replacements", what, moved, float64(moved)/least, len(c.Replacements))
				if float64(moved) > 1.5*least {
					t.Errorf("%s moves %d copies, where %.0f would do", what, moved, least)
				}
				c.wantEven(what, c.count(0, 3, pool), "")
				if off, _ := c.spread(c.count(0, 1, pool), ""); off > 2 {
					t.Errorf("%s: an OSD is %.2f primaries from its share", what, off)
				}
				c.wantRules()
				c.wantStill()
			}
			check("balancing", first, excess)
			for range 12 {
				moved := c.addOSD(1000)
				check("adding an OSD", moved, 3*4096/float64(len(c.OSDs)))
			}
			check("adding one of four times the size", c.addOSD(4000), 3*4096*4/136.0)
			held := c.count(0, 3, pool)[7]
			check("marking one out", c.set(7, true, false), held)
			check("marking it in", c.set(7, true, true), held)
		})
	}
}

func TestEveryRuleIsEvenAndKept(t *testing.T) {
	for _, rule := range []string{"host", "ssd", "nested", "hybrid"} {
		t.Run(rule, func(t *testing.T) {
			c := newCluster(t, 12, 7, func(n int) placement.Weight { return mixed(n / 12) })
			pool := c.addPool(rule, 3, 11, 0)
			c.wantRules()
			c.wantStill()
			switch rule {
			case "hybrid":
				c.wantEven("first copies", c.count(0, 1, pool), "ssd")
				c.wantEven("other copies", c.count(1, 3, pool), "hdd")
			case "ssd":
				c.wantEven("copies", c.count(0, 3, pool), "ssd")
			default:
				c.wantEven("copies", c.count(0, 3, pool), "")
			}
		})
	}
}

func TestLopsidedHostsAreEvenWithin(t *testing.T) {
	c := newCluster(t, 3, 4, func(n int) placement.Weight { return []placement.Weight{100, 100, 1}[n%3] })
	pool := c.addPool("host", 3, 9, 0)
	if counts := c.count(0, 3, pool); slices.Min(counts) != 128 || slices.Max(counts) != 128 {
		t.Errorf("the OSDs hold %v, want 128 each", counts)
	}
	c.wantStill()
}

// unequalPools has mixed disks, and 20 pools whose sizes are not known to the balancer yet.
func unequalPools(t *testing.T) *cluster {
	c := newCluster(t, 8, 5, mixed)
	sizes := map[rados.PoolID]int64{}
	for i := range 20 {
		pool := c.addPool([]string{"host", "host", "host", "ssd"}[i%4], 2+i%2, uint8(4+i%4), 0)
		sizes[pool.ID] = int64(1+i*i*7%53) << (34 - 2*(i%4/3))
	}
	c.bytes = sizes
	return c
}

func TestF4BytesAcrossUnequalPools(t *testing.T) {
	c := unequalPools(t)
	_, before := c.spread(c.stored(), "")
	moved := c.change(clustermap.Increment{})
	_, after := c.spread(c.stored(), "")
	t.Logf("the fullest OSD goes from %.3f to %.3f of the mean in %d moves", before, after, moved)
	if before < 1.2 || after > 1.03 {
		t.Errorf("the fullest OSD goes from %.3f to %.3f of the mean", before, after)
	}
	c.wantRules()
	c.wantStill()
}

func TestGrowthDoesNotChurn(t *testing.T) {
	c, random := unequalPools(t), rand.New(rand.NewPCG(1, 2))
	c.change(clustermap.Increment{})
	base := make([]float64, len(c.Pools))
	for i, pool := range c.Pools {
		base[i] = float64(c.bytes[pool.ID])
	}
	for step := range 100 {
		for i, pool := range c.Pools {
			base[i] *= 1.02
			c.bytes[pool.ID] = int64(base[i] * (0.99 + 0.02*random.Float64()))
		}
		if moved := c.change(clustermap.Increment{}); moved > 0 {
			t.Fatalf("step %d moves %d copies", step, moved)
		}
	}
}

func TestSmallPoolsAreEvenTogether(t *testing.T) {
	c := newCluster(t, 10, 4, equal)
	for range 20 {
		before := c.Map
		c.wantEven("one pool", c.count(0, 3, c.addPool("host", 3, 3, 0)), "")
		if !slices.Equal(before.Replacements, c.Replacements[:len(before.Replacements)]) {
			t.Fatal("a new pool moves copies of an older one")
		}
	}
	c.wantEven("all pools", c.count(0, 3, c.Pools...), "")
	c.wantEven("their primaries", c.count(0, 1, c.Pools...), "")
	c.wantStill()
}

func TestDownAndFullOSDs(t *testing.T) {
	for _, bytes := range []int64{0, 1 << 40} {
		c := newCluster(t, 6, 3, equal)
		pool := c.addPool("host", 3, 9, bytes)
		if moved := c.set(1, false, true); moved > 0 {
			t.Errorf("%d copies move because an OSD is down", moved)
		}
		before := c.count(0, 3, pool)
		c.addOSD(1000)
		if now := c.count(0, 3, pool); now[1] != before[1] {
			t.Errorf("the OSD that is down goes from %v copies to %v", before[1], now[1])
		}

		c.full = []rados.OSDID{19}
		c.set(2, true, false)
		if moved := c.addOSD(1000) + c.set(2, false, true); c.count(0, 3, pool)[19]+c.count(0, 3, pool)[2] > 0 {
			t.Errorf("of %d moves, some go to an OSD that is full or down", moved)
		}
		c.full = nil
		c.change(clustermap.Increment{OSDs: []clustermap.OSD{{ID: 1, Up: true, In: true}, {ID: 2, Up: true, In: true}}})
		c.wantEven("at last", c.count(0, 3, pool), "")
	}
}

func TestMergingPGsStayTogether(t *testing.T) {
	c := newCluster(t, 6, 2, equal)
	pool := c.addPool("host", 3, 8, 0)
	pool.PendingBits = -2
	c.change(clustermap.Increment{Pools: []clustermap.Pool{pool}})
	if off, _ := c.spread(c.count(0, 3, pool), ""); off > 0 {
		t.Errorf("an OSD is %v PGs from its share", off)
	}
	before := c.Map
	merged := pool
	merged.PGBits, merged.PendingBits = 6, 0
	c.change(clustermap.Increment{Pools: []clustermap.Pool{merged}})
	for i := range pool.PGs() {
		if was, is := before.Placement(pool.PG(i)), c.Placement(merged.PG(i/4)); !slices.Equal(was, is) {
			t.Fatalf("PG %v lay on %v, and merges onto %v", pool.PG(i), was, is)
		}
	}
}

// With or without the balancer, no change lets an exception break a rule. With
// it, the result depends on nothing that a map has cached.
func TestRandomChanges(t *testing.T) {
	for seed := range uint64(4) {
		c, random := newCluster(t, 9, 4, mixed), rand.New(rand.NewPCG(seed, 3))
		for _, rule := range rules {
			c.addPool(rule.Name, 3, 6, random.Int64N(2)<<(30+random.IntN(4)))
		}
		for range 30 {
			inc := clustermap.Increment{Epoch: c.Epoch + 1}
			switch id := rados.OSDID(random.IntN(18) * 2); random.IntN(4) {
			case 0:
				inc.OSDs = []clustermap.OSD{{ID: id, Up: random.IntN(4) > 0, In: !c.OSD(id).In}}
			case 1:
				spec := c.Topology.Spec()
				spec.Devices[id].Weight = mixed(random.IntN(7))
				inc.Topology = must(placement.New(spec))
			case 2:
				pool := c.Pools[random.IntN(len(c.Pools))]
				pool.Rule, pool.Size, pool.PGBits = rules[random.IntN(len(rules))].Name, 2+random.IntN(2), uint8(5+random.IntN(3))
				inc.Pools = []clustermap.Pool{pool}
			case 3:
				c.addOSD(mixed(random.IntN(7)))
				continue
			}
			unbalanced := *c
			unbalanced.Map = must(c.Apply(&inc))
			unbalanced.wantRules()

			cold := *c
			cold.Map = &clustermap.Map{
				Epoch: c.Epoch, Wire: c.Wire, OSDs: c.OSDs, Pools: c.Pools, LastPool: c.LastPool,
				Topology: c.Topology, Replacements: c.Replacements, Leads: c.Leads,
			}
			cold.change(inc)
			c.change(inc)
			c.wantRules()
			if !reflect.DeepEqual(cold.Replacements, c.Replacements) || !reflect.DeepEqual(cold.Leads, c.Leads) {
				t.Fatalf("seed %d, epoch %d: two runs differ", seed, c.Epoch)
			}
			c.change(clustermap.Increment{})
			c.wantStill()
		}
	}
}
