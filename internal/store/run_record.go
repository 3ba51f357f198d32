package store

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// run makes the change that r, logged under t, stands for. It never allocates
// or reads the device, and its result depends only on the records before it.
func (p *pg) run(r *record, t object.Ticket) {
	switch r.kind {
	case kindSync:
		return
	case kindAppend:
		p.addPending(r.entries, t)
	case kindApply:
		p.apply(r.seq)
	case kindTrim:
		p.trim(r.seq)
	case kindStanding:
		p.state.Standing = r.standing
	case kindRewrite:
		p.rewrite(r.rewrite)
		p.addPending(r.entries, t)
	case kindCopy:
		p.copy(r.copy, r.data)
	case kindDestroy:
		p.destroy(r.standing, r.floor)
	case kindPurge:
		p.purge(r.key, r.count)
	case kindMerge:
		p.replaceBlocks(r.key, r.shard, r.mask, r.data)
	case kindRepin:
		p.repin(r.key, r.pin)
	case kindSweep:
		p.sweep()
	case kindUnstage:
		p.unstageAll()
	case kindSplit:
		r.made = p.split(r.standings, t)
	case kindUnite:
		r.made = p.unite(r.upper, r.at, r.standing, t)
	case kindCount:
		p.counted(r)
	}
	p.conclude(t)
}

// conclude ends the change that was logged under t.
func (p *pg) conclude(t object.Ticket) {
	if len(p.freed) > 0 {
		p.store.free.Free(p.freed, uint64(t))
		if p.freed = p.freed[:0]; cap(p.freed) > 1024 {
			p.freed = nil
		}
	}
	p.markChanged()
}

func (p *pg) markChanged() {
	if s := p.store; !p.changed {
		p.changed = true
		s.mu.Lock()
		s.changed = append(s.changed, p)
		s.mu.Unlock()
	}
}

func (p *pg) addPending(entries []*entry, t object.Ticket) {
	for _, e := range entries {
		e.logged, p.pending, p.state.Last = t, append(p.pending, e), e.Pos
	}
}

// removePending takes pending[from:to] out of the log. Their blocks are the caller's.
func (p *pg) removePending(from, to int) {
	for _, e := range p.pending[from:to] {
		if e.saved {
			p.rows.Put(pgItemKey(rowPending, p.id, e.Seq), nil)
		}
	}
	p.pending = slices.Delete(p.pending, from, to)
}

func (p *pg) apply(through object.Seq) {
	if through <= p.state.Applied.Seq {
		return
	}
	n := int(through - p.state.Applied.Seq)
	for _, e := range p.pending[:n] {
		change := e.Change()
		p.logChange(&change)
		for _, client := range p.results.Apply(&e.Entry) {
			p.changedClients[client] = struct{}{}
		}
		if e.Request.Client != 0 {
			p.changedClients[e.Request.Client] = struct{}{}
		}
		if len(e.Effects) > 0 {
			p.applyEffects(e)
		}
	}
	p.removePending(0, n)
}

func (p *pg) applyEffects(e *entry) {
	old := p.claimKey(e.Key)
	var newest object.Key
	runs, keep := e.Plan(old.info, p.state.Complete, func() object.Seq {
		if newest = p.newest(e.Key); newest.Snap == 0 {
			return 0
		}
		return p.node(newest).info.Made
	})
	if !runs {
		p.freed = append(p.freed, e.extents...)
		return
	}
	if keep.Pin != 0 {
		require(p.canKeep(newest, keep) || p.Err() != nil, notNewest)
		old = p.keep(e.Key, keep, e.cloneID())
	}
	ed := p.edit(e.Key, old)
	ed.run(e.Effects, e.creates(), &e.payload)
	ed.info = e.After(old.info)
	p.replace(e.Key, &old, ed.finish())
}

// claimKey returns the object at k for a change, first purging a destroyed one.
// So no link leads from a destroyed version to a live one.
func (p *pg) claimKey(k object.Key) node {
	n := p.row(k)
	if n.id != 0 && !p.dead.spares(k, n.id) {
		p.drop(k, n)
		p.putRow(k, node{})
		p.relist(k, &n, &node{})
		return node{}
	}
	return n
}

// replace swaps the row at k. What old owned is n's, or has been dropped.
func (p *pg) replace(k object.Key, old *node, n node) {
	p.account(k, old, &n)
	if old.id != 0 || n.id != 0 {
		p.putRow(k, n)
		p.relist(k, old, &n)
	}
}

func (p *pg) rewrite(w *object.Rewrite) {
	keep := int(w.Keep - p.state.Applied.Seq)
	for _, e := range p.pending[keep:] {
		p.freed = append(p.freed, e.extents...)
	}
	p.removePending(keep, len(p.pending))
	if w.Restart != nil {
		p.restartLog(*w.Restart)
	}
	for i := range w.History {
		p.logChange(&w.History[i])
	}
	if p.state.Last = p.state.Applied; keep > 0 {
		p.state.Last = p.pending[keep-1].Pos
	}
	if w.Results != nil {
		for _, table := range []object.Results{p.results, w.Results} {
			for client := range table {
				p.changedClients[client] = struct{}{}
			}
		}
		p.results = w.Results
	}
	p.state.Standing = w.Standing
	p.unstageAll()
}

func (p *pg) unstageAll() {
	for k, n := range p.staged {
		p.drop(k, n)
	}
	clear(p.staged)
}

func (p *pg) copy(c *object.Copy, data *payload) {
	base := p.staged[c.Key]
	delete(p.staged, c.Key)
	if c.Mode != object.CopyNext && c.Mode != object.CopyLast {
		p.drop(c.Key, base)
		base = node{id: data.id}
	}
	if c.Mode == object.CopyFirst || c.Mode == object.CopyNext {
		base.flags |= spread // Which keeps the PG's row small.
		ed := p.edit(c.Key, base)
		ed.run(c.Effects, startsEmpty(c.Mode), data)
		p.staged[c.Key] = ed.finish()
		return
	}
	old := p.claimKey(c.Key)
	if c.Mode == object.CopyDelta {
		base = old
	} else {
		p.drop(c.Key, old)
	}
	if c.Mode == object.CopyDerived {
		base = p.derive(c.Key, data.id)
	} else if c.Mode != object.CopyDelta && c.Key.Snap != 0 {
		base.pin = c.Keep.Pin
	}
	ed := p.edit(c.Key, base)
	ed.repairs = c.Mode == object.CopyDelta && c.Info == old.info
	ed.run(c.Effects, startsEmpty(c.Mode), data)
	if c.Mode == object.CopyAbsent || !c.Info.Exists() {
		ed.remove()
	} else {
		ed.truncate(c.Info.Size)
		ed.info = c.Info
	}
	p.replace(c.Key, &old, ed.finish())
	if c.Keep.Pin != 0 && c.Key.Snap == 0 && c.Mode != object.CopyAbsent {
		p.keep(c.Key, c.Keep, data.cloneID())
	}
}

func (p *pg) destroy(s object.Standing, floor objectID) {
	p.rewrite(&object.Rewrite{Keep: p.state.Applied.Seq, Restart: &object.Pos{}, Results: object.Results{}, Standing: s})
	if p.usage != (object.Usage{}) {
		p.usage, p.recount = object.Usage{}, nil
		p.dead, p.purgeFrom = deadRanges{{p.id.Start, p.id.End(), floor}}, object.Key{}
		signal(p.store.purges)
	}
}
