package index

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
)

// span is the keys in [lo, hi). The bytes of its ends never change.
type span struct {
	lo, hi []byte

	// These serve only gaps.
	usedAt       uint64
	loCut, hiCut bool // A new row made that end, and no scan has come by since.
}

// spans are in order, and neither overlap nor touch.
type spans []span

// from returns the index of the first span that ends after key.
func (s spans) from(key []byte) int {
	return sort.Search(len(s), func(i int) bool { return bytes.Compare(s[i].hi, key) > 0 })
}

func (s spans) holding(key []byte) (i int, ok bool) {
	i = s.from(key)
	return i, i < len(s) && bytes.Compare(s[i].lo, key) <= 0
}

// with adds n, joining it to the spans that it meets.
func (s spans) with(n span) spans {
	i := sort.Search(len(s), func(i int) bool { return bytes.Compare(s[i].hi, n.lo) >= 0 })
	j := i
	for ; j < len(s) && bytes.Compare(s[j].lo, n.hi) <= 0; j++ {
		if bytes.Compare(s[j].lo, n.lo) < 0 {
			n.lo = s[j].lo
		}
		if bytes.Compare(s[j].hi, n.hi) > 0 {
			n.hi = s[j].hi
		}
	}
	return slices.Replace(s, i, j, n)
}

const (
	// minGap is how many deleted rows make a gap worth remembering.
	minGap = 64
	// maxGapBytes bounds the gaps of one View: about 120 with short keys.
	maxGapBytes  = 16 << 10
	spanOverhead = 96
)

// gaps are ranges without rows in which scans met many deleted ones. A deleted
// row costs a scan as much as a live one until a compaction drops it, so without
// them the head of a queue would take ever longer to find.
type gaps struct {
	list  spans
	clock uint64
}

func (g *gaps) add(lo, hi []byte) {
	if bytes.Compare(lo, hi) < 0 {
		g.clock++
		g.list = g.list.with(span{lo: slices.Clone(lo), hi: slices.Clone(hi), usedAt: g.clock})
		g.evict()
	}
}

func (g *gaps) evict() {
	size := 0
	for i := range g.list {
		size += g.list[i].size()
	}
	for size > maxGapBytes {
		oldest := slices.MinFunc(g.list, func(a, b span) int { return cmp.Compare(a.usedAt, b.usedAt) })
		i := g.list.from(oldest.lo)
		g.list, size = slices.Delete(g.list, i, i+1), size-oldest.size()
	}
}

func (s *span) size() int { return len(s.lo) + len(s.hi) + spanOverhead }

// fill notes a new row. What lies between two new rows is forgotten, or a run of
// them would crowd out all other gaps.
func (g *gaps) fill(key []byte) {
	i, ok := g.list.holding(key)
	if !ok {
		return
	}
	next := append(slices.Clone(key), 0)
	below, above := g.list[i], g.list[i]
	below.hi, below.hiCut, above.lo, above.loCut = next[:len(key)], true, next, true
	parts := slices.DeleteFunc([]span{below, above}, func(s span) bool { return s.loCut && s.hiCut || bytes.Equal(s.lo, s.hi) })
	if g.list = slices.Replace(g.list, i, i+1, parts...); len(parts) > 0 {
		g.evict()
	}
}

// next returns the first part of [lo, hi) that lies in no gap. It may be empty.
func (g *gaps) next(lo, hi []byte) (from, to []byte) {
	i, within := g.list.holding(lo)
	if within {
		g.clock++
		s := &g.list[i]
		s.usedAt, s.loCut, s.hiCut = g.clock, false, false
		lo, i = s.hi, i+1
	}
	if i < len(g.list) && bytes.Compare(g.list[i].lo, hi) < 0 {
		hi = g.list[i].lo
	}
	return lo, hi
}
