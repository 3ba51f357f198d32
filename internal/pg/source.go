package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

func (p *PG) onAsk(s *Step, from rados.OSDID, m *Ask) {
	if m.Ballot != p.standing.Promised || !p.reaches(m.State) {
		p.send(s, from, &Refuse{m.Ballot})
		return
	}
	if !p.joined() { // Otherwise the primary has long had its answer.
		p.send(s, from, p.joinOffer(m.State))
	}
}

// reaches reports whether this log can level a copy.
func (p *PG) reaches(target object.State) bool {
	return p.tail <= target.Applied.Seq && target.Applied.Seq <= p.last && (target.Complete || p.applied == 0)
}

func (p *PG) joinOffer(target object.State) *Offer {
	st := p.disk.State()
	m := &Offer{Ballot: st.Promised, Common: target.Applied.Seq, Tail: st.Applied, Applied: st.Applied, Last: st.Last}
	common := target.Applied
	if p.holds(target.Last) {
		common, m.Common = target.Last, target.Last.Seq
	}
	if common.Seq < p.applied {
		m.Tail, m.History, m.Results = common, p.disk.History(common.Seq, p.applied), p.disk.Results().Clone()
	}
	return m
}

// learnerTail is where the log that a learner gets starts: at what it has
// missed, if the log reaches that far.
func (p *PG) learnerTail(target object.State) object.Seq {
	from := p.applied - min(p.applied-p.tail, p.cfg.LogClean)
	known := target.Clean
	if target.Complete {
		known = target.Applied.Seq
	}
	if known >= p.tail {
		return min(from, known)
	}
	return from
}

// learnerOffer holds for whatever state the learner is in by now.
func (p *PG) learnerOffer(round Time, from object.Seq, seat pgrecord.Seat) *Offer {
	st := p.disk.State()
	m := &Offer{
		Ballot: st.Promised, Round: round, Seat: seat, Tail: st.Tail, Applied: st.Applied, Last: st.Applied,
		History: p.disk.History(from, p.applied), Results: p.disk.Results().Clone(),
	}
	if from > p.tail {
		m.Tail = p.disk.History(from-1, from)[0].Pos
	}
	if p.serving() && p.liveMembers() >= p.lead.record.W {
		m.Copies = p.rank()
	}
	return m
}

func (p *PG) onPull(s *Step, from rados.OSDID, m *Pull) {
	if m.Ballot != p.standing.Promised || p.catch != nil || p.copied > s.Durable {
		return
	}
	if l := p.lead; l != nil {
		if f := l.peer(from); f != nil && f.role == member && !f.joined {
			f.waitingSince = s.Now
		}
	}
	var c *scout
	if p.code != nil && !m.Scan {
		if c = p.scoutFor(from, m); c == nil {
			return
		}
	}
	p.answerPull(s, from, m, c)
}

// answerPull has a scout if the PG is erasure-coded.
func (p *PG) answerPull(s *Step, from rados.OSDID, m *Pull, c *scout) {
	reply := &Pulled{Ballot: m.Ballot, ID: m.ID, At: p.applied}
	pack := packer{PG: p, limit: m.Bytes, from: p.disk, scout: c}
	if c != nil {
		pack.from = c
	}
	switch {
	case m.Scan:
		reply.Listed = p.disk.List(m.After, p.cfg.PageItems)
		reply.More = len(reply.Listed) == p.cfg.PageItems
	case m.Entries != 0:
		if m.Entries <= p.applied || m.Entries > min(p.safe.last, p.last) {
			return
		}
		for seq := m.Entries; seq <= min(p.safe.last, p.last) && !pack.full(); seq++ {
			reply.Entries = append(reply.Entries, pack.entry(seq))
		}
	default:
		reply.Pieces = pack.pieces(m)
	}
	send := func(s *Step) {
		for i := 0; i < len(reply.Pieces) && !m.Mend && p.serving(); i++ {
			p.watchCopy(s, m.Wants[i], &reply.Pieces[i])
		}
		p.load(s, pack.parts, func(s *Step, data buf.Buf, bad []object.Range) {
			if c != nil && len(bad) == 0 && (!m.Mend || len(m.Wants) == 0 || len(m.Wants[0].Ranges) == 0) {
				data = p.punch(reply, data)
			}
			if len(bad) == 0 || p.markLost(s, m, reply, bad) {
				s.Sends = append(s.Sends, Send{To: from, Msg: reply, Data: data})
			}
		})
	}
	if c == nil {
		send(s)
		return
	}
	// After a failure the asker asks again.
	if g := c.follow(s, func(s *Step) { p.answerPull(s, from, m, c) }, send, func(*Step) {}); g != nil && !g.done {
		g.ends, p.pulls[from] = g.ends+p.cfg.Patience, &rebuilding{m.ID, g}
	}
}

// markLost deals with bad blocks in a reply, and reports whether it may go out.
// A serving primary first has them repaired, and the asker asks again. What
// cannot be is passed on as damage, so that one block holds up no recovery.
func (p *PG) markLost(s *Step, m *Pull, reply *Pulled, bad []object.Range) (send bool) {
	if m.Entries != 0 && p.code == nil {
		s.note(BadEntry, m.Ballot, rados.NoOSD)
		p.stepAside(s, m.Ballot)
		return false
	}
	send = true
	var start int64
	mark := func(effects *[]object.Effect) (lost []object.Range) {
		for _, e := range *effects {
			if e.Kind == object.Write {
				lost = append(lost, object.Shifted(bad, object.Range{Off: start, Len: e.Len}, e.Off)...)
				start += e.Len
			}
		}
		for _, r := range lost {
			*effects = append(*effects, object.Effect{Kind: object.Lost, Off: r.Off, Len: r.Len})
		}
		return lost
	}
	for _, e := range reply.Entries {
		if len(mark(&e.Effects)) > 0 {
			p.noteHole()
		}
	}
	for i := range reply.Pieces {
		c, from := &reply.Pieces[i].Copy, reply.Pieces[i].from
		lost := mark(&c.Effects)
		switch {
		case len(lost) == 0 || m.Mend:
		case p.serving() && p.liveMembers() == len(p.lead.record.Members) && !slices.Contains(p.lead.hopeless, from):
			send = false
			p.wantRepair(from, object.Range{})
		default:
			p.noteHole()
			if p.primary && !slices.ContainsFunc(p.damage, func(d monproto.Damage) bool { return d.Name == from.Name && d.Namespace == from.Namespace }) {
				addDamage(&p.damage, from, p.bytesOf(object.Hull(lost[0], lost[len(lost)-1]), c.Info))
			}
		}
	}
	return send
}
