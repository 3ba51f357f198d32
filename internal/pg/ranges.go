package pg

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// merge sorts ranges, joins those that touch, and cuts them off at size.
func merge(ranges []object.Range, size int64) (merged []object.Range) {
	slices.SortFunc(ranges, func(a, b object.Range) int { return cmp.Compare(a.Off, b.Off) })
	for _, r := range ranges {
		end := min(r.End(), size)
		switch n := len(merged); {
		case end <= r.Off:
		case n > 0 && r.Off <= merged[n-1].End():
			merged[n-1].Len = max(merged[n-1].End(), end) - merged[n-1].Off
		default:
			merged = append(merged, object.Range{Off: r.Off, Len: end - r.Off})
		}
	}
	return merged
}

// shifted returns the parts of ranges that lie in window, as if that began at to.
func shifted(ranges []object.Range, window object.Range, to int64) (inside []object.Range) {
	for _, r := range ranges {
		if off, end := max(r.Off, window.Off), min(r.End(), window.End()); off < end {
			inside = append(inside, object.Range{Off: off - window.Off + to, Len: end - off})
		}
	}
	return inside
}

// split divides a into what lies outside b and what lies inside. Both are in order.
func split(a, b []object.Range) (outside, inside []object.Range) {
	for _, r := range a {
		off := r.Off
		for _, both := range shifted(b, r, r.Off) {
			if off < both.Off {
				outside = append(outside, object.Range{Off: off, Len: both.Off - off})
			}
			inside, off = append(inside, both), both.End()
		}
		if off < r.End() {
			outside = append(outside, object.Range{Off: off, Len: r.End() - off})
		}
	}
	return outside, inside
}

// hull is the least range that holds a, which may be empty, and b.
func hull(a, b object.Range) object.Range {
	if a.Len == 0 {
		return b
	}
	off := min(a.Off, b.Off)
	return object.Range{Off: off, Len: max(a.End(), b.End()) - off}
}
