package object

import (
	"cmp"
	"slices"
	"sort"
)

// Merge sorts ranges, joins those that touch, and cuts them off at size.
func Merge(ranges []Range, size int64) (merged []Range) {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Off, b.Off) })
	for _, r := range ranges {
		end := min(r.End(), size)
		switch n := len(merged); {
		case end <= r.Off:
		case n > 0 && r.Off <= merged[n-1].End():
			merged[n-1].Len = max(merged[n-1].End(), end) - merged[n-1].Off
		default:
			merged = append(merged, Range{Off: r.Off, Len: end - r.Off})
		}
	}
	return merged
}

// Shifted returns the parts of ranges that lie in window, as if that began at to.
func Shifted(ranges []Range, window Range, to int64) (inside []Range) {
	for _, r := range ranges {
		if off, end := max(r.Off, window.Off), min(r.End(), window.End()); off < end {
			inside = append(inside, Range{Off: off - window.Off + to, Len: end - off})
		}
	}
	return inside
}

// Split divides a into what lies outside b and what lies inside. Both are in order.
func Split(a, b []Range) (outside, inside []Range) {
	for _, r := range a {
		off := r.Off
		for _, both := range Shifted(b, r, r.Off) {
			if off < both.Off {
				outside = append(outside, Range{Off: off, Len: both.Off - off})
			}
			inside, off = append(inside, both), both.End()
		}
		if off < r.End() {
			outside = append(outside, Range{Off: off, Len: r.End() - off})
		}
	}
	return outside, inside
}

// Hull is the least range that holds a, which may be empty, and b.
func Hull(a, b Range) Range {
	if a.Len == 0 {
		return b
	}
	off := min(a.Off, b.Off)
	return Range{Off: off, Len: max(a.End(), b.End()) - off}
}

// Within returns the part of r that lies in window, which may be empty.
func (r Range) Within(window Range) Range {
	off := max(r.Off, window.Off)
	return Range{Off: off, Len: max(0, min(r.End(), window.End())-off)}
}

// Holds reports whether an offset lies in ranges, which are in order.
func Holds(ranges []Range, off int64) bool {
	i := sort.Search(len(ranges), func(i int) bool { return ranges[i].End() > off })
	return i < len(ranges) && ranges[i].Off <= off
}

// Between sorts edges, and yields the ranges from each to the next.
func Between(edges []int64) func(yield func(Range) bool) {
	slices.Sort(edges)
	return func(yield func(Range) bool) {
		for i := 1; i < len(edges); i++ {
			if n := edges[i] - edges[i-1]; n > 0 && !yield(Range{Off: edges[i-1], Len: n}) {
				return
			}
		}
	}
}
