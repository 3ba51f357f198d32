package pg

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// lane holds the ops on one object of an erasure-coded PG, in order, while the first
// waits for the old rows that its parity depends on. Other objects' ops pass it.
//
// The writes behind it fetch theirs at the same time, and nobody waits for a commit: the
// primary has every shard's share of the pending entries, and paints them over what it gets.
type lane struct {
	key   object.Key
	ops   []*Op
	info  object.Info // After them all, if none is refused.
	ready bool        // It is among the leader's.
}

// encode gives a resolved entry its shares, and makes it the primary's own. It reports
// false if the op now waits in a lane.
func (p *PG) encode(s *Step, sl *slot, before object.Info) (refusal rados.Code, done bool) {
	op, e := sl.op, &sl.entry
	plan := p.code.Plan(e.Effects, before)
	var old []erasure.Band
	if op.old != nil {
		old = op.old.bands
	}
	switch {
	case plan.Steps() > rados.MaxSteps:
		return rados.TooLarge, true
	case !plan.Met(old):
		if p.lead.lanes[op.Key] == nil {
			p.lead.lanes[op.Key] = &lane{key: op.Key, ops: []*Op{op}, info: sl.info}
		}
		p.fetchOld(s, op, plan)
		return rados.OK, false
	case plan.Lost(old):
		return rados.Corrupt, true
	}
	sl.shares = plan.Encode(e.Data.B, old)
	own := &sl.shares[p.standing.Seat.Shard(p.id, e.Key.Hash)]
	e.Effects, e.Data = own.Effects, own.Data
	return rados.OK, true
}

func (p *PG) fetchOld(s *Step, op *Op, plan *erasure.Plan) {
	l := p.lead
	p.dropOld(op)
	g := &gather{holders: p.holders()}
	g.add(View{Kind: anyRows, Key: op.Key}, plan.Needs...)
	for sl := l.objects[op.Key]; sl != nil && sl.entry.Seq > p.applied; sl = sl.earlier {
		g.paint(sl.shares)
	}
	slices.Reverse(g.later)
	g.then = func(s *Step, ok bool) {
		if ln := l.lanes[op.Key]; !ok {
			p.turnLaneBack(s, ln)
		} else if ln.ops[0] == op && !ln.ready {
			ln.ready, l.ready = true, append(l.ready, ln)
		}
	}
	op.old = g
	p.launch(s, g)
}

func (p *PG) dropOld(op *Op) {
	if op.old != nil {
		p.abandon(op.old)
		op.old = nil
	}
}

// paint has g's rows follow an entry that was logged.
func (g *gather) paint(shares []erasure.Share) {
	effects := shares[len(shares)-1].Effects // Parity changes wherever any shard does.
	switch {
	case !slices.ContainsFunc(g.bands, func(b erasure.Band) bool { return erasure.Affects(effects, b.Range) }):
	case g.done:
		for i := range g.bands {
			g.bands[i].Paint(shares)
		}
	default:
		for i := range shares {
			shares[i].Data.Retain()
		}
		g.later = append(g.later, shares)
		for i := range g.probes {
			g.probes[i].done = false
		}
	}
}

// queue puts op at a lane's end, and fetches what it will need if all before it succeed.
func (p *PG) queue(s *Step, ln *lane, op *Op) {
	if ln.ops = append(ln.ops, op); op.Kind != osdproto.Write {
		return
	}
	effects, after, code := placeAppends(op.Effects, ln.info, 1, 0)
	if code != rados.OK {
		return
	}
	plan := p.code.Plan(effects, ln.info)
	var size int64
	for i := range plan.Needs {
		size += plan.Needs[i].Bytes()
	}
	// What counts against the budget waits for its turn, or it could keep the first op from its own.
	if ln.info = after; 0 < size && size <= p.cfg.small() && plan.Steps() <= rados.MaxSteps {
		p.fetchOld(s, op, plan)
	}
}

// runLanes reports false if an op has to wait for something that all others would too.
func (p *PG) runLanes(s *Step) bool {
	l := p.lead
	// Ops that are parked come back behind any lane, so the rest of theirs goes with them.
	waits := func(op *Op) bool { return op.old != nil && !op.old.done && !p.repairing(op.Key) && !p.frozen(op.Key) }
	for ; len(l.ready) > 0; l.ready = l.ready[1:] {
		ln := l.ready[0]
		for len(ln.ops) > 0 && !waits(ln.ops[0]) {
			op := ln.ops[0]
			if !p.start(s, op) {
				return false
			}
			if !waits(op) {
				p.dropOld(op)
				ln.ops = ln.ops[1:]
			}
		}
		if ln.ready = false; len(ln.ops) == 0 {
			delete(l.lanes, ln.key)
		}
	}
	return true
}

// closeLane returns a lane's ops, as they were when they came.
func (p *PG) closeLane(ln *lane) []*Op {
	l := p.lead
	for _, op := range ln.ops {
		p.dropOld(op)
	}
	delete(l.lanes, ln.key)
	l.ready = slices.DeleteFunc(l.ready, func(o *lane) bool { return o == ln })
	return ln.ops
}

// turnLaneBack has the clients send a lane's ops again, and all that came after them.
func (p *PG) turnLaneBack(s *Step, ln *lane) {
	for _, op := range slices.Concat(p.closeLane(ln), p.held) {
		p.answerCode(s, op, rados.Again)
	}
	p.held = nil
}

// lanesInOrder lists them by the arrival of their first ops.
func (l *leader) lanesInOrder() []*lane {
	return slices.SortedFunc(maps.Values(l.lanes), func(a, b *lane) int { return cmp.Compare(a.ops[0].arrived, b.ops[0].arrived) })
}
