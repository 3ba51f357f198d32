package placement

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func exactNegLn(x uint64) float64 {
	if x < 1<<63 {
		return -math.Log1p(-float64(x) / (1 << 64))
	}
	return -math.Log((float64(^x) + 1) / (1 << 64))
}

// awkwardHashes returns, in order, both sides of every joint of negLn, and random
// values of every magnitude.
func awkwardHashes() (xs []uint64) {
	r := rand.New(rand.NewPCG(1, 1))
	for shift := range 64 {
		for i := range uint64(lnSegments) {
			x := ^(^(i << (63 - lnBits)) >> shift)
			xs = append(xs, x-1, x, x+1, r.Uint64()>>shift, ^(r.Uint64() >> shift))
		}
	}
	slices.Sort(xs)
	return xs
}

func TestLogarithm(t *testing.T) {
	var last uint64
	for _, x := range awkwardHashes() {
		ln := negLn(x)
		if ln < last {
			t.Fatalf("negLn falls at %#x", x)
		}
		last = ln
		got, want := float64(ln)/(1<<lnPoint), exactNegLn(x)
		if math.Abs(got-want) > want/4000+1.0/(1<<lnPoint) {
			t.Fatalf("negLn(%#x) = %g, want %g", x, got, want)
		}
		for _, w := range []Weight{1, 3, tib, math.MaxUint32} {
			if r := reciprocal(w); scoreBound(x, r) > scoreOf(x, r) {
				t.Fatalf("the bound of %#x at weight %d is above its score", x, w)
			}
		}
	}
}

// The reference sorts all OSDs by the formula in floating point, and keeps the
// first of each host.
func TestAgreesWithFloatingPoint(t *testing.T) {
	topo := racks(t)
	devices := topo.Spec().Devices
	differ := 0
	all := placeAll(mustPlacer(t, topo, DefaultRule, 3), 7, 12)
	for pg, got := range all {
		seed := seedOf(7, uint64(pg)<<52)
		score := make([]float64, len(devices))
		order := make([]OSD, len(devices))
		for i, d := range devices {
			score[i], order[i] = exactNegLn(hashOf(seed, mixKey(d.Key)))/float64(d.Weight), d.ID
		}
		slices.SortFunc(order, func(a, b OSD) int { return int(math.Copysign(1, score[a]-score[b])) })
		var want []OSD
		for _, id := range order {
			if len(want) < 3 && !slices.ContainsFunc(want, func(o OSD) bool { return o/10 == id/10 }) {
				want = append(want, id)
			}
		}
		for i := range want {
			if got[i] != want[i] {
				// Only a tie within the logarithm's precision excuses a difference.
				if math.Abs(score[got[i]]/score[want[i]]-1) > 1.0/4000 {
					t.Fatalf("PG %d is on %v, want %v", pg, got, want)
				}
				differ++
				break
			}
		}
	}
	if differ > len(all)/500 {
		t.Errorf("%d of %d PGs differ", differ, len(all))
	}
}

// checkCounts fails if counts stray from their expectations by more than chance
// explains: five standard deviations, each alone or all together.
func checkCounts(t *testing.T, counts []int, expected func(i int) float64) {
	t.Helper()
	var chi2, cells float64
	for i, count := range counts {
		want := expected(i)
		off := float64(count) - want
		if math.Abs(off) > 5*math.Sqrt(want) {
			t.Errorf("cell %d has %d, want about %.0f", i, count, want)
		}
		if want > 0 {
			chi2, cells = chi2+off*off/want, cells+1
		}
	}
	if limit := cells + 5*math.Sqrt(2*cells); chi2 > limit {
		t.Errorf("chi-squared is %.0f, above %.0f", chi2, limit)
	}
}

func TestFirstCopyFollowsWeight(t *testing.T) {
	if testing.Short() {
		t.Skip("needs many samples")
	}
	topo := racks(t)
	devices := topo.Spec().Devices
	var total float64
	for _, d := range devices {
		total += float64(d.Weight)
	}
	const bits = 16
	for _, rule := range []string{DefaultRule, "osd", "nested"} {
		t.Run(rule, func(t *testing.T) {
			counts := make([]int, len(devices))
			for _, osds := range placeAll(mustPlacer(t, topo, rule, 3), 1, bits) {
				counts[osds[0]]++
			}
			checkCounts(t, counts, func(i int) float64 { return 1 << bits * float64(devices[i].Weight) / total })
		})
	}
}

// A weak hash would tie certain OSDs together, or make one pool or PG follow another.
func TestDrawsAreIndependent(t *testing.T) {
	if testing.Short() {
		t.Skip("needs many samples")
	}
	const osds, bits = 24, 16
	p := mustPlacer(t, evenHosts(t, osds, 1), DefaultRule, 2)
	one, two := placeAll(p, 1, bits), placeAll(p, 2, bits)
	var copies, pools, neighbours [osds * osds]int
	for pg := range one {
		first := one[pg][0] * osds
		copies[first+one[pg][1]]++
		pools[first+two[pg][0]]++
		neighbours[first+one[(pg+1)%len(one)][0]]++
	}
	checkCounts(t, copies[:], func(i int) float64 {
		if i/osds == i%osds {
			return 0
		}
		return float64(len(one)) / (osds * (osds - 1))
	})
	even := func(int) float64 { return float64(len(one)) / (osds * osds) }
	checkCounts(t, pools[:], even)
	checkCounts(t, neighbours[:], even)
}
