package osd

import (
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

const (
	maxEarly  = 8192
	earlyLife = time.Second
)

// early keeps the Prepares that come before the map with their PG. Without
// it, a new, split or merged PG would often wait for them to be sent again.
type early struct {
	mu   sync.Mutex
	list []earlyPrepare
}

type earlyPrepare struct {
	pg   rados.PGID
	from rados.OSDID
	msg  *pg.Prepare
	at   time.Time
}

func (w *worker) keepEarly(p earlyPrepare) {
	e := &w.o.early
	e.mu.Lock()
	if len(e.list) < maxEarly {
		e.list = append(e.list, p)
	}
	e.mu.Unlock()
	if m := w.o.view.Load().m; m != nil && m.HasPG(p.pg) { // It came meanwhile.
		w.deliverEarly(m)
	}
}

func (w *worker) deliverEarly(m *clustermap.Map) {
	e := &w.o.early
	var due []earlyPrepare
	e.mu.Lock()
	e.list = slices.DeleteFunc(e.list, func(p earlyPrepare) bool {
		if m.HasPG(p.pg) {
			due = append(due, p)
			return true
		}
		return time.Since(p.at) > earlyLife
	})
	e.mu.Unlock()
	for _, p := range due {
		if g := w.o.group(p.pg); g != nil && w.enter(g) {
			g.pg.Receive(&w.step, p.from, p.msg)
			w.leave(g)
		}
	}
}
