package clustermap_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func TestApply(t *testing.T) {
	pg1, pg2, pg3 := rados.PGAt(1, 4, 1), rados.PGAt(2, 4, 1), rados.PGAt(5, 0, 0)
	m := newMap(t, 3)
	m.StandIns = []clustermap.StandIn{{PG: pg1, Primary: 1}, {PG: pg2, Primary: 1}}
	m.Replacements = []clustermap.Replacement{{PG: pg1, From: 1, To: 0}, {PG: pg2, From: 1, To: 0}}
	m.Fences = []clustermap.Fence{{Session: 3, Epoch: 4}, {Session: 8, Epoch: 5}}
	topo := withOSD(t, m.Topology, 3)

	got := apply(t, m, clustermap.Increment{
		Wire:         rados.WireCRC,
		Mons:         []clustermap.Mon{{ID: 2, Addr: "b"}, {ID: 1, Addr: "a"}},
		OSDs:         []clustermap.OSD{{ID: 3, In: true}, {ID: 1, Reason: "stopped"}},
		Topology:     topo,
		Pools:        []clustermap.Pool{newPool(5, 0)},
		RemovedPools: []rados.PoolID{2},
		StandIns:     []clustermap.StandIn{{PG: pg3, Primary: 3}, {PG: pg1, Primary: 2}},
		Replacements: []clustermap.Replacement{{PG: pg1, From: 1, To: 3}, {PG: pg1, From: 0, To: 2}},
		Fences:       []clustermap.Fence{{Session: 6, Epoch: 11}},
		FenceFloor:   4,
	})
	want := &clustermap.Map{
		Cluster:      m.Cluster,
		Epoch:        11,
		Wire:         rados.WireCRC,
		Mons:         []clustermap.Mon{{ID: 1, Addr: "a"}, {ID: 2, Addr: "b"}},
		OSDs:         []clustermap.OSD{m.OSDs[0], {ID: 1, Reason: "stopped"}, m.OSDs[2], {ID: 3, In: true}},
		Pools:        []clustermap.Pool{newPool(1, 4), newPool(5, 0)},
		LastPool:     5,
		LastMon:      2,
		Topology:     topo,
		StandIns:     []clustermap.StandIn{{PG: pg1, Primary: 2}, {PG: pg3, Primary: 3}},
		Replacements: []clustermap.Replacement{{PG: pg1, From: 0, To: 2}, {PG: pg1, From: 1, To: 3}},
		Fences:       []clustermap.Fence{{Session: 6, Epoch: 11}, {Session: 8, Epoch: 5}},
		FenceFloor:   4,
	}
	if !bytes.Equal(encode(t, got), encode(t, want)) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	want.Epoch++
	if got = apply(t, got, clustermap.Increment{}); !bytes.Equal(encode(t, got), encode(t, want)) {
		t.Errorf("an empty increment gave %+v", got)
	}
}

func TestApplyRefuses(t *testing.T) {
	m := apply(t, newMap(t, 3), clustermap.Increment{RemovedPools: []rados.PoolID{2}, FenceFloor: 5})
	before := encode(t, m)
	for want, inc := range map[string]*clustermap.Increment{
		"is missing":                  nil,
		"11 does not follow epoch 11": {Epoch: 11},
		"13 does not follow epoch 11": {Epoch: 13},
		"lowers the fence floor":      {Epoch: 12, FenceFloor: 4},
		"not above the floor":         {Epoch: 12, Fences: []clustermap.Fence{{Session: 1}}},
		"uses pool id 2 again":        {Epoch: 12, Pools: []clustermap.Pool{newPool(2, 4)}},
		"removes pool 2":              {Epoch: 12, RemovedPools: []rados.PoolID{2}},
		"OSDs is repeated":            {Epoch: 12, OSDs: []clustermap.OSD{{ID: 1}, {ID: 1, Up: true}}},
		"topology does not have":      {Epoch: 12, Topology: new(placement.Topology)},
		"has a stand-in but":          {Epoch: 12, StandIns: []clustermap.StandIn{{PG: rados.PGAt(2, 4, 0)}}},
	} {
		_, err := m.Apply(inc)
		wantInvalid(t, err, want)
	}
	if !bytes.Equal(encode(t, m), before) {
		t.Error("a refused increment changed the map")
	}
}

// randomIncrement changes one thing, so that nothing else hides a table that
// should have been dropped.
func randomIncrement(t *testing.T, r *rand.Rand, m *clustermap.Map) *clustermap.Increment {
	inc := &clustermap.Increment{Epoch: m.Epoch + 1}
	osd, pool := m.OSDs[r.IntN(len(m.OSDs))], m.Pools[r.IntN(len(m.Pools))]
	pg := pool.PG(r.IntN(min(pool.PGs(), 2)))
	switch r.IntN(15) {
	case 0:
		osd.Up = !osd.Up
	case 1:
		osd.Slow = !osd.Slow
	case 2:
		osd.In = !osd.In
	case 3:
		osd = clustermap.OSD{ID: rados.OSDID(len(m.OSDs)), Up: true, In: true}
		inc.Topology = withOSD(t, m.Topology, osd.ID)
	case 4:
		spec := m.Topology.Spec()
		spec.Devices[osd.ID].Weight = placement.Weight(r.IntN(4096))
		spec.Rules = []placement.Rule{placement.Default().Spec().Rules[0], {
			Name: "one", Takes: []placement.Take{{Root: "h0", Steps: []placement.Step{{Type: "osd"}}}},
		}}
		var err error
		if inc.Topology, err = placement.New(spec); err != nil {
			t.Fatal(err)
		}
	case 5:
		pool.Size = 2 + r.IntN(3)
	case 6:
		pool.PGBits = uint8(r.IntN(4))
	case 7:
		rules := m.Topology.Spec().Rules
		pool.Rule = rules[r.IntN(len(rules))].Name
	case 8:
		pool = newPool(m.LastPool+1, 2)
	case 9:
		if len(m.Pools) > 1 {
			inc.RemovedPools = []rados.PoolID{pool.ID}
		}
	case 10:
		inc.StandIns = []clustermap.StandIn{{PG: pg, Primary: osd.ID}}
	case 11:
		inc.RemovedStandIns = []rados.PGID{pg}
	case 12:
		inc.Replacements = []clustermap.Replacement{{PG: pg, From: osd.ID, To: (osd.ID + 1) % rados.OSDID(len(m.OSDs))}}
	case 13:
		inc.RemovedReplacements = []rados.PGID{pg}
	case 14:
		inc.Fences = []clustermap.Fence{{Session: rados.SessionID(1 + r.IntN(9)), Epoch: inc.Epoch}}
		inc.FenceFloor = max(m.FenceFloor, m.Epoch-10)
	}
	inc.OSDs, inc.Pools = []clustermap.OSD{osd}, []clustermap.Pool{pool}
	return inc
}

// Epochs share tables. They are filled here in any order, by old maps and new.
func TestFollowingIncrementsEqualsFetchingTheMap(t *testing.T) {
	seeds := uint64(30)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		maps := []*clustermap.Map{newMap(t, 5)}
		for range 80 {
			m := maps[len(maps)-1]
			before := encode(t, m)
			next, err := m.Apply(sent(t, randomIncrement(t, r, m)))
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if !bytes.Equal(encode(t, m), before) {
				t.Fatalf("seed %d: Apply changed epoch %d", seed, m.Epoch)
			}
			maps = append(maps, next)
		}
		for _, i := range r.Perm(len(maps)) {
			m, fresh := maps[i], sent(t, maps[i])
			if err := fresh.Validate(); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			for _, pg := range allPGs(m) {
				if m.Primary(pg) != fresh.Primary(pg) || !slices.Equal(m.Placement(pg), fresh.Placement(pg)) {
					t.Fatalf("seed %d, epoch %d: PG %v is on %v under osd.%d, want %v under osd.%d",
						seed, m.Epoch, pg, m.Placement(pg), m.Primary(pg), fresh.Placement(pg), fresh.Primary(pg))
				}
			}
		}
	}
}
