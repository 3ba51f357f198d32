package osd

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// view is a map, and the news of the next.
type view struct {
	m    *clustermap.Map
	next chan struct{}
}

func (v *view) has(epoch rados.Epoch) bool { return v.m != nil && v.m.Epoch >= epoch }

// pause reports false if the OSD stops first.
func (o *daemon) pause(d time.Duration) bool { return sleep.Whole(o.ctx, d) }

// insist repeats a request that the monitors refuse, which an admin must mend.
// It reports false if the OSD stops first, as one that was removed does.
func (o *daemon) insist(what string, request func() error) bool {
	for wait := 100 * time.Millisecond; ; wait = min(2*wait, 10*time.Second) {
		err := request()
		if err == nil || o.ctx.Err() != nil || errors.Is(err, rados.Removed) {
			return err == nil
		}
		o.log.Error("the monitors refuse to "+what, "cause", err)
		if !o.pause(wait) {
			return false
		}
	}
}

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

// batch gathers the PGs' requests while the one before is on its way. A PG has
// at most one of a kind for each ballot.
type batch[T pg.Begin | pg.Proposal | monproto.Sealed | rados.PGID | *smallLoad] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

func (b *batch[T]) add(items []T) {
	if len(items) > 0 {
		b.mu.Lock()
		b.items = append(b.items, items...)
		b.mu.Unlock()
		signal(b.ready)
	}
}

// take returns nil once ctx has ended.
func (b *batch[T]) take(ctx context.Context) (items []T) {
	for len(items) == 0 {
		select {
		case <-b.ready:
		case <-ctx.Done():
			return nil
		}
		b.mu.Lock()
		items, b.items = b.items, nil
		b.mu.Unlock()
	}
	return items
}

func (o *daemon) sendBegins() {
	w := worker{o: o}
	for items := o.begins.take(o.ctx); items != nil; items = o.begins.take(o.ctx) {
		var req monproto.Begin
		var reply monproto.BeginReply
		for _, b := range items {
			req.PGs = append(req.PGs, b.PG)
		}
		if !o.insist("give ballots", func() (err error) { reply, err = o.mon.Begin(o.ctx, req); return err }) {
			return
		}
		for i, id := range req.PGs {
			if g := o.groups.get(id); g != nil && w.enter(g) {
				g.pg.Begun(&w.step, reply.Epoch, reply.PGs[i])
				w.leave(g)
			}
		}
		w.flush()
	}
}

func (o *daemon) sendProposals() {
	w := worker{o: o}
	for items := o.proposals.take(o.ctx); items != nil; items = o.proposals.take(o.ctx) {
		var req monproto.Activate
		var reply monproto.ActivateReply
		for _, p := range items {
			req.PGs = append(req.PGs, monproto.Proposal(p))
		}
		if !o.insist("activate PGs", func() (err error) { reply, err = o.mon.Activate(o.ctx, req); return err }) {
			return
		}
		for i, p := range req.PGs {
			if g := o.groups.get(p.PG); g != nil && w.enter(g) {
				g.pg.Activated(&w.step, p.Record.Ballot, reply.Codes[i])
				w.leave(g)
			}
		}
		w.flush()
	}
}

func (o *daemon) sendSeals() {
	for items := o.seals.take(o.ctx); items != nil; items = o.seals.take(o.ctx) {
		// If they are lost, their PGs give the merge up in time.
		ctx, cancel := context.WithTimeout(o.ctx, o.pgConf.Hold)
		_ = o.mon.Seal(ctx, monproto.Seal{PGs: items})
		cancel()
	}
}

func (o *daemon) askRecords() {
	w := worker{o: o}
	for ids := o.strays.take(o.ctx); ids != nil; ids = o.strays.take(o.ctx) {
		// Strays ask again by themselves, so nothing piles up behind absent monitors.
		ctx, cancel := context.WithTimeout(o.ctx, o.pgConf.Repeat)
		reply, err := o.mon.Records(ctx, monproto.Records{PGs: ids})
		cancel()
		if err != nil {
			continue
		}
		for i, id := range ids {
			if g := o.groups.get(id); g != nil && w.enter(g) {
				g.pg.Recorded(&w.step, reply.Records[i])
				w.leave(g)
			}
		}
		w.flush()
		o.store.Kick()
	}
}

const (
	reportEvery = time.Second
	// reportLull lets a burst of changes share one report.
	reportLull = 10 * time.Millisecond
)

func (o *daemon) sendReports() {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		select {
		case <-o.ctx.Done():
			return
		case <-ticker.C:
		case <-o.changed:
			o.pause(reportLull)
		}
		if m := o.view.Load().m; m != nil {
			ctx, cancel := context.WithTimeout(o.ctx, 2*reportEvery)
			_ = o.mon.Report(ctx, o.report(m)) // The next one takes its place.
			cancel()
		}
	}
}

func (o *daemon) report(m *clustermap.Map) monproto.Report {
	r := monproto.Report{Epoch: m.Epoch, Room: o.store.Room(), Recovered: o.pgConf.Recovery.Moved(), Repaired: o.repaired.Load()}
	r.Size, r.Used = o.store.Space()
	r.Clock = time.Now().UnixMilli()
	r.SlowOps = o.unhealthyOps()
	for _, g := range o.groups.all(nil) {
		g.mu.Lock()
		if report, leads := g.pg.Report(); leads {
			r.PGs = append(r.PGs, report)
		}
		g.mu.Unlock()
	}
	return r
}
