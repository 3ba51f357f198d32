package alloc

import (
	"cmp"
	"slices"
	"sort"
)

// Pin keeps a reader's blocks from being reused. It names them exactly, so a
// slow reader holds up no other space.
type Pin struct {
	Extents    []Extent // Must not change while pinned.
	prev, next *Pin
}

// Pin protects p's extents, which must be used, until Unpin.
func (m *Map) Pin(p *Pin) {
	m.pinMu.Lock()
	defer m.pinMu.Unlock()
	p.prev, p.next = &m.pins, m.pins.next
	p.prev.next, p.next.prev = p, p
}

// Unpin ends a Pin.
func (m *Map) Unpin(p *Pin) {
	m.pinMu.Lock()
	defer m.pinMu.Unlock()
	p.prev.next, p.next.prev = p.next, p.prev
	p.prev, p.next = nil, nil
}

// extentSet is sorted, and its extents do not overlap.
type extentSet []Extent

func (m *Map) pinned() extentSet {
	var all []Extent
	m.pinMu.Lock()
	for p := m.pins.next; p != &m.pins; p = p.next {
		all = append(all, p.Extents...)
	}
	m.pinMu.Unlock()
	slices.SortFunc(all, func(a, b Extent) int { return cmp.Compare(a.Start, b.Start) })
	set := all[:0]
	for _, e := range all {
		if n := len(set); n > 0 && e.Start <= set[n-1].End() {
			set[n-1].Len = max(set[n-1].End(), e.End()) - set[n-1].Start
		} else {
			set = append(set, e)
		}
	}
	return set
}

func (s extentSet) overlaps(e Extent) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].End() > e.Start })
	return i < len(s) && s[i].Start < e.End()
}
