package pg

import (
	"github.com/shoal-storage/shoal/internal/object"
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

// learnerOffer does not depend on the learner's state, which may have changed
// since its promise.
func (p *PG) learnerOffer(round Time) *Offer {
	st := p.disk.State()
	return &Offer{
		Ballot: st.Promised, Round: round, Tail: st.Tail, Applied: st.Applied, Last: st.Applied,
		History: p.disk.History(p.tail, p.applied), Results: p.disk.Results().Clone(),
	}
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
	reply := &Pulled{Ballot: m.Ballot, ID: m.ID, At: p.applied}
	pack := packer{log: &p.log, cfg: p.cfg}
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
		for i := 0; i < len(m.Wants) && !pack.full(); i++ {
			reply.Pieces = append(reply.Pieces, pack.piece(m.Wants[i]))
		}
	}
	s.Sends = append(s.Sends, Send{To: from, Msg: reply, Parts: pack.parts})
}
