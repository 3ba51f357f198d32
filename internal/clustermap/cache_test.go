package clustermap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/placing"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// rackedMap has 24 OSDs on 8 hosts in 3 racks, and a pool under each sort of rule.
func rackedMap(t *testing.T) *Map {
	type steps = []placement.Step
	spec := placement.Spec{Buckets: make([]placement.Bucket, 12)}
	spec.Buckets[11] = placement.Bucket{Name: "default", Type: "root", Buckets: []string{"r0", "r1", "r2"}}
	m := &Map{Epoch: 1, Wire: rados.WireCRC}
	for h := range 8 {
		spec.Buckets[h] = placement.Bucket{Name: fmt.Sprint("h", h), Type: "host"}
		rack := &spec.Buckets[8+h%3]
		rack.Name, rack.Type, rack.Buckets = fmt.Sprint("r", h%3), "rack", append(rack.Buckets, spec.Buckets[h].Name)
	}
	for id := range rados.OSDID(24) {
		spec.Devices = append(spec.Devices, placement.Device{ID: id, Key: uint32(id), Weight: 100, Class: []string{"ssd", "hdd"}[min(id/5, 1)]})
		spec.Buckets[id%8].OSDs = append(spec.Buckets[id%8].OSDs, id)
		m.OSDs = append(m.OSDs, OSD{ID: id, Up: true, In: true})
	}
	for i, takes := range [][]placement.Take{
		{{Root: "default", Steps: steps{{Type: "host"}}}},
		{{Root: "default", Class: "ssd", Steps: steps{{Count: 1, Type: "host"}}}, {Root: "default", Class: "hdd", Steps: steps{{Count: -1, Type: "host"}}}},
		{{Root: "default", Steps: steps{{Type: "osd"}}}},
		{{Root: "default", Steps: steps{{Type: "rack"}, {Count: 2, Type: "host"}}}},
		{{Root: "default", Steps: steps{{Count: 2, Type: "rack"}, {Count: 1, Type: "host"}, {Count: 2, Type: "osd"}}}},
		{{Root: "default", Steps: steps{{Count: 2, Type: "host"}}}, {Root: "r2", Steps: steps{{Count: 1, Type: "rack"}, {Count: 2, Type: "host"}}}},
	} {
		m.LastPool++
		name := fmt.Sprint("p", i)
		spec.Rules = append(spec.Rules, placement.Rule{Name: name, Takes: takes})
		m.Pools = append(m.Pools, Pool{ID: m.LastPool, Name: name, Rule: name, Size: 4, MinSize: 1, Ack: rados.AckQuorum, PGBits: 6})
	}
	var err error
	if m.Topology, err = placement.New(spec); err != nil {
		t.Fatal(err)
	}
	return m
}

func step(t *testing.T, m *Map, inc Increment) *Map {
	t.Helper()
	inc.Epoch = m.Epoch + 1
	next, err := m.Apply(&inc)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestInheritedPlacementsEqualFreshOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	m := rackedMap(t)
	for range 400 {
		var inc Increment
		id, other, spec := rados.OSDID(random.IntN(24)), rados.OSDID(random.IntN(24)), m.Topology.Spec()
		pg := m.Pools[random.IntN(len(m.Pools))].PG(random.IntN(8))
		switch random.IntN(8) {
		case 0, 1:
			inc.OSDs = []OSD{{ID: id, Up: random.IntN(4) > 0, In: random.IntN(3) > 0}}
		case 2:
			spec.Devices[id].Weight = placement.Weight(50 * random.IntN(5))
		case 3:
			spec.Devices[id].Key, spec.Devices[other].Key = spec.Devices[other].Key, spec.Devices[id].Key
		case 4: // The hosts follow the root in the order of names.
			for i := range spec.Buckets {
				spec.Buckets[i].OSDs = slices.DeleteFunc(spec.Buckets[i].OSDs, func(o rados.OSDID) bool { return o == id })
			}
			spec.Buckets[1+other%8].OSDs = append(spec.Buckets[1+other%8].OSDs, id)
		case 5:
			inc.RemovedReplacements, inc.RemovedLeads = []rados.PGID{pg}, []rados.PGID{pg}
		default:
			if drawn := m.Drawn(pg); len(drawn) > 0 && !slices.Contains(drawn, id) {
				inc.Replacements = []Replacement{{pg, drawn[random.IntN(len(drawn))], id}}
				inc.Leads = []Lead{{pg, drawn[random.IntN(len(drawn))]}}
			}
		}
		if random.IntN(2) == 0 {
			var err error
			if inc.Topology, err = placement.New(spec); err != nil {
				t.Fatal(err)
			}
		}
		m = step(t, m, inc)
		fresh := &Map{OSDs: m.OSDs, Pools: m.Pools, Topology: m.Topology, Replacements: m.Replacements, Leads: m.Leads}
		for _, pool := range m.Pools {
			for i := range pool.PGs() {
				pg := pool.PG(i)
				if got, want := m.Placement(pg), fresh.Placement(pg); !slices.Equal(got, want) || m.Primary(pg) != fresh.Primary(pg) {
					t.Fatalf("epoch %d has PG %v on %v, and a fresh map on %v", m.Epoch, pg, got, want)
				}
				if drawn := m.Drawn(pg); !placing.Of(m.Placer(pool.ID)).Allows(drawn, drawn) {
					t.Fatalf("epoch %d: the rule does not allow its own draw of PG %v, %v", m.Epoch, pg, drawn)
				}
			}
		}
	}
}

func TestAnOSDGoingOutKeepsOtherDraws(t *testing.T) {
	m := rackedMap(t)
	pool := m.Pools[0]
	for i := range pool.PGs() {
		m.Placement(pool.PG(i))
	}
	next := step(t, m, Increment{OSDs: []OSD{{ID: 3}}})
	kept := 0
	for i := range pool.PGs() {
		if &m.Drawn(pool.PG(i))[0] == &next.Drawn(pool.PG(i))[0] {
			kept++
		}
	}
	if kept < pool.PGs()*2/3 {
		t.Errorf("only %d of %d PGs were not drawn again", kept, pool.PGs())
	}
}

func TestALeadStaysWithinTheFirstTake(t *testing.T) {
	m := rackedMap(t)
	plain, hybrid := m.Pools[0].PG(0), m.Pools[1].PG(0)
	a, b := m.Placement(plain), m.Placement(hybrid)
	m = step(t, m, Increment{Leads: []Lead{{plain, a[2]}, {hybrid, b[2]}}})
	if got := m.Placement(plain); !slices.Equal(got, []rados.OSDID{a[2], a[0], a[1], a[3]}) || m.Primary(plain) != a[2] {
		t.Errorf("with osd.%d as its lead, %v becomes %v", a[2], a, got)
	}
	if got := m.Placement(hybrid); !slices.Equal(got, b) {
		t.Errorf("a lead of another take turns %v into %v", b, got)
	}
}

func TestAnOSDTakesOverAndTheOldOneIsRemoved(t *testing.T) {
	m := rackedMap(t)
	const old, heir = rados.OSDID(7), rados.OSDID(15) // On one host.
	inc := Increment{OSDs: []OSD{{ID: heir, Up: true}}}
	pool := m.Pools[0]
	m = step(t, m, inc)
	for i := range pool.PGs() {
		switch pg, drawn := pool.PG(i), m.Drawn(pool.PG(i)); {
		case !slices.Contains(drawn, old):
			inc.Replacements, inc.Leads = append(inc.Replacements, Replacement{pg, drawn[1], old}), append(inc.Leads, Lead{pg, old})
		case i%2 == 0:
			inc.Replacements = append(inc.Replacements, Replacement{pg, old, 23})
		}
	}
	m = step(t, m, inc)

	spec := m.Topology.Spec()
	spec.Devices[heir].Key = spec.Devices[old].Key
	spec.Devices = slices.Delete(spec.Devices, int(old), int(old)+1)
	spec.Buckets[1+old].OSDs = []rados.OSDID{heir, 23}
	topology, err := placement.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	inc = Increment{Topology: topology, OSDs: []OSD{{ID: heir, Up: true, In: true}, {ID: old}}}
	m.SwapExceptions(&inc, old, heir)
	next := step(t, step(t, m, inc), Increment{RemovedOSDs: []rados.OSDID{old}})
	for i := range pool.PGs() {
		want := slices.Clone(m.Placement(pool.PG(i)))
		if at := slices.Index(want, old); at >= 0 {
			want[at] = heir
		}
		if got := next.Placement(pool.PG(i)); !slices.Equal(got, want) {
			t.Errorf("PG %v lies on %v, want %v", pool.PG(i), got, want)
		}
	}
	if _, err := next.Apply(&Increment{Epoch: next.Epoch + 1, OSDs: []OSD{{ID: old}}}); err == nil || next.OSD(old) != nil || !next.Removed(old) {
		t.Errorf("osd.%d is not gone for good: %v", old, err)
	}
}
