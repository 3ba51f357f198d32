// Package meter counts the ops that an OSD answers: in total since it started, and
// for the last seconds by client, image and pool. Counting an op allocates nothing,
// reads no clock, and takes only the lock of its own connection.
package meter

import (
	"math/bits"
	"time"
)

// Kind sorts ops.
type Kind uint8

// The kinds. Watches wait by design, and are not counted.
const (
	Read Kind = iota
	Write
	List
	Kinds // How many there are.
)

func (k Kind) String() string { return [...]string{"read", "write", "list"}[k] }

// Stage is a part of an op's latency.
type Stage uint8

// The stages. The first three add up to Total.
const (
	Queue   Stage = iota // From its arrival until it starts: caps, its turn, memory, peering.
	Disk                 // At this OSD's disk.
	Replica              // For other OSDs, beyond that: a write's copies, a read's lease.
	Total
	Stages // How many there are.
)

func (s Stage) String() string { return [...]string{"queue", "disk", "replica", "total"}[s] }

// Buckets is the number of a Histogram's bounds, which double from 32 µs to about 17 s.
const Buckets = 20

const firstBound = 32 * time.Microsecond

// Bound is the longest time that bucket i holds.
func Bound(i int) time.Duration { return firstBound << i }

// Histogram counts times.
type Histogram struct {
	Counts  [Buckets + 1]uint64 // Each by itself, not cumulative. The last has no bound.
	Seconds float64             // Their sum.
}

func (h *Histogram) observe(d time.Duration) {
	if d <= 0 {
		h.Counts[0]++
		return
	}
	h.Counts[min(bits.Len64(uint64((d-1)/firstBound)), Buckets)]++
	h.Seconds += float64(d) * 1e-9
}

// KindTotals counts the ops of one kind.
type KindTotals struct {
	Ops, Bytes uint64
	Latency    [Stages]Histogram
}

// Totals only ever grow.
type Totals struct {
	Kinds  [Kinds]KindTotals
	Capped uint64 // Ops that have waited for a cap.
}

func (t *Totals) add(u *Totals) {
	t.Capped += u.Capped
	for k := range t.Kinds {
		to, from := &t.Kinds[k], &u.Kinds[k]
		to.Ops += from.Ops
		to.Bytes += from.Bytes
		for s := range to.Latency {
			to.Latency[s].Seconds += from.Latency[s].Seconds
			for i, n := range from.Latency[s].Counts {
				to.Latency[s].Counts[i] += n
			}
		}
	}
}

// Count is the work of some span of time. Lists count as reads.
type Count struct {
	Reads, Writes, ReadBytes, WriteBytes float64
	Capped                               float64
	Seconds                              [Total]float64 // Summed over the ops, for each stage.
}

// Add adds d, multiplied by scale.
func (c *Count) Add(d *Count, scale float64) {
	c.Reads += d.Reads * scale
	c.Writes += d.Writes * scale
	c.ReadBytes += d.ReadBytes * scale
	c.WriteBytes += d.WriteBytes * scale
	c.Capped += d.Capped * scale
	for s := range c.Seconds {
		c.Seconds[s] += d.Seconds[s] * scale
	}
}

// OpBytes is how much data is about as much work as an op by itself.
const OpBytes = 64 << 10

// Work ranks counts, so that a few huge ops are not lost among many tiny ones.
func (c *Count) Work() float64 { return c.Reads + c.Writes + (c.ReadBytes+c.WriteBytes)/OpBytes }
