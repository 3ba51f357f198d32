package placement

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"testing"
)

// Takes of one class each that want hosts are a matching problem, so Hall's
// theorem judges cases that are too large for brute force.
func TestTightTakesAgainstHall(t *testing.T) {
	var met, unmet int
	for seed := range seeds(1000) {
		r := rand.New(rand.NewPCG(seed, 7))
		takes, copies := 2+r.IntN(5), 0
		counts, hostsOf := make([]int, takes), make([]uint64, takes)
		rule := Rule{Name: "r"}
		for i := range counts {
			counts[i] = 1 + r.IntN(MaxCopies/takes)
			copies += counts[i]
			rule.Takes = append(rule.Takes, takeOf("default", fmt.Sprint("c", i), Step{Count: counts[i], Type: "host"}))
		}
		spec := Spec{Buckets: []Bucket{{Name: "default", Type: "root"}}, Rules: []Rule{rule}}
		for h := range copies + r.IntN(2) {
			host := Bucket{Name: fmt.Sprint("h", h), Type: "host"}
			for i := range takes {
				if id := OSD(len(spec.Devices)); r.IntN(2) == 0 || i == h%takes {
					spec.Devices = append(spec.Devices, Device{ID: id, Key: uint32(id), Class: fmt.Sprint("c", i), Weight: tib})
					host.OSDs, hostsOf[i] = append(host.OSDs, id), hostsOf[i]|1<<h
				}
			}
			spec.Buckets[0].Buckets = append(spec.Buckets[0].Buckets, host.Name)
			spec.Buckets = append(spec.Buckets, host)
		}
		solvable := true
		for subset := range 1 << takes {
			need, have := 0, uint64(0)
			for i := range takes {
				if subset>>i&1 == 1 {
					need, have = need+counts[i], have|hostsOf[i]
				}
			}
			solvable = solvable && need <= bits.OnesCount64(have)
		}
		p := mustPlacer(t, mustNew(t, spec), "r", copies)
		if err := p.Check(); (err == nil) != solvable {
			t.Fatalf("seed %d: Check gives %v, but the takes can be met: %v", seed, err, solvable)
		}
		if !solvable {
			unmet++
			continue
		}
		met++
		for _, osds := range placeAll(p, 1, 2) {
			if len(osds) != copies {
				t.Fatalf("seed %d: a PG has %d of %d copies", seed, len(osds), copies)
			}
		}
	}
	if met == 0 || unmet == 0 {
		t.Errorf("the cases miss a kind: %d can be met, %d cannot", met, unmet)
	}
}

// The first take must put all its OSDs in one host, which no draw does by chance.
func TestEarlierTakeCrowdsIntoOneHost(t *testing.T) {
	topo := withRule(t, evenHosts(t, 4, 20), takeOf("default", "", Step{Count: 12, Type: "osd"}), takeOf("default", "", Step{Count: 3, Type: "host"}))
	p := mustPlacer(t, topo, "r", 15)
	if err := p.Check(); err != nil {
		t.Fatal(err)
	}
	for pg, osds := range placeAll(p, 1, 4) {
		perHost := map[OSD]int{}
		for _, id := range osds {
			perHost[id/20]++
		}
		if len(perHost) != 4 || perHost[osds[0]/20] != 12 {
			t.Fatalf("PG %d is on %v", pg, osds)
		}
	}
}

// The HDD take has two hosts, but loses one of them to the only SSD.
func TestLastTakeMakesUpForCompetition(t *testing.T) {
	spec := hosts(t, []Weight{tib, tib}, []Weight{tib}, []Weight{tib}).Spec()
	spec.Devices[0].Class, spec.Devices[3].Class = "ssd", "tape"
	topo := withRule(t, mustNew(t, spec),
		takeOf("default", "ssd", Step{Count: 1, Type: "host"}), takeOf("default", "hdd", Step{Count: 0, Type: "host"}), takeOf("default", "tape", Step{Count: 0, Type: "host"}))
	p := mustPlacer(t, topo, "r", 3)
	if got := fmt.Sprint(p.Place(nil, 1, 0)); got != "[0 2 3]" || p.Check() != nil {
		t.Errorf("a PG is on %s, and Check gives %v", got, p.Check())
	}
}
