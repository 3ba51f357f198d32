package clustermap_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

func TestValidateRefuses(t *testing.T) {
	pg := rados.PGAt(1, 4, 2)
	for want, spoil := range map[string]func(*clustermap.Map){
		"epochs start at 1":           func(m *clustermap.Map) { m.Epoch = 0 },
		`wire mode "\x1b"`:            func(m *clustermap.Map) { m.Wire = "\x1b" },
		"no topology":                 func(m *clustermap.Map) { m.Topology = nil },
		"monitors is repeated":        func(m *clustermap.Map) { m.Mons = append(m.Mons, m.Mons[0]) },
		"OSDs is repeated":            func(m *clustermap.Map) { slices.Reverse(m.OSDs) },
		"pools is repeated":           func(m *clustermap.Map) { slices.Reverse(m.Pools) },
		"stand-ins is repeated":       func(m *clustermap.Map) { m.StandIns = []clustermap.StandIn{{PG: pg}, {PG: pg}} },
		"replacements is repeated":    func(m *clustermap.Map) { m.Replacements = []clustermap.Replacement{{PG: pg, To: 1}, {PG: pg, To: 2}} },
		"fences is repeated":          func(m *clustermap.Map) { m.Fences = []clustermap.Fence{{Session: 2}, {Session: 1}} },
		"OSD id -1 is negative":       func(m *clustermap.Map) { m.OSDs[0].ID = -1 },
		"id 0, which was never":       func(m *clustermap.Map) { m.Pools[0].ID = 0 },
		"id 2, which was never":       func(m *clustermap.Map) { m.LastPool = 1 },
		`two pools are named "p1"`:    func(m *clustermap.Map) { m.Pools[1].Name = "p1" },
		"pool name is empty":          func(m *clustermap.Map) { m.Pools[0].Name = "" },
		": size 0 is not":             func(m *clustermap.Map) { m.Pools[0].Size = 0 },
		": size 33 is not":            func(m *clustermap.Map) { m.Pools[0].Size = 33 },
		"min size 0 is not":           func(m *clustermap.Map) { m.Pools[0].MinSize = 0 },
		"min size 4 is not":           func(m *clustermap.Map) { m.Pools[0].MinSize = 4 },
		`ack mode "some"`:             func(m *clustermap.Map) { m.Pools[0].Ack = "some" },
		"2^21 PGs":                    func(m *clustermap.Map) { m.Pools[0].PGBits = 21 },
		`uses rule "fast"`:            func(m *clustermap.Map) { m.Pools[0].Rule = "fast" },
		"has a stand-in but":          func(m *clustermap.Map) { m.StandIns = []clustermap.StandIn{{PG: rados.PGID{Pool: 1, Bits: 200}}} },
		"is osd.3, which does not":    func(m *clustermap.Map) { m.StandIns = []clustermap.StandIn{{PG: pg, Primary: 3}} },
		"has a replacement but":       func(m *clustermap.Map) { m.Replacements = []clustermap.Replacement{{To: 1}} },
		"replaces osd.0 by osd.3":     func(m *clustermap.Map) { m.Replacements = []clustermap.Replacement{{PG: pg, To: 3}} },
		"replaces osd.0 by osd.0":     func(m *clustermap.Map) { m.Replacements = []clustermap.Replacement{{PG: pg}} },
		"floor, 11, is in the future": func(m *clustermap.Map) { m.FenceFloor = 11 },
		"fences session 0":            func(m *clustermap.Map) { m.Fences = []clustermap.Fence{{Epoch: 1}} },
	} {
		m := newMap(t, 3)
		spoil(m)
		wantInvalid(t, sent(t, m).Validate(), want)
	}
}

func TestPoolNames(t *testing.T) {
	for _, name := range []string{"a", "7", "vm-disks_2.old", ".meta", "été", "e\u0301te\u0301", "写真", strings.Repeat("a", 128)} {
		if err := clustermap.CheckPoolName(name); err != nil {
			t.Error(err)
		}
	}
	for name, want := range map[string]string{
		"":                       "is empty",
		strings.Repeat("a", 129): "has 129 bytes; the limit is 128",
		"a/b":                    "contains '/'",
		"a@b":                    "contains '@'",
		"a ":                     "contains ' '",
		"a\r":                    `"a\r" contains '\r'`,
		"\ufeffa":                `contains '\ufeff'`,
		"a\u202e":                `contains '\u202e'`,
		"a\xff":                  "not valid UTF-8",
		"-a":                     "like a flag",
		"..":                     "reads as a folder",
	} {
		wantInvalid(t, clustermap.CheckPoolName(name), want)
	}
}

// Whatever decodes and validates must be safe to use and to advance.
func FuzzMap(f *testing.F) {
	pg := rados.PGAt(1, 4, 0)
	inc := clustermap.Increment{
		Epoch:        11,
		OSDs:         []clustermap.OSD{{ID: 1}},
		Pools:        []clustermap.Pool{newPool(3, 0)},
		RemovedPools: []rados.PoolID{2},
		StandIns:     []clustermap.StandIn{{PG: pg, Primary: 2}},
		Replacements: []clustermap.Replacement{{PG: pg, From: 2, To: 3}},
		Fences:       []clustermap.Fence{{Session: 1, Epoch: 11}},
	}
	f.Add(encode(f, newMap(f, 4)), encode(f, inc))
	f.Add(encode(f, apply(f, newMap(f, 4), inc)), encode(f, clustermap.Increment{Epoch: 12, Topology: newMap(f, 2).Topology}))
	f.Fuzz(func(t *testing.T, mapData, incData []byte) {
		var m *clustermap.Map
		if codec.Unmarshal(mapData, &m) != nil || m == nil || m.Validate() != nil {
			return
		}
		checkEnds(t, m)
		var inc *clustermap.Increment
		if codec.Unmarshal(incData, &inc) != nil {
			return
		}
		if next, err := m.Apply(inc); err == nil {
			checkEnds(t, next)
		}
	})
}

// checkEnds locates the first and the last PG of every pool.
func checkEnds(t *testing.T, m *clustermap.Map) {
	for _, p := range m.Pools {
		for _, pg := range []rados.PGID{p.PGOf(0), p.PGOf(^rados.Hash(0))} {
			if id := m.Primary(pg); id != rados.NoOSD && m.OSD(id) == nil {
				t.Fatalf("PG %v is led by osd.%d, which does not exist", pg, id)
			}
			osds := m.Placement(pg)
			for i, id := range osds {
				if i >= p.Size || !m.OSD(id).In || slices.Index(osds, id) != i {
					t.Fatalf("PG %v is on %v", pg, osds)
				}
			}
		}
	}
}
