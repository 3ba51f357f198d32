package placement

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func missingFrom(list, other []OSD) []OSD {
	return slices.DeleteFunc(slices.Clone(list), func(id OSD) bool { return slices.Contains(other, id) })
}

func TestChangingOneOSDMovesOnlyItsPGs(t *testing.T) {
	base, moved := racks(t), 0
	for seed := range seeds(300) {
		r := rand.New(rand.NewPCG(seed, 4))
		rule, copies, id := oneOf(r, DefaultRule, "osd", "rack", "ssd"), 1+r.IntN(3), OSD(r.IntN(120))
		spec := base.Spec()
		var out []OSD
		if r.IntN(2) == 0 {
			out = []OSD{id}
		} else {
			spec.Devices[id].Weight = Weight(r.IntN(int(20 * tib)))
		}
		before := placeAll(mustPlacer(t, base, rule, copies), 1, 9)
		for pg, after := range placeAll(mustPlacer(t, mustNew(t, spec), rule, copies, out...), 1, 9) {
			left, came := missingFrom(before[pg], after), missingFrom(after, before[pg])
			if len(left) != len(came) || len(left) > 1 || len(left) == 1 && left[0] != id && came[0] != id {
				t.Fatalf("seed %d: changing osd.%d moved PG %d from %v to %v", seed, id, pg, before[pg], after)
			}
			if out != nil && slices.Contains(after, id) {
				t.Fatalf("seed %d: PG %d is on osd.%d, which is out", seed, pg, id)
			}
			moved += len(left)
		}
	}
	if moved == 0 {
		t.Error("nothing ever moved")
	}
}

func TestAddingAnOSDMovesTheLeastPossible(t *testing.T) {
	base := evenHosts(t, 10, 12)
	before := placeAll(mustPlacer(t, base, DefaultRule, 3), 1, 12)
	for _, host := range []string{"h3", "new"} {
		grown, err := base.WithOSD(120, host, "hdd", 4*tib)
		if err != nil {
			t.Fatal(err)
		}
		moved := 0
		for pg, after := range placeAll(mustPlacer(t, grown, DefaultRule, 3), 1, 12) {
			came := missingFrom(after, before[pg])
			if len(came) > 0 && !slices.Equal(came, []OSD{120}) {
				t.Fatalf("PG %d moved from %v to %v", pg, before[pg], after)
			}
			moved += len(came)
		}
		checkCounts(t, []int{moved}, func(int) float64 { return 4096 * 3 / 121.0 })
	}
}

func TestReplacementDiskInheritsEveryPG(t *testing.T) {
	const old, fresh OSD = 41, 500
	base := racks(t)
	grown, err := base.WithOSD(fresh, "h4", "hdd", base.Spec().Devices[old].Weight)
	if err != nil {
		t.Fatal(err)
	}
	spec := grown.Spec()
	spec.Devices[old].Key, spec.Devices[120].Key = spec.Devices[120].Key, spec.Devices[old].Key
	for _, rule := range spec.Rules {
		want := placeAll(mustPlacer(t, base, rule.Name, 3), 1, 10)
		for pg, got := range placeAll(mustPlacer(t, mustNew(t, spec), rule.Name, 3, old), 1, 10) {
			if i := slices.Index(want[pg], old); i >= 0 {
				want[pg][i] = fresh
			}
			if !slices.Equal(got, want[pg]) {
				t.Fatalf("rule %s: PG %d is on %v, want %v", rule.Name, pg, got, want[pg])
			}
		}
	}
}

func TestAnotherCopyKeepsTheOthers(t *testing.T) {
	topo := racks(t)
	for _, rule := range []string{DefaultRule, "nested", "pairs", "stretch", "hybrid"} {
		three := placeAll(mustPlacer(t, topo, rule, 3), 1, 9)
		for pg, four := range placeAll(mustPlacer(t, topo, rule, 4), 1, 9) {
			if len(four) != 4 || !slices.Equal(four[:3], three[pg]) {
				t.Fatalf("rule %s: PG %d went from %v to %v", rule, pg, three[pg], four)
			}
		}
	}
}
