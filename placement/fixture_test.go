package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

const tib Weight = 1 << 20

func mustNew(t testing.TB, spec Spec) *Topology {
	t.Helper()
	topo, err := New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func mustPlacer(t testing.TB, topo *Topology, rule string, copies int, out ...OSD) *Placer {
	t.Helper()
	p, err := topo.Placer(rule, copies, func(id OSD) bool { return !slices.Contains(out, id) })
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// placeAll maps every PG of a pool that has 1<<bits.
func placeAll(p *Placer, pool uint32, bits int) [][]OSD {
	all := make([][]OSD, 1<<bits)
	for i := range all {
		all[i] = p.Place(nil, pool, uint64(i)<<(64-bits))
	}
	return all
}

func takeOf(root, class string, steps ...Step) Take {
	return Take{Root: root, Class: class, Steps: steps}
}

func ruleOf(name string, takes ...Take) Rule { return Rule{Name: name, Takes: takes} }

// hosts returns the default topology with a host for each list of weights. OSDs
// are numbered in order.
func hosts(t testing.TB, weights ...[]Weight) *Topology {
	t.Helper()
	spec := Default().Spec()
	for h, list := range weights {
		host := Bucket{Name: fmt.Sprint("h", h), Type: "host"}
		for _, w := range list {
			id := OSD(len(spec.Devices))
			spec.Devices = append(spec.Devices, Device{ID: id, Class: "hdd", Weight: w, Key: uint32(id)})
			host.OSDs = append(host.OSDs, id)
		}
		spec.Buckets[0].Buckets = append(spec.Buckets[0].Buckets, host.Name)
		spec.Buckets = append(spec.Buckets, host)
	}
	return mustNew(t, spec)
}

func evenHosts(t testing.TB, count, osds int) *Topology {
	t.Helper()
	return hosts(t, slices.Repeat([][]Weight{slices.Repeat([]Weight{4 * tib}, osds)}, count)...)
}

// racks has 3 racks of 4 hosts of 10 uneven OSDs, of which the last two are SSDs.
// So osd.i is in host i/10 and rack i/40.
func racks(t testing.TB) *Topology {
	t.Helper()
	weights := make([][]Weight, 12)
	for i := range 120 {
		weights[i/10] = append(weights[i/10], Weight(1+i*i%7)*tib)
	}
	spec := hosts(t, weights...).Spec()
	spec.Buckets[0].Buckets = []string{"r0", "r1", "r2"}
	for r := range 3 {
		rack := Bucket{Name: fmt.Sprint("r", r), Type: "rack"}
		for h := range 4 {
			rack.Buckets = append(rack.Buckets, fmt.Sprint("h", 4*r+h))
		}
		spec.Buckets = append(spec.Buckets, rack)
	}
	for i := range spec.Devices {
		if i%10 >= 8 {
			spec.Devices[i].Class = "ssd"
		}
	}
	spec.Rules = append(spec.Rules,
		ruleOf("osd", takeOf("default", "", Step{Count: 0, Type: "osd"})),
		ruleOf("rack", takeOf("default", "", Step{Count: 0, Type: "rack"})),
		ruleOf("ssd", takeOf("default", "ssd", Step{Count: 0, Type: "host"})),
		ruleOf("nested", takeOf("default", "", Step{Count: 2, Type: "rack"}, Step{Count: 2, Type: "host"})),
		ruleOf("pairs", takeOf("default", "hdd", Step{Count: 3, Type: "host"}, Step{Count: 2, Type: "osd"})),
		ruleOf("stretch", takeOf("r0", "", Step{Count: 2, Type: "host"}), takeOf("r1", "", Step{Count: 2, Type: "host"})),
		ruleOf("hybrid", takeOf("default", "ssd", Step{Count: 1, Type: "host"}), takeOf("default", "hdd", Step{Count: -1, Type: "host"})),
	)
	return mustNew(t, spec)
}

// tight has SSDs 0 and 2 in hosts h0 and h1, and HDDs 1 and 3 in h0 and h2. Three
// hybrid copies fit only if the first take passes over the heavier SSD.
func tight(t testing.TB) *Topology {
	t.Helper()
	spec := hosts(t, []Weight{9 * tib, tib}, []Weight{tib}, []Weight{tib}).Spec()
	spec.Devices[0].Class, spec.Devices[2].Class = "ssd", "ssd"
	spec.Rules = append(spec.Rules,
		ruleOf("hybrid", takeOf("default", "ssd", Step{Count: 1, Type: "host"}), takeOf("default", "hdd", Step{Count: -1, Type: "host"})))
	return mustNew(t, spec)
}

// randomSpec has a few racks of a few hosts of a few OSDs, some empty or
// weightless, a second root that shares hosts, and a rule "r" of so many takes.
func randomSpec(r *rand.Rand, takes int) Spec {
	var spec Spec
	root, other := Bucket{Name: "default", Type: "root"}, Bucket{Name: "other", Type: "root"}
	for range 1 + r.IntN(3) {
		rack := Bucket{Name: fmt.Sprint("r", len(spec.Buckets)), Type: "rack"}
		for range 1 + r.IntN(3) {
			host := Bucket{Name: fmt.Sprint("h", len(spec.Buckets)), Type: "host"}
			for range r.IntN(4) {
				id := OSD(len(spec.Devices))
				spec.Devices = append(spec.Devices, Device{
					ID:     id,
					Key:    r.Uint32()<<8 | uint32(id),
					Class:  oneOf(r, "hdd", "hdd", "ssd"),
					Weight: oneOf(r, 0, 1, 256, tib, tib, tib, tib, 3*tib, 1<<32-1),
				})
				host.OSDs = append(host.OSDs, id)
			}
			if r.IntN(8) == 0 {
				root.Buckets = append(root.Buckets, host.Name)
			} else {
				rack.Buckets = append(rack.Buckets, host.Name)
			}
			if r.IntN(2) == 0 {
				other.Buckets = append(other.Buckets, host.Name)
			}
			spec.Buckets = append(spec.Buckets, host)
		}
		root.Buckets = append(root.Buckets, rack.Name)
		spec.Buckets = append(spec.Buckets, rack)
	}
	spec.Buckets = append(spec.Buckets, root, other)

	rule := Rule{Name: "r"}
	for range takes {
		take := takeOf(oneOf(r, "default", "default", "default", "other"), oneOf(r, "", "", "hdd", "ssd"))
		types := oneOf(r, []string{"host"}, []string{"host"}, []string{"rack"}, []string{"osd"},
			[]string{"rack", "host"}, []string{"host", "osd"}, []string{"rack", "host", "osd"})
		for _, typ := range types {
			count := oneOf(r, -1, 0, 1, 1, 2, 2, 3)
			if typ == "osd" && count == 1 {
				count = 2
			}
			take.Steps = append(take.Steps, Step{Count: count, Type: typ})
		}
		rule.Takes = append(rule.Takes, take)
	}
	spec.Rules = []Rule{rule}
	return spec
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// seeds is how many cases a property test tries.
func seeds(full uint64) uint64 {
	if testing.Short() {
		return full / 10
	}
	return full
}
