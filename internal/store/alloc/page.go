package alloc

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
)

const (
	pageBlocks = 8192
	pageWords  = pageBlocks / 64
	pageBytes  = pageBlocks / 8
	rowCounts  = 512 // Pages in one row of counts.
)

type state uint8

const (
	free state = iota
	used
	held
)

func (s state) String() string { return [...]string{"free", "used", "held"}[s] }

type page struct {
	used, held [pageWords]uint64
	dirty      bool
	saved      uint64 // The latest Save that had it.
}

// masks yields each word that has bits in [from, to), with those bits.
func masks(from, to uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(word, mask uint64) bool) {
		for from < to {
			n := min(64-from%64, to-from)
			if !yield(from/64, ^uint64(0)>>(64-n)<<(from%64)) {
				return
			}
			from += n
		}
	}
}

func (p *page) bits(word uint64, s state) uint64 {
	switch s {
	case used:
		return p.used[word]
	case held:
		return p.held[word]
	}
	return ^(p.used[word] | p.held[word])
}

func (p *page) all(from, to uint64, s state) bool {
	for word, mask := range masks(from, to) {
		if p.bits(word, s)&mask != mask {
			return false
		}
	}
	return true
}

func (p *page) set(from, to uint64, s state) {
	for word, mask := range masks(from, to) {
		p.used[word] &^= mask
		p.held[word] &^= mask
		switch s {
		case used:
			p.used[word] |= mask
		case held:
			p.held[word] |= mask
		}
	}
}

// freeRun finds the first free run in [start, end), cut to limit blocks.
func (p *page) freeRun(start, end, limit uint64) (from, to uint64) {
	from = p.find(start, end, 0)
	return from, p.find(from, min(end, from+limit), ^uint64(0))
}

// find returns the first free block, or with flip all ones the first other, or end.
func (p *page) find(start, end, flip uint64) uint64 {
	for word, mask := range masks(start, end) {
		if found := (p.bits(word, free) ^ flip) & mask; found != 0 {
			return word*64 + uint64(bits.TrailingZeros64(found))
		}
	}
	return end
}

func (m *Map) page(number uint32) *page {
	p := m.pages[number]
	if p == nil {
		p = m.loadPage(number)
		m.pages[number] = p
	}
	return p
}

func (m *Map) loadPage(number uint32) *page {
	p, n := &page{}, 0
	if row := m.cfg.Load(Row{Number: number}); len(row) == pageBytes {
		for i := range p.used {
			p.used[i] = binary.LittleEndian.Uint64(row[8*i:])
			n += bits.OnesCount64(p.used[i])
		}
	}
	if n != int(m.counts[number]) {
		m.cfg.Fail(fmt.Errorf("page %d of the free map has %d used blocks, and its count says %d", number, n, m.counts[number]))
	}
	return p
}

func (m *Map) countsOf(row uint32) []uint16 {
	return m.counts[int(row)*rowCounts : min(int(row+1)*rowCounts, len(m.counts))]
}

func (m *Map) loadCounts() error {
	for number := uint32(0); int(number)*rowCounts < len(m.counts); number++ {
		row, counts := m.cfg.Load(Row{Counts: true, Number: number}), m.countsOf(number)
		if row == nil {
			continue
		}
		if len(row) != 2*len(counts) {
			return fmt.Errorf("row %d of the free map's counts does not fit the device", number)
		}
		for i := range counts {
			counts[i] = binary.LittleEndian.Uint16(row[2*i:])
			if uint64(counts[i]) > m.capacity(number*rowCounts+uint32(i)) {
				return fmt.Errorf("row %d of the free map's counts exceeds the device", number)
			}
		}
	}
	return nil
}

// Save passes put the rows that changed since the last Save, and returns a
// number for Settle.
func (m *Map) Save(put func(Row, []byte)) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.saves++
	countRows := map[uint32]bool{}
	for number, p := range m.pages {
		if !p.dirty {
			continue
		}
		p.dirty, p.saved = false, m.saves
		countRows[number/rowCounts] = true
		row := make([]byte, 0, pageBytes)
		for _, word := range p.used {
			row = binary.LittleEndian.AppendUint64(row, word)
		}
		put(Row{Number: number}, row)
	}
	for number := range countRows {
		var row []byte
		for _, n := range m.countsOf(number) {
			row = binary.LittleEndian.AppendUint16(row, n)
		}
		put(Row{Counts: true, Number: number}, row)
	}
	m.changed.Store(0)
	return m.saves
}

// Settle says that Load now returns the rows of that Save, so that their pages
// can leave memory.
func (m *Map) Settle(save uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for number, p := range m.pages {
		if !p.dirty && p.saved <= save && m.taken[number] == m.counts[number] && number != m.current {
			delete(m.pages, number)
		}
	}
}
