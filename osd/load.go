package osd

import "github.com/shoal-storage/shoal/internal/pg"

// maxLoads bounds the pages that one PG has at the disk for catch-ups and scrubs.
const maxLoads = 8

// load reads a page and hands it to its PG. The memory stays taken until what
// the PG makes of it is in the socket.
func (o *daemon) load(g *group, l pg.Load) {
	task := func() {
		defer g.loads.Add(-1)
		size := l.Parts.Len()
		if o.copies.take(o.ctx, size) != nil {
			l.Parts.Release()
			return
		}
		defer o.copies.give(size)
		data, err := fill(l.Parts)
		defer data.Release()
		w := worker{o: o}
		if !w.enter(g) {
			return
		}
		g.pg.Loaded(&w.step, l, data, err)
		w.leave(g)
		for _, c := range w.dirty {
			drain(o.ctx, c)
		}
		w.flush()
	}
	if g.loads.Add(1) > maxLoads || !o.tasks.start(task) {
		g.loads.Add(-1)
		l.Parts.Release()
	}
}
