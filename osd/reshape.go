package osd

import (
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// reshape splits or merges copies that the map no longer has. groups.shaping is held.
func (o *daemon) reshape(move pg.Move) {
	w := worker{o: o}
	retire := func(id rados.PGID) *pg.PG {
		g := o.openGroup(id)
		o.groups.remove(id)
		if w.enter(g) { // It sees the map, and sends its ops back.
			w.leave(g)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		g.gone = true
		return g.pg
	}
	if move.Split {
		for _, half := range retire(move.Whole).Split() {
			o.groups.add(half)
		}
	} else {
		halves := move.Whole.Halves()
		o.groups.add(pg.Merge(retire(halves[0]), retire(halves[1])))
	}
	w.flush()
}

// reshapeAll brings every copy to its pool's number of PGs in m.
func (o *daemon) reshapeAll(m *clustermap.Map) {
	for _, g := range o.groups.all(nil) {
		id := g.pg.ID()
		pool := m.Pool(id.Pool)
		if pool == nil || pool.PGBits == id.Bits {
			continue
		}
		for i := pool.PGOf(id.Start).Index(); i <= pool.PGOf(id.End()).Index(); i++ {
			if o.store.WaitRoom(o.ctx) != nil { // Each one rewrites a log.
				return
			}
			o.group(pool.PG(i))
		}
	}
}
