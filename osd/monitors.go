package osd

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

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
