package bench

import (
	"encoding/csv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMergedPercentilesMatchASort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var (
		histograms [3]histogram
		results    [3]Result
		merged     Result
	)
	all := make([]time.Duration, 10_000)
	for i := range all {
		d, g := time.Duration(rng.Int64N(1<<rng.IntN(40))), i%3
		all[i] = d
		histograms[g].add(d)
		results[g].Ops[Get].Timeline.add(rng.Int64N(100<<(3*g)), sum{Ops: 1, Busy: d, Longest: d})
	}
	for _, g := range []int{1, 2, 0} {
		results[g].Ops[Get].Buckets = histograms[g].counts()
		merged.merge(&results[g])
	}
	slices.Sort(all)
	got := merged.figures()
	l := got.Latency
	for rank, ms := range map[int]float64{5000: l.P50, 9000: l.P90, 9500: l.P95, 9900: l.P99, 9990: l.P999, 10_000: l.Max} {
		if want := millis(all[rank-1]); ms < want || ms > want*1.02 {
			t.Errorf("rank %d: %v ms, want %v or up to 2%% more", rank, ms, want)
		}
	}
	if line := merged.Ops[Get].Timeline; got.Ops != 10_000 || line.Shift != 5 || len(line.Points) != 200 {
		t.Errorf("%d ops in %d points of 1<<%d ticks", got.Ops, len(line.Points), line.Shift)
	}
}

func TestStability(t *testing.T) {
	for _, c := range []struct {
		rates []int64
		want  int // The second at which it is stable.
	}{
		{[]int64{100, 100, 100, 100, 100, 100}, 5},
		{[]int64{10, 50, 95, 100, 105, 100, 98, 100}, 7},
		{[]int64{100, 100, 100, 100, 0, 100, 100, 100}, 0},
		{[]int64{100, 110, 121, 133, 146, 161, 177}, 0},
		{[]int64{0, 0, 0, 0, 0, 0}, 0},
	} {
		s, done, got := stability{tolerance: 0.1}, int64(0), 0
		for i, rate := range c.rates {
			for quarter := range 4 {
				if done += rate; s.add(time.Duration(4*i+quarter+1)*tick, done) && got == 0 {
					got = i + 1
				}
			}
		}
		if got != c.want {
			t.Errorf("%v: stable after %d s, want %d", c.rates, got, c.want)
		}
	}
}

func TestClimbEndsWhenTheRateStopsGrowing(t *testing.T) {
	for _, c := range []struct {
		rates   []float64 // Exactly those that are to be tried.
		limit   int
		best    int
		limited bool
	}{
		{[]float64{10, 20, 40, 41, 39}, 1024, 8, false},
		{[]float64{10, 9, 30, 20, 20}, 1024, 4, false},
		{[]float64{10, 20, 40}, 7, 4, true},
	} {
		var p Peak
		err := p.climb(c.limit, func(int) (Figures, []OSDShare, error) { return Figures{OpsPerSecond: c.rates[len(p.Levels)]}, nil, nil })
		if err != nil || len(p.Levels) != len(c.rates) || p.Concurrency != c.best || p.Limited != c.limited {
			t.Errorf("%v: %+v, %v", c.rates, p, err)
		}
	}
}

func TestTextStaysTextInCSV(t *testing.T) {
	for text, want := range map[string]string{
		`a, "b"`: `a, "b"`, "a\r\n\x1b[0m\xff": `a\r\n\x1b[0m\xff`, "=1+1": "'=1+1", " @x": "' @x", `\"`: `\\"`, `é\`: `é\\`,
	} {
		if got, err := csv.NewReader(strings.NewReader(csvText(text))).ReadAll(); err != nil || len(got) != 1 || !slices.Equal(got[0], []string{want}) {
			t.Errorf("%q came back as %q (%v), want %q", text, got, err, want)
		}
	}
}

func FuzzFlags(f *testing.F) {
	for _, seed := range []string{"4k", "1k - 1.5M", "2-1", "get=45%, put=1", "put=1,delete=2", "list=-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var sizes, sizesAgain Sizes
		if sizes.Set(text) == nil && (sizesAgain.Set(sizes.String()) != nil || sizes != sizesAgain) {
			t.Errorf("%v came back as %v", sizes, sizesAgain)
		}
		var mix, mixAgain Mix
		if mix.Set(text) == nil && (mixAgain.Set(mix.String()) != nil || mix != mixAgain || mix[mix.at(mix.total()-1)] == 0) {
			t.Errorf("%v came back as %v", mix, mixAgain)
		}
	})
}
