package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Waiter is an op that has no answer yet, and why.
type Waiter struct {
	Op   *Op
	For  rados.Wait
	OSDs []rados.OSDID // That owe the answer which the op waits for.
}

// Waiters returns the unanswered ops that wanted picks. It leaves out those that
// wait for a notice.
func (p *PG) Waiters(wanted func(*Op) bool) (list []Waiter) {
	add := func(why func() (rados.Wait, []rados.OSDID), ops ...*Op) {
		for _, op := range ops {
			if !op.Kind.Talks() && wanted(op) {
				w := Waiter{Op: op}
				w.For, w.OSDs = why()
				list = append(list, w)
			}
		}
	}
	add(p.whyHeld, p.held...)
	l := p.lead
	if l == nil {
		return list
	}
	for _, sl := range l.queue {
		if seq := sl.entry.Seq; seq > p.applied {
			why := func() (rados.Wait, []rados.OSDID) { return p.whyPending(seq) }
			add(why, sl.op)
			add(why, sl.repeats...)
			add(why, sl.readers...)
		}
	}
	for _, a := range l.unleased {
		add(func() (rados.Wait, []rados.OSDID) { return rados.WaitReplica, p.membersThat(p.owes) }, a.Op)
	}
	for _, g := range p.gathers {
		if g.op != nil {
			add(g.why, g.op)
		}
	}
	for _, ln := range l.lanesInOrder() {
		if ln.ready {
			add(p.whyHeld, ln.ops...)
		} else {
			add(ln.ops[0].old.why, ln.ops...)
		}
	}
	repairing := func() (rados.Wait, []rados.OSDID) { return rados.WaitRepair, nil }
	for _, r := range l.repairs {
		add(repairing, r.parked...)
	}
	if l.repair != nil {
		add(repairing, l.repair.parked...)
	}
	if l.freeze != nil {
		add(repairing, l.freeze.parked...)
	}
	return list
}

func (g *gather) why() (_ rados.Wait, ids []rados.OSDID) {
	if !g.started {
		return rados.WaitMemory, nil
	}
	for _, a := range g.asks {
		ids = append(ids, g.holders[a.holder].ID)
	}
	slices.Sort(ids)
	return rados.WaitReplica, slices.Compact(ids)
}

func (p *PG) membersThat(match func(*peer) bool) (ids []rados.OSDID) {
	for _, f := range p.lead.others() {
		if f.role == member && match(f) {
			ids = append(ids, f.id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (p *PG) whyPending(seq object.Seq) (rados.Wait, []rados.OSDID) {
	if seq > p.safe.last {
		return rados.WaitDisk, nil
	}
	return rados.WaitReplica, p.membersThat(func(f *peer) bool { return f.acked < seq })
}

// Peering reports whether ops have to wait for the PG to serve, or to be merged.
func (p *PG) Peering() bool { return !p.serving() || p.closed() }

func (p *PG) whyHeld() (rados.Wait, []rados.OSDID) {
	if p.Peering() {
		r, _ := p.Report()
		return rados.WaitPeering, r.WaitingFor
	}
	behind := p.membersThat(func(f *peer) bool { return p.owes(f) || !p.m.Up(f.id) || p.last-f.applied >= p.cfg.Window })
	if behind == nil {
		return rados.WaitDisk, nil
	}
	return rados.WaitReplica, behind
}

// noteStored dates the pending writes that have become durable here since before.
func (p *PG) noteStored(s *Step, before object.Seq) {
	for seq := max(before, p.applied) + 1; seq <= min(p.safe.last, p.last); seq++ {
		p.lead.slot(seq).op.Stored = s.Now
	}
}
