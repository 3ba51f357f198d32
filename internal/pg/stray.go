package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// stray reports whether this OSD holds a copy that placement does not want.
func (p *PG) stray() bool {
	return p.pool != nil && p.pool.PGBits == p.id.Bits && !p.primary && (p.standing.Complete || p.last > 0) && !slices.Contains(p.m.Placement(p.id), p.cfg.Self)
}

func (p *PG) tickStray(s *Step) {
	if s.Now >= p.strayAt && p.stray() {
		p.strayAt = s.Now + p.cfg.Repeat
		s.Strays = append(s.Strays, p.id)
	}
}

// Recorded passes on the record that a stray has asked for. The copy goes once
// a full set of members does without it, and lacks no block that it may have.
func (p *PG) Recorded(s *Step, r pgrecord.Record) {
	switch {
	case !p.stray() || r.Holed != 0 || r.Copies() < p.pool.Size || slices.Contains(r.Members, p.cfg.Self):
	case r.Primary == rados.NoOSD: // A recovery of the monitors made it, and the PG has yet to peer.
	case r.Ballot < p.standing.Promised:
		// The ballot that it has promised may yet make it a member. If that attempt
		// is dead, only a newer record can show it.
		p.send(s, r.Primary, &Refuse{r.Ballot})
	default:
		s.note(Deleted, r.Ballot, rados.NoOSD)
		p.destroy(r.Ballot)
	}
}

// noteHole records that this copy passes damage on, or takes it. From the next
// record on, strays stay until a later scrub finds none.
func (p *PG) noteHole() {
	st := p.standing
	if st.Holed = 1; p.pool != nil {
		st.Holed += p.pool.ScrubRound
	}
	if st.Holed > p.standing.Holed {
		p.setStanding(st)
	}
}

// holed is Holed for the record that the leader proposes.
func (p *PG) holed() uint64 {
	round := max(p.lead.record.Holed, p.standing.Holed)
	for _, f := range p.lead.others() {
		if f.promise != nil {
			round = max(round, f.promise.State.Holed)
		}
	}
	return round
}

// destroy empties this copy. The promise stays, or old messages could make it
// a deposed primary's member again.
func (p *PG) destroy(promised rados.Ballot) {
	p.unfollow()
	t := p.disk.Destroy(object.Standing{Promised: promised})
	p.reload()
	p.marks = append(p.marks, mark{t, p.ends})
}
