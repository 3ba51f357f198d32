package rbd

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"sync"

	"github.com/shoal-storage/shoal/librados"
)

const (
	pageBytes   = 256
	pageObjects = 8 * pageBytes
	// pagesAtOnce keeps an update small enough for a full cluster's reserve.
	pagesAtOnce = 12
	maxObjects  = MaxSize / ObjectSize
)

type page [pageBytes]byte

// objectMap says which data objects may exist, in the head or in any snapshot. A
// bit is stored before its object's first write, and never cleared. A map for each
// snapshot would not do, since copy-up adds objects to snapshots already taken.
//
// Only pages with a bit set are stored, as the omap of one object.
type objectMap struct {
	mu    sync.RWMutex
	pages map[int64]*page
	order []int64 // The keys of pages.

	queue    []*mapUpdate // The first is being stored.
	updating bool
}

// mapUpdate is one write of the map, which first writes to many objects share.
type mapUpdate struct {
	pages map[int64]*page // Only the new bits.
	done  chan struct{}
	err   error
}

func mapName(id string) string { return "map." + id }

func pageKey(n int64) string { return fmt.Sprintf("%05x", n) }

// objectMap loads the pages that cover the objects from one up to another.
func (s store) objectMap(ctx context.Context, id string, from, to int64) (*objectMap, error) {
	m := &objectMap{pages: make(map[int64]*page)}
	for e, err := range s.entries(ctx, mapName(id), pageKey(from/pageObjects), pageKey(to/pageObjects+1)) {
		if err != nil {
			return nil, asNoImage(err)
		}
		n, err := strconv.ParseInt(e.Key, 16, 64)
		if err != nil || len(e.Value) != pageBytes {
			return nil, errorf(librados.ErrCorrupt, "page %q of the image's object map is damaged", e.Key)
		}
		m.pages[n], m.order = (*page)(e.Value), append(m.order, n)
	}
	return m, nil
}

func (p *page) has(object int64) bool {
	return p != nil && p[object%pageObjects/8]&(1<<(object%8)) != 0
}

func (m *objectMap) has(object int64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.pages[object/pageObjects].has(object)
}

// next returns the first object from from on that may exist, or maxObjects.
func (m *objectMap) next(from int64) int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	i, _ := slices.BinarySearch(m.order, from/pageObjects)
	for _, n := range m.order[i:] {
		p := m.pages[n]
		for at := max(0, from-n*pageObjects); at < pageObjects; at += 8 - at%8 {
			if rest := p[at/8] >> (at % 8); rest != 0 {
				return n*pageObjects + at + int64(bits.TrailingZeros8(rest))
			}
		}
	}
	return maxObjects
}

// mark returns once the stored map has an object's bit.
func (img *Image) mark(ctx context.Context, m *objectMap, object int64) error {
	m.mu.Lock()
	n := object / pageObjects
	if m.pages[n].has(object) {
		m.mu.Unlock()
		return nil
	}
	u := m.enqueue(object)
	if !m.updating {
		m.updating = true
		go img.storeUpdates(m)
	}
	m.mu.Unlock()
	select {
	case <-u.done:
		return u.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *objectMap) enqueue(object int64) *mapUpdate {
	n := object / pageObjects
	for _, u := range m.queue {
		if u.pages[n].has(object) {
			return u
		}
	}
	if last := len(m.queue) - 1; last < 1 || len(m.queue[last].pages) == pagesAtOnce {
		m.queue = append(m.queue, &mapUpdate{pages: make(map[int64]*page), done: make(chan struct{})})
	}
	u := m.queue[len(m.queue)-1]
	if u.pages[n] == nil {
		u.pages[n] = new(page)
	}
	u.pages[n][object%pageObjects/8] |= 1 << (object % 8)
	return u
}

// storeUpdates empties the queue. It alone changes the pages.
func (img *Image) storeUpdates(m *objectMap) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.queue) > 0 {
		u := m.queue[0]
		steps := []librados.WriteOption{librados.IfExists(), librados.UseReserve()}
		for n, p := range u.pages {
			if old := m.pages[n]; old != nil {
				for i := range p {
					p[i] |= old[i]
				}
			}
			steps = append(steps, librados.SetOmap(pageKey(n), p[:]))
		}
		m.mu.Unlock()
		u.err = asNoImage(img.meta.insist(img.life, mapName(img.id), steps...))
		m.mu.Lock()
		if u.err == nil {
			for n, p := range u.pages {
				if i, found := slices.BinarySearch(m.order, n); !found {
					m.order = slices.Insert(m.order, i, n)
				}
				m.pages[n] = p
			}
		}
		m.queue = slices.Delete(m.queue, 0, 1)
		close(u.done)
	}
	m.updating = false
}
