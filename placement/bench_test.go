package placement

import "testing"

func TestPlaceDoesNotAllocate(t *testing.T) {
	topo := racks(t)
	dst := make([]OSD, 0, 4)
	for _, rule := range []string{DefaultRule, "nested", "hybrid"} {
		p := mustPlacer(t, topo, rule, 4)
		if n := testing.AllocsPerRun(100, func() { p.Place(dst, 1, 0) }); n != 0 {
			t.Errorf("rule %s allocates %v times", rule, n)
		}
	}
}

func BenchmarkPlace(b *testing.B) {
	for _, c := range []struct {
		name string
		topo *Topology
		rule string
	}{
		{"120", evenHosts(b, 10, 12), DefaultRule},
		{"120-uneven", racks(b), DefaultRule},
		{"120-nested", racks(b), "nested"},
		{"120-hybrid", racks(b), "hybrid"},
		{"10000", evenHosts(b, 500, 20), DefaultRule},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, dst := mustPlacer(b, c.topo, c.rule, 3), make([]OSD, 0, 3)
			for pg := uint64(0); b.Loop(); pg++ {
				p.Place(dst, 1, pg<<44)
			}
		})
	}
}

func BenchmarkPrepare10000(b *testing.B) {
	topo := evenHosts(b, 500, 20)
	data := mustMarshal(b, topo)
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			if err := new(Topology).UnmarshalBinary(data); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(len(data)), "bytes")
	})
	b.Run("placer", func(b *testing.B) {
		for b.Loop() {
			mustPlacer(b, topo, DefaultRule, 3)
		}
	})
}
