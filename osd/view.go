package osd

import (
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// view is a map, and the news of the next.
type view struct {
	m    *clustermap.Map
	next chan struct{}
}

func (v *view) has(epoch rados.Epoch) bool { return v.m != nil && v.m.Epoch >= epoch }

// publish makes m the map that PGs act on.
func (o *daemon) publish(w *worker, m *clustermap.Map) {
	o.groups.shaping.Lock()
	old := o.view.Swap(&view{m: m, next: make(chan struct{})})
	o.groups.shaping.Unlock()
	close(old.next)
	o.peers.prune(m)
	o.bank.retire(m)
	o.reshapeAll(m)
	for i := range m.Pools {
		pool := &m.Pools[i]
		for n := range pool.PGs() {
			if id := pool.PG(n); m.Primary(id) == o.conf.ID {
				o.group(id)
			}
		}
	}
	for _, g := range o.groups.all(nil) {
		if w.enter(g) {
			w.leave(g)
		}
		if removed(m, g.pg.ID().Pool) {
			o.destroy(g)
		}
	}
	w.deliverEarly(m)
	w.flush()
	signal(o.changed)
}

func (o *daemon) followMaps() {
	w := worker{o: o}
	for booted := o.boot(); booted; {
		changed := o.mon.Changed()
		m := o.mon.Map()
		o.storeMap(m)
		o.publish(&w, m)
		self := m.OSD(o.conf.ID)
		if (self == nil || !self.Up || uint64(self.UpFrom) != o.upFrom.Load()) && !o.leaving.Load() {
			o.log.Warn("marked down while running; booting again", "epoch", m.Epoch)
			booted = o.pause(redialAfter) && o.boot()
			continue
		}
		select {
		case <-changed:
		case <-o.ctx.Done():
			return
		}
	}
}

// removed reports whether a pool is gone, as opposed to newer than m.
func removed(m *clustermap.Map, pool rados.PoolID) bool {
	return m != nil && pool <= m.LastPool && m.Pool(pool) == nil
}
