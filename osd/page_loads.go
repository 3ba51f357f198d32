package osd

import (
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/pg"
)

// maxLoads bounds the pages that one PG has at the disk for catch-ups and scrubs.
const maxLoads = 8

// load reads a page and hands it to its PG. The memory stays taken until what
// the PG makes of it is in the socket.
func (o *daemon) load(g *group, l pg.Load) {
	memory, counted := o.copies, int32(1)
	if l.Awaited {
		memory, counted = o.replies, 0
	}
	task := func() {
		defer g.loads.Add(-counted)
		size := l.Parts.Len()
		if memory.take(o.ctx, size) != nil {
			l.Parts.Release()
			return
		}
		defer memory.give(size)
		data, err := fill(l.Parts)
		defer data.Release()
		w := worker{o: o}
		if !w.enter(g) {
			return
		}
		g.pg.Loaded(&w.step, l, data, err)
		w.leave(g)
		if w.wrote { // What it has logged must not wait for a socket.
			o.store.Kick()
		}
		for _, c := range w.dirty {
			drain(o.ctx, c)
		}
		w.flush()
	}
	if g.loads.Add(counted) > maxLoads && !l.Awaited || !o.tasks.start(task) {
		g.loads.Add(-counted)
		l.Parts.Release()
	}
}

// smallLoad is a few rows of a shard, which are read without a goroutine of their own.
type smallLoad struct {
	pg.Load
	group *group
	data  buf.Buf
	err   error
	// Whoever comes second hands the rows over: the worker if they were in the cache.
	met atomic.Bool
}

func (w *worker) loadSmall(g *group, load pg.Load) {
	o, l := w.o, &smallLoad{Load: load, group: g, data: buf.Get(int(load.Parts.Len()))}
	l.Parts.Fill(l.data, func(err error) {
		if l.err = err; l.met.Swap(true) {
			o.loaded.add([]*smallLoad{l})
		}
	})
	if l.met.Swap(true) {
		w.handOver(l)
	}
}

func (w *worker) handOver(l *smallLoad) {
	defer l.data.Release()
	if g := l.group; w.enter(g) {
		g.pg.Loaded(&w.step, l.Load, l.data, l.err)
		w.leave(g)
	}
}

// handOverLoads takes the steps that the disk's completions must not wait for.
func (o *daemon) handOverLoads() {
	w := worker{o: o}
	for loads := o.loaded.take(o.ctx); loads != nil; loads = o.loaded.take(o.ctx) {
		for _, l := range loads {
			w.handOver(l)
		}
		w.flush()
	}
}
