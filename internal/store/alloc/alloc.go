// Package alloc is the free map of a device's blocks.
//
// The map is a bitmap in pages. Only the pages that are being changed stay in
// memory, beside one count for each of the others. A block is used, held or
// free. Checkpoints record only whether it is used; a held block belongs to
// nothing, but its bytes may still be needed by a replay or by a reader.
package alloc

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// Extent is a run of blocks.
type Extent struct{ Start, Len uint64 }

// End is the block after e.
func (e Extent) End() uint64 { return e.Start + e.Len }

// Extend adds e to list, joining it to the last extent if it follows on.
func Extend(list []Extent, e Extent) []Extent {
	if n := len(list); n > 0 && list[n-1].End() == e.Start {
		list[n-1].Len += e.Len
		return list
	}
	return append(list, e)
}

// Row names one of the rows in which a Map is saved.
type Row struct {
	Counts bool // The row has the counts of many pages, not the bits of one.
	Number uint32
}

// Config describes a Map.
type Config struct {
	Area Extent
	// Load returns a saved row, or nil if there is none.
	Load func(Row) []byte
	// Reused hears of held blocks just before they become free.
	Reused func(Extent)
	// Fail hears that the map contradicts itself or its caller.
	Fail func(error)
}

// Map allocates the blocks of an area. It is safe for concurrent use.
type Map struct {
	cfg Config

	free    atomic.Int64
	waiting atomic.Int64 // Held blocks that only Reclaim frees.
	used    atomic.Int64
	changed atomic.Int64 // The number of dirty pages.

	mu      sync.Mutex
	counts  []uint16 // Used blocks, by page.
	taken   []uint16 // Used and held blocks, by page.
	pages   map[uint32]*page
	saves   uint64
	current uint32 // Allocation goes on in this page, at next.
	next    uint64
	freed   []freed

	pinMu sync.Mutex
	pins  Pin // The head of a ring.
}

type freed struct {
	Extent
	by uint64
}

// Open returns the map that was saved in cfg's rows.
func Open(cfg Config) (*Map, error) {
	pages := (cfg.Area.Len + pageBlocks - 1) / pageBlocks
	m := &Map{cfg: cfg, counts: make([]uint16, pages), taken: make([]uint16, pages), pages: map[uint32]*page{}}
	m.pins.prev, m.pins.next = &m.pins, &m.pins
	if err := m.loadCounts(); err != nil {
		return nil, err
	}
	copy(m.taken, m.counts)
	for _, n := range m.counts {
		m.used.Add(int64(n))
	}
	m.free.Store(int64(cfg.Area.Len) - m.used.Load())
	return m, nil
}

// Used is the number of used blocks.
func (m *Map) Used() int64 { return m.used.Load() }

// Available is the number of blocks that are free, or wait for Reclaim.
func (m *Map) Available() int64 { return m.free.Load() + m.waiting.Load() }

// Untouched returns a block from which on all are free.
func (m *Map) Untouched() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	pages := len(m.taken)
	for pages > 0 && m.taken[pages-1] == 0 {
		pages--
	}
	return m.cfg.Area.Start + min(uint64(pages)*pageBlocks, m.cfg.Area.Len)
}

// DirtyBytes is the memory that the next Save and Settle give back.
func (m *Map) DirtyBytes() int64 { return m.changed.Load() * 3 * pageBytes }

// Allocate makes n free blocks used and appends them to list, unless fewer than
// keep would be left. Successive calls get adjacent blocks where possible.
func (m *Map) Allocate(list []Extent, n, keep int64) ([]Extent, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.free.Load()-n < keep {
		return list, false
	}
	for left := uint64(n); left > 0; {
		p := m.page(m.current)
		from, to := p.freeRun(m.next, m.capacity(m.current), left)
		if from == to {
			if m.next == 0 && m.room(m.current) > 0 {
				m.cfg.Fail(fmt.Errorf("page %d of the free map has no room, against its count", m.current))
				return list, false
			}
			m.current, m.next = m.emptiest(), 0
			continue
		}
		m.change(m.current, from, to, free, used)
		list = Extend(list, Extent{m.cfg.Area.Start + uint64(m.current)*pageBlocks + from, to - from})
		m.next, left = to, left-(to-from)
	}
	return list, true
}

// emptiest picks the page that promises the longest runs. On a large device it
// settles for the best of the next few thousand.
func (m *Map) emptiest() uint32 {
	const window = 4096
	n := uint32(len(m.counts))
	start := uint32(0)
	if n > window {
		start = m.current
	}
	best, most := start, uint64(0)
	for i := uint32(0); i < n && most < pageBlocks && (i < window || most == 0); i++ {
		if p := (start + i) % n; m.room(p) > most {
			best, most = p, m.room(p)
		}
	}
	return best
}

// Claim makes the given free blocks used, as replaying their allocation does.
func (m *Map) Claim(list []Extent) { m.move(list, free, used) }

// Cancel undoes an allocation that nothing has recorded or written.
func (m *Map) Cancel(list []Extent) { m.move(list, used, free) }

// Hold makes used blocks held, until Release.
func (m *Map) Hold(list []Extent) { m.move(list, used, held) }

// Release frees the blocks of Hold.
func (m *Map) Release(list []Extent) { m.move(list, held, free) }

// Free makes used blocks held, until a Reclaim covers the record numbered by.
func (m *Map) Free(list []Extent, by uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range list {
		m.moveExtent(e, used, held)
		m.freed = append(m.freed, freed{e, by})
		m.waiting.Add(int64(e.Len))
	}
}

// Reclaim frees the blocks that records up to through gave up, except those
// that a reader has pinned, which a later call gets.
func (m *Map) Reclaim(through uint64) {
	if m.waiting.Load() == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// Blocks are pinned only while they are used, so no pin that matters can come after this.
	pinned := m.pinned()
	kept := m.freed[:0]
	for _, f := range m.freed {
		if f.by > through || pinned.overlaps(f.Extent) {
			kept = append(kept, f)
			continue
		}
		m.cfg.Reused(f.Extent)
		m.moveExtent(f.Extent, held, free)
		m.waiting.Add(-int64(f.Len))
	}
	m.freed = kept
}

func (m *Map) move(list []Extent, was, now state) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range list {
		m.moveExtent(e, was, now)
	}
}

// Within reports whether e lies in area.
func (e Extent) Within(area Extent) bool {
	return area.Start <= e.Start && e.Start <= area.End() && e.Len <= area.End()-e.Start
}

func (m *Map) moveExtent(e Extent, was, now state) {
	if !e.Within(m.cfg.Area) {
		m.cfg.Fail(fmt.Errorf("blocks %d+%d lie outside the data area", e.Start, e.Len))
		return
	}
	for at, end := e.Start-m.cfg.Area.Start, e.End()-m.cfg.Area.Start; at < end; {
		from := at % pageBlocks
		to := min(pageBlocks, from+end-at)
		if !m.change(uint32(at/pageBlocks), from, to, was, now) {
			m.cfg.Fail(fmt.Errorf("blocks %d+%d are not all %s in the free map", e.Start, e.Len, was))
			return
		}
		at += to - from
	}
}

// change moves a page's blocks from one state to another, if all are in the first.
func (m *Map) change(number uint32, from, to uint64, was, now state) bool {
	p := m.page(number)
	if !p.all(from, to, was) {
		return false
	}
	p.set(from, to, now)
	m.count(number, was, -int64(to-from))
	m.count(number, now, int64(to-from))
	if (was == used || now == used) && !p.dirty {
		p.dirty = true
		m.changed.Add(1)
	}
	return true
}

func (m *Map) count(number uint32, s state, n int64) {
	switch s {
	case free:
		m.free.Add(n)
		m.taken[number] -= uint16(n)
	case used:
		m.used.Add(n)
		m.counts[number] += uint16(n)
	}
}

func (m *Map) capacity(number uint32) uint64 {
	return min(pageBlocks, m.cfg.Area.Len-uint64(number)*pageBlocks)
}

func (m *Map) room(number uint32) uint64 { return m.capacity(number) - uint64(m.taken[number]) }
