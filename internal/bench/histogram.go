package bench

import (
	"maps"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
)

const (
	subBits    = 6 // Each power of two is split into 64 buckets.
	numBuckets = (64 - subBits) << subBits
)

// histogram counts durations in fixed memory, from any number of goroutines.
type histogram [numBuckets]atomic.Int64

func bucketOf(d time.Duration) int {
	shift := max(0, bits.Len64(uint64(d))-subBits-1)
	return shift<<subBits + int(d>>shift)
}

// bucketTop is the longest duration that falls in bucket i.
func bucketTop(i int) time.Duration {
	shift := max(0, i>>subBits-1)
	return time.Duration(i-shift<<subBits+1)<<shift - 1
}

func (h *histogram) add(d time.Duration) { h[bucketOf(d)].Add(1) }

func (h *histogram) counts() buckets {
	counts := buckets{}
	for i := range h {
		if n := h[i].Load(); n > 0 {
			counts[i] = n
		}
	}
	return counts
}

// buckets are the counts of a histogram that are not zero. Unlike percentiles, they can be added up.
type buckets map[int]int64

func (b buckets) merge(other buckets) {
	for i, n := range other {
		b[i] += n
	}
}

// Latency summarizes the milliseconds that ops took. Percentiles are rounded up, by at most 2%.
type Latency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// latency needs the sum of the very ops that b counts.
func (b buckets) latency(all sum) Latency {
	order := slices.Sorted(maps.Keys(b))
	permille := func(p int64) float64 {
		left := (all.Ops*p + 999) / 1000
		for _, i := range order {
			if left -= b[i]; left <= 0 {
				return millis(min(bucketTop(i), all.Longest))
			}
		}
		return 0
	}
	return Latency{all.mean(), permille(500), permille(900), permille(950), permille(990), permille(999), millis(all.Longest)}
}
