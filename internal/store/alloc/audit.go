package alloc

import (
	"fmt"
	"math/bits"
)

// Audit compares a saved map with the extents that have an owner.
type Audit struct {
	area  Extent
	owned map[uint32]*[pageWords]uint64
}

// NewAudit starts with no owned extents.
func NewAudit(area Extent) *Audit { return &Audit{area: area, owned: map[uint32]*[pageWords]uint64{}} }

// Own notes that something owns e.
func (a *Audit) Own(e Extent) (err error) {
	if !e.Within(a.area) {
		return fmt.Errorf("blocks %d+%d lie outside the data area", e.Start, e.Len)
	}
	for block := e.Start; block < e.End(); block++ {
		number, i := uint32((block-a.area.Start)/pageBlocks), (block-a.area.Start)%pageBlocks
		if a.owned[number] == nil {
			a.owned[number] = new([pageWords]uint64)
		}
		word, bit := &a.owned[number][i/64], uint64(1)<<(i%64)
		if *word&bit != 0 && err == nil {
			err = fmt.Errorf("block %d is owned twice", block)
		}
		*word |= bit
	}
	return err
}

// Compare reports each way in which the map in load's rows does not have just
// the owned blocks as used.
func (a *Audit) Compare(load func(Row) []byte, report func(error)) {
	m, err := Open(Config{Area: a.area, Load: load, Fail: report})
	if err != nil {
		report(err)
		return
	}
	leaked := runs{report: report, what: "is leaked: it is used, and nothing owns it"}
	unclaimed := runs{report: report, what: "is owned, and free in the free map"}
	for number := range uint32(len(m.counts)) {
		saved, owned := m.loadPage(number), a.owned[number]
		if owned == nil {
			owned = new([pageWords]uint64)
		}
		for i, word := range saved.used {
			first := a.area.Start + uint64(number)*pageBlocks + uint64(i)*64
			leaked.add(first, word&^owned[i])
			unclaimed.add(first, owned[i]&^word)
		}
	}
	leaked.end()
	unclaimed.end()
}

// runs reports adjacent blocks as one.
type runs struct {
	Extent
	report func(error)
	what   string
}

func (r *runs) add(first, mask uint64) {
	for ; mask != 0; mask &= mask - 1 {
		if block := first + uint64(bits.TrailingZeros64(mask)); block != r.End() {
			r.end()
			r.Extent = Extent{Start: block}
		}
		r.Len++
	}
}

func (r *runs) end() {
	if r.Len > 0 {
		r.report(fmt.Errorf("the extent of blocks %d+%d %s", r.Start, r.Len, r.what))
	}
}
