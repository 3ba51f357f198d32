package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Submit takes a client's op, whose epoch the PG's map has reached. Some later
// step answers it, and then releases it. Ops run in the order of their arrival.
func (p *PG) Submit(s *Step, op *Op) {
	op.arrived, op.holds = p.stamp(s), 1
	switch {
	case !p.primary:
		p.turnAway(s, op)
	case len(p.held) > 0 || p.serving() && len(p.lead.ready) > 0 || !p.run(s, op):
		p.held = append(p.held, op)
	}
}

// run starts op, or reports false if it must wait.
func (p *PG) run(s *Step, op *Op) bool {
	if !p.serving() {
		return false
	}
	if op.Kind.Talks() {
		p.talk(s, op)
		return true
	}
	if ln := p.lead.lanes[op.Key]; ln != nil && op.Kind != osdproto.List {
		p.queue(s, ln, op)
		return true
	}
	return p.start(s, op)
}

// start is run for an op that has no other on its object ahead of it.
func (p *PG) start(s *Step, op *Op) bool {
	if r := p.lead.repair; p.repairing(op.Key) && op.Kind != osdproto.List {
		r.parked = append(r.parked, op)
		return true
	}
	if p.parkFrozen(op) {
		return true
	}
	if op.Kind == osdproto.Write || op.Kind == osdproto.Cancel {
		return p.write(s, op)
	}
	if len(p.lead.unleased) >= maxUnleased || p.copied > s.Durable {
		return false
	}
	if code := p.barred(op); code != rados.OK {
		p.answerCode(s, op, code)
	} else if sl := p.lead.objects[op.Key]; sl != nil && op.Kind == osdproto.Read {
		sl.readers = append(sl.readers, op)
	} else {
		p.read(s, op)
	}
	return true
}

func (p *PG) runHeld(s *Step) {
	if p.serving() && !p.runLanes(s) {
		return
	}
	n := 0
	for n < len(p.held) && p.run(s, p.held[n]) {
		n++
	}
	clear(p.held[:n])
	p.held = p.held[n:]
}

// expireHeld sends back ops that have waited long. That comes much sooner when
// memory is short, so that one stuck PG cannot starve the others.
func (p *PG) expireHeld(s *Step) {
	limit := p.cfg.Hold
	if s.Pressed {
		limit = p.cfg.Resend
	}
	expire := func(ops *[]*Op) {
		if len(*ops) > 0 && s.Now > (*ops)[0].arrived+limit {
			for _, op := range *ops { // All, which keeps their order.
				p.answerCode(s, op, rados.Again)
			}
			*ops = nil
		}
	}
	expire(&p.held)
	if l := p.lead; l != nil {
		for len(l.ready) > 0 && s.Now > l.ready[0].ops[0].arrived+limit {
			p.turnLaneBack(s, l.ready[0])
		}
		if len(p.held)+len(l.ready) == 0 {
			l.wanted = 0
		}
		if l.repair != nil {
			expire(&l.repair.parked)
		}
		if l.freeze != nil {
			expire(&l.freeze.parked)
		}
		l.unleased = slices.DeleteFunc(l.unleased, func(a Answer) bool {
			if s.Now <= a.Op.arrived+p.cfg.Hold {
				return false
			}
			a.Parts.Release()
			p.answerCode(s, a.Op, rados.Again)
			return true
		})
	}
}

// barred says why op's session may not run it.
func (p *PG) barred(op *Op) rados.Code {
	if op.Session == 0 {
		return rados.OK
	}
	switch f := p.m.Fence(op.Session); {
	case f != nil && f.Bars(op.Place()):
		return rados.Fenced
	case op.Epoch < p.m.FenceFloor:
		return rados.StaleMap
	}
	return rados.OK
}

func (p *PG) turnAway(s *Step, op *Op) {
	if p.m != nil && p.pool == nil {
		p.answerCode(s, op, rados.NoPool)
	} else {
		p.answerCode(s, op, rados.Misdirected)
	}
}

func (p *PG) answerCode(s *Step, op *Op, code rados.Code) {
	p.answer(s, Answer{Op: op, Reply: osdproto.Reply{Code: code}})
}

func (p *PG) answerResult(s *Step, op *Op, r object.Result) {
	p.answer(s, Answer{Op: op, Reply: osdproto.Reply{
		Logged: r.Code != rados.Stale, Code: r.Code, Guard: r.Guard, Info: object.Info{Version: r.Version, Size: r.Size},
	}})
}

func (p *PG) answer(s *Step, a Answer) {
	a.Reply.Tag = a.Op.Tag
	if p.m != nil {
		a.Reply.Epoch = p.m.Epoch
	}
	s.Answers = append(s.Answers, a)
	s.release(a.Op)
}
