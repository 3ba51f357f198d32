package osd

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// group is a PG and the lock under which it takes its steps.
type group struct {
	mu      sync.Mutex
	pg      *pg.PG
	gone    bool        // It has split or merged, or its pool was removed.
	waiting bool        // It is in wakeups.
	quiet   atomic.Bool // It has had no input since it last said so.
	loads   atomic.Int32
}

type groups struct {
	shaping sync.Mutex // Held while a group is added or removed, or the view changes. It comes before a group's lock.
	mu      sync.RWMutex
	byID    map[rados.PGID]*group
	byBits  map[rados.PoolID]*[clustermap.MaxPGBits + 1]int // Counts them.
	changed atomic.Bool                                     // Since the ticker last listed them.
	stirred chan struct{}                                   // Wakes the ticker: some PG may no longer be quiet.
}

func (t *groups) get(id rados.PGID) *group {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

func (t *groups) all(into []*group) []*group {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.AppendSeq(into[:0], maps.Values(t.byID))
}

func (t *groups) add(p *pg.PG) *group {
	t.mu.Lock()
	defer t.mu.Unlock()
	id, g := p.ID(), &group{pg: p}
	if t.byID == nil {
		t.byID, t.byBits = map[rados.PGID]*group{}, map[rados.PoolID]*[clustermap.MaxPGBits + 1]int{}
	}
	if t.byBits[id.Pool] == nil {
		t.byBits[id.Pool] = new([clustermap.MaxPGBits + 1]int)
	}
	t.byID[id] = g
	t.byBits[id.Pool][id.Bits]++
	t.changed.Store(true)
	signal(t.stirred)
	return g
}

func (t *groups) remove(id rados.PGID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, id)
	counts := t.byBits[id.Pool]
	if counts[id.Bits]--; slices.Max(counts[:]) == 0 {
		delete(t.byBits, id.Pool)
	}
	t.changed.Store(true)
}

// finest returns the most bits that a copy in a pool has. t.shaping is held.
func (t *groups) finest(pool rados.PoolID) (bits uint8) {
	if counts := t.byBits[pool]; counts != nil {
		for bits = clustermap.MaxPGBits; counts[bits] == 0; {
			bits--
		}
	}
	return bits
}

// group returns a PG, which it opens or makes from others if need be, or nil if the map lacks it.
func (o *daemon) group(id rados.PGID) *group {
	t := &o.groups
	if g := t.get(id); g != nil {
		return g
	}
	t.shaping.Lock()
	defer t.shaping.Unlock()
	if m := o.view.Load().m; m == nil || !m.HasPG(id) {
		return nil
	}
	if has := func(id rados.PGID) bool { return t.get(id) != nil }; !has(id) {
		for _, move := range pg.Moves(id, t.finest(id.Pool), has) {
			o.reshape(move)
		}
	}
	return o.openGroup(id)
}

// openGroup returns a PG that overlaps no other.
func (o *daemon) openGroup(id rados.PGID) *group {
	if g := o.groups.get(id); g != nil {
		return g
	}
	return o.groups.add(pg.New(id, o.store.PG(id), o.pgConf))
}

// destroy deletes a PG of a removed pool. The PG has seen that map, so it holds no ops.
func (o *daemon) destroy(g *group) {
	o.groups.shaping.Lock()
	defer o.groups.shaping.Unlock()
	o.groups.remove(g.pg.ID())
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gone = true
	g.pg.Disk().Destroy(object.Standing{})
}
