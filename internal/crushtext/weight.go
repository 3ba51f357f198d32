package crushtext

import (
	"math"
	"strconv"

	"github.com/shoal-storage/shoal/placement"
)

// A weight is in TiB in the text, and in MiB in a topology.
const perTiB = 1 << 20

// weightOf converts the weight of an OSD. Only zero becomes zero.
func weightOf(osd token, tib float64) (placement.Weight, *fault) {
	mib := math.Round(tib * perTiB)
	switch {
	case tib < 0:
		return 0, faultf(osd.line, "%s has the negative weight %g; give 0 to keep data off it", osd, tib)
	case mib > math.MaxUint32:
		return 0, faultf(osd.line, "%s has weight %g; a weight is a size in TiB, and the limit is just under 4096", osd, tib)
	case tib > 0:
		mib = max(mib, 1)
	}
	return placement.Weight(mib), nil
}

// formatWeight gives Ceph's five decimals, or as many more as it takes to read
// back the same. Seven always do.
func formatWeight(mib uint64) string {
	tib := float64(mib) / perTiB
	for _, decimals := range []int{5, 6} {
		text := strconv.FormatFloat(tib, 'f', decimals, 64)
		if back, err := strconv.ParseFloat(text, 64); err == nil && uint64(math.Round(back*perTiB)) == mib {
			return text
		}
	}
	return strconv.FormatFloat(tib, 'f', 7, 64)
}

// A total is the OSDs under a bucket.
type total struct {
	mib  uint64
	osds int
}

// matches allows for old releases, which round every weight to three decimals.
func (t total) matches(tib float64) bool {
	sum := float64(t.mib) / perTiB
	return math.Abs(tib-sum) <= 0.0006*float64(t.osds+1)+sum/1e6
}

// eachBucket calls f once for every bucket of t, after those in it.
func eachBucket(t *placement.Topology, buckets []placement.Bucket, f func(placement.Bucket, total)) {
	byName := make(map[string]placement.Bucket, len(buckets))
	for _, b := range buckets {
		byName[b.Name] = b
	}
	totals := make(map[string]total, len(buckets))
	var visit func(name string) total
	visit = func(name string) total {
		sum, done := totals[name]
		if done {
			return sum
		}
		b := byName[name]
		for _, id := range b.OSDs {
			d, _ := t.Device(id)
			sum = total{sum.mib + uint64(d.Weight), sum.osds + 1}
		}
		for _, child := range b.Buckets {
			part := visit(child)
			sum = total{sum.mib + part.mib, sum.osds + part.osds}
		}
		totals[name] = sum
		f(b, sum)
		return sum
	}
	for _, b := range buckets {
		visit(b.Name)
	}
}
