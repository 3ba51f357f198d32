package bench

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Latency summarizes the times that ops took. Percentiles are rounded up, by at most 2%.
type Latency struct {
	Mean, P50, P90, P99, P999, Max time.Duration
}

// subBits splits each power of two into 64 buckets.
const subBits = 6

// histogram counts durations in fixed memory, from any number of goroutines.
type histogram struct {
	buckets  [(64 - subBits) << subBits]atomic.Int64
	sum, max atomic.Int64
}

func bucketOf(d time.Duration) int {
	shift := max(0, bits.Len64(uint64(d))-subBits-1)
	return shift<<subBits + int(d>>shift)
}

// bucketTop is the longest duration that falls in bucket i.
func bucketTop(i int) time.Duration {
	shift := max(0, i>>subBits-1)
	return time.Duration(i-shift<<subBits+1)<<shift - 1
}

func (h *histogram) add(d time.Duration) {
	h.buckets[bucketOf(d)].Add(1)
	h.sum.Add(int64(d))
	for old := h.max.Load(); int64(d) > old && !h.max.CompareAndSwap(old, int64(d)); {
		old = h.max.Load()
	}
}

func (h *histogram) count() (n int64) {
	for i := range h.buckets {
		n += h.buckets[i].Load()
	}
	return n
}

// summary must not run beside add.
func (h *histogram) summary() Latency {
	n, longest := h.count(), time.Duration(h.max.Load())
	if n == 0 {
		return Latency{}
	}
	permille := func(p int64) time.Duration {
		i := 0
		for left := (n*p + 999) / 1000; left > h.buckets[i].Load(); i++ {
			left -= h.buckets[i].Load()
		}
		return min(bucketTop(i), longest)
	}
	return Latency{
		Mean: time.Duration(h.sum.Load() / n),
		P50:  permille(500),
		P90:  permille(900),
		P99:  permille(990),
		P999: permille(999),
		Max:  longest,
	}
}
