package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// mending is a Mend that this member carries out. It holds only while the log
// has no entry for the object after At: logging one ends it.
type mending struct {
	*Mend
	primary rados.OSDID
	pull    *Pull
	retryAt Time
}

func (p *PG) onMend(s *Step, from rados.OSDID, m *Mend) {
	if m.Ballot != p.standing.Promised || !p.joined() || p.mend != nil && p.mend.ID >= m.ID || m.At < p.tail || m.At > p.applied {
		return
	}
	if slices.ContainsFunc(p.disk.History(m.At, p.applied), func(c object.Change) bool { return c.Key == m.Key }) {
		return
	}
	for seq := p.applied + 1; seq <= p.last; seq++ {
		if e := p.disk.Pending(seq); len(e.Effects) > 0 && e.Key == m.Key {
			return
		}
	}
	if len(m.Ranges) > 0 && p.disk.Stat(m.Key).Version != m.Version {
		return
	}
	p.mend = &mending{Mend: m, primary: from}
	p.pullMend(s, Want{Key: m.Key, Ranges: m.Ranges})
}

func (p *PG) pullMend(s *Step, w Want) {
	m := p.mend
	m.pull, m.retryAt = &Pull{Ballot: m.Ballot, ID: p.stamp(s), Bytes: p.cfg.PageBytes, Mend: true, Wants: []Want{w}}, s.Now+p.cfg.Repeat
	m.pull.Seat, m.pull.Holders = p.standing.Seat, m.Holders
	p.send(s, m.Source, m.pull)
}

func (p *PG) tickMend(s *Step) {
	switch m := p.mend; {
	case m.pull == nil || s.Now < m.retryAt:
	case s.Now > m.pull.ID+p.cfg.Patience:
		p.mend = nil
	default:
		m.retryAt = s.Now + p.cfg.Repeat
		p.send(s, m.Source, m.pull)
	}
}

func (p *PG) onMendPulled(s *Step, reply *Pulled) {
	m := p.mend
	w := m.pull.Wants[0]
	if len(reply.Pieces) != 1 || reply.At < m.At {
		return
	}
	piece := &reply.Pieces[0]
	w.Have = p.disk.Stat(w.Key).Version
	if piece.Same || !piece.answers(w) || piece.Copy.Info.Version != m.Version || (piece.Copy.Mode == object.CopyDelta) != (len(w.Ranges) > 0) {
		return
	}
	if len(w.Ranges) > 0 && w.Have != m.Version || w.Key.Snap == 0 && piece.Copy.Keep.Pin != 0 {
		return
	}
	t, err := p.disk.Copy(&piece.Copy, true)
	if err != nil {
		return
	}
	p.copied, m.pull = t, nil
	p.notePin(piece.Copy.Keep.Set, piece.Copy.Keep.Pin)
	p.after(t, func(s *Step) {
		if p.mend != m {
			return
		}
		done := !piece.goesOn()
		if done {
			s.Events = append(s.Events, Event{Repaired, m.Ballot, m.Source, m.Key})
		} else {
			p.pullMend(s, Want{Key: m.Key, Page: piece.Next})
		}
		p.send(s, m.primary, &Mended{m.Ballot, m.ID, done})
	})
}
