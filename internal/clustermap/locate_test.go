package clustermap_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func TestLookups(t *testing.T) {
	m := newMap(t, 4)
	m.OSDs = slices.Delete(m.OSDs, 1, 2)
	m.OSDs[2].Up = false
	m.Fences = []clustermap.Fence{{Session: 5, Epoch: 2}, {Session: 1 << 63, Epoch: 3}}
	for id := rados.NoOSD; id < 5; id++ {
		o := m.OSD(id)
		if exists := id == 0 || id == 2 || id == 3; (o != nil) != exists || exists && o.ID != id || m.Up(id) != (exists && id != 3) {
			t.Errorf("osd.%d is %+v, and up: %v", id, o, m.Up(id))
		}
	}
	if m.Pool(2) != &m.Pools[1] || m.PoolNamed("p1") != &m.Pools[0] || m.Pool(0) != nil || m.Pool(3) != nil || m.PoolNamed("P1") != nil {
		t.Error("a pool was looked up wrongly")
	}
	if !m.Fenced(5) || !m.Fenced(1<<63) || m.Fenced(0) || m.Fenced(6) {
		t.Error("a fence was looked up wrongly")
	}
	for _, pg := range allPGs(m) {
		if osds := slices.Sorted(slices.Values(m.Placement(pg))); !slices.Equal(osds, []rados.OSDID{0, 2, 3}) {
			t.Errorf("PG %v is on %v, though osd.1 is only in the topology", pg, osds)
		}
	}
}

func TestPrimaryPreference(t *testing.T) {
	base, pg := newMap(t, 5), rados.PGAt(1, 4, 9)
	osds := base.Placement(pg)
	// A letter for each OSD of the placement: up, slow or down.
	for states, want := range map[string]rados.OSDID{
		"uuu": osds[0], "duu": osds[1], "suu": osds[1], "sdu": osds[2],
		"sss": osds[0], "dss": osds[1], "dds": osds[2], "ddd": rados.NoOSD,
	} {
		var inc clustermap.Increment
		for i, state := range states {
			inc.OSDs = append(inc.OSDs, clustermap.OSD{ID: osds[i], In: true, Up: state != 'd', Slow: state != 'u'})
		}
		m := apply(t, base, inc)
		for range 2 { // Computed, then cached.
			if m.Primary(pg) != want || m.ComputedPrimary(pg) != want || !slices.Equal(m.Placement(pg), osds) {
				t.Errorf("%s: osd.%d leads %v, want osd.%d of %v", states, m.Primary(pg), m.Placement(pg), want, osds)
			}
		}
	}
}

func TestStandInOverridesPrimary(t *testing.T) {
	m, pg := newMap(t, 5), rados.PGAt(1, 4, 9)
	computed := m.Primary(pg)
	for _, standIn := range []rados.OSDID{(computed + 1) % 5, rados.NoOSD} {
		m = apply(t, m, clustermap.Increment{StandIns: []clustermap.StandIn{{PG: pg, Primary: standIn}}})
		if m.Primary(pg) != standIn || m.ComputedPrimary(pg) != computed {
			t.Errorf("osd.%d leads and osd.%d is computed, want %d and %d", m.Primary(pg), m.ComputedPrimary(pg), standIn, computed)
		}
	}
	if m = apply(t, m, clustermap.Increment{RemovedStandIns: []rados.PGID{pg}}); m.Primary(pg) != computed {
		t.Errorf("osd.%d leads, want osd.%d again", m.Primary(pg), computed)
	}
}

func TestReplacements(t *testing.T) {
	base, pg := newMap(t, 5), rados.PGAt(1, 4, 9)
	osds := base.Placement(pg)
	a, b, c := osds[0], osds[1], osds[2]
	spare := slices.DeleteFunc([]rados.OSDID{0, 1, 2, 3, 4}, func(id rados.OSDID) bool { return slices.Contains(osds, id) })
	x, y := spare[0], spare[1]
	move := func(from, to rados.OSDID) clustermap.Replacement {
		return clustermap.Replacement{PG: pg, From: from, To: to}
	}
	for name, c := range map[string]struct {
		moves []clustermap.Replacement
		osds  []clustermap.OSD
		want  []rados.OSDID
	}{
		"two":             {[]clustermap.Replacement{move(a, x), move(c, y)}, nil, []rados.OSDID{x, b, y}},
		"to a placed OSD": {[]clustermap.Replacement{move(a, b)}, nil, osds},
		"from elsewhere":  {[]clustermap.Replacement{move(x, y)}, nil, osds},
		"to an out OSD":   {[]clustermap.Replacement{move(a, x)}, []clustermap.OSD{{ID: x, Up: true}}, osds},
	} {
		m := apply(t, base, clustermap.Increment{Replacements: c.moves, OSDs: c.osds})
		for _, other := range allPGs(m) {
			want := base.Placement(other)
			if other == pg {
				want = c.want
			} else if c.osds != nil {
				continue
			}
			if got := m.Placement(other); !slices.Equal(got, want) || m.Primary(other) != want[0] {
				t.Errorf("%s: PG %v is on %v under osd.%d, want %v", name, other, got, m.Primary(other), want)
			}
		}
		if m = apply(t, m, clustermap.Increment{RemovedReplacements: []rados.PGID{pg}}); !slices.Equal(m.Placement(pg), osds) {
			t.Errorf("%s: after their removal, the PG is on %v", name, m.Placement(pg))
		}
	}
}

// Peers name PGs, so no PGID may index outside a table.
func TestUnknownPGs(t *testing.T) {
	m := newMap(t, 3)
	for _, pg := range []rados.PGID{
		{}, rados.PGAt(3, 4, 0), rados.PGAt(1, 3, 7), rados.PGAt(1, 5, 31),
		{Pool: 1, Start: 1, Bits: 4}, {Pool: 1, Start: 1 << 63, Bits: 64}, {Pool: 1, Start: 1 << 63, Bits: 255},
	} {
		if m.HasPG(pg) || m.Placement(pg) != nil || m.Primary(pg) != rados.NoOSD || m.ComputedPrimary(pg) != rados.NoOSD {
			t.Errorf("%#v has a place", pg)
		}
	}
}

func TestLowerHalfOfASplitStays(t *testing.T) {
	m := newMap(t, 9)
	split := apply(t, m, clustermap.Increment{Pools: []clustermap.Pool{newPool(1, 5)}})
	for i := range 16 {
		if parent, half := m.Placement(rados.PGAt(1, 4, i)), split.Placement(rados.PGAt(1, 5, 2*i)); !slices.Equal(parent, half) {
			t.Errorf("PG %d moved from %v to %v", i, parent, half)
		}
	}
}

func TestCheckPlaceable(t *testing.T) {
	m := apply(t, newMap(t, 4), clustermap.Increment{OSDs: []clustermap.OSD{{ID: 0, Up: true}, {ID: 1, In: true}}})
	if err := m.CheckPlaceable(placement.DefaultRule, 3); err != nil {
		t.Errorf("an OSD that is down does not count: %v", err)
	}
	wantInvalid(t, m.CheckPlaceable(placement.DefaultRule, 4), `needs 4 hosts under "default" and finds 3`)
	wantInvalid(t, m.CheckPlaceable("fast", 3), "the rules are: replicated_rule")
	wantInvalid(t, new(clustermap.Map).CheckPlaceable("fast", 3), "no topology")
}

func TestAppendingToAPlacementLeavesTheCacheAlone(t *testing.T) {
	m, pg := newMap(t, 2), rados.PGAt(1, 4, 0)
	first, second := append(m.Placement(pg), 7), append(m.Placement(pg), 8)
	if first[2] != 7 || second[2] != 8 {
		t.Errorf("the callers got %v and %v", first, second)
	}
}

func TestPlacementOutlivesUnrelatedChanges(t *testing.T) {
	m, pg := newMap(t, 5), rados.PGAt(1, 4, 3)
	cached := &m.Placement(pg)[0]
	for i, inc := range []clustermap.Increment{
		{Fences: []clustermap.Fence{{Session: 1, Epoch: 11}}},
		{OSDs: []clustermap.OSD{{ID: 2, In: true}}},
		{StandIns: []clustermap.StandIn{{PG: pg, Primary: 1}}},
		{Replacements: []clustermap.Replacement{{PG: rados.PGAt(2, 4, 3), From: 0, To: 1}}},
		{Pools: []clustermap.Pool{newPool(3, 2)}, RemovedPools: []rados.PoolID{2}},
	} {
		if m = apply(t, m, inc); &m.Placement(pg)[0] != cached {
			t.Fatalf("increment %d made the map place the PG again", i)
		}
	}
}

func TestPrimaryDoesNotAllocate(t *testing.T) {
	m := newMap(t, 5)
	pgs := allPGs(m)
	if n := testing.AllocsPerRun(10, func() {
		for _, pg := range pgs {
			m.Primary(pg)
			m.Placement(pg)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestConcurrentUse(t *testing.T) {
	for range 20 {
		m, want := newMap(t, 6), newMap(t, 6)
		pgs := allPGs(m)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				next, err := m.Apply(&clustermap.Increment{Epoch: m.Epoch + 1})
				if err != nil {
					t.Error(err)
					return
				}
				for _, pg := range pgs {
					if next.Primary(pg) != want.Primary(pg) || !slices.Equal(m.Placement(pg), want.Placement(pg)) {
						t.Errorf("PG %v differs", pg)
					}
				}
			})
		}
		wg.Wait()
	}
}

func BenchmarkPrimary(b *testing.B) {
	m := apply(b, newMap(b, 120), clustermap.Increment{Pools: []clustermap.Pool{newPool(3, 12)}})
	pool := m.Pool(3)
	for h := rados.Hash(0); b.Loop(); h += 0x9e3779b97f4a7c15 {
		m.Primary(pool.PGOf(h))
	}
}
