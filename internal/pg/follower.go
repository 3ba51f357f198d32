package pg

import (
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// follower is what a member or learner knows of the promised ballot. A new
// promise clears it, since a commit point holds only for one ballot's log.
type follower struct {
	leader    rados.OSDID
	heard     bool // leader is set.
	committed object.Seq
	echo      Time
	round     Time // Of the offer that made this copy a learner.
	started   bool // That start is durable.
	level     bool // The learner durably lacks nothing.

	earmark   earmark
	inspect   *Inspect // Waits for its point of the log.
	inspector rados.OSDID
	mend      *mending
}

func (p *PG) unfollow() {
	p.setEarmark(0)
	p.dropGathers()
	p.follower, p.catch = follower{}, nil
}

func (p *PG) joined() bool { return p.standing.Joined == p.standing.Promised }

func (p *PG) following() bool { return p.heard && (p.joined() || p.started) }

func (p *PG) onPrepare(s *Step, from rados.OSDID, m *Prepare) {
	if self := p.m.OSD(p.cfg.Self); m.Ballot < p.standing.Promised || self == nil || m.Ballot <= self.Floor {
		p.send(s, from, &Refuse{m.Ballot})
		return
	}
	if m.Ballot > p.standing.Promised {
		if p.lead != nil && p.lead.ballot != m.Ballot {
			p.resign(s)
			p.beginAt = s.Now + p.cfg.Resend // The map that names the rival is on its way.
		}
		if p.standing.Promised < m.Void && (p.standing.Complete || p.last > 0) {
			s.note(Voided, m.Ballot, from)
			p.destroy(m.Ballot)
		}
		p.unfollow()
		st := p.standing
		st.Promised = m.Ballot
		p.setStanding(st)
	}
	if p.confirmMerge(m) != nil {
		s.note(ShortOfSpace, m.Ballot, from)
		return
	}
	// The applied point is reported only once it is durable: the primary copies
	// nothing that lies before it.
	state := p.disk.State()
	p.after(p.disk.Sync(), func(s *Step) {
		p.send(s, from, &Promise{Ballot: m.Ballot, State: state, Granted: max(0, p.granted-s.Now), Room: p.room()})
	})
}

func (p *PG) onReplicate(s *Step, from rados.OSDID, m *Replicate) {
	if m.Ballot != p.standing.Promised || !p.joined() && p.round == 0 {
		p.send(s, from, &Refuse{m.Ballot})
		return
	}
	if p.lead != nil || !p.joined() && !p.started {
		return
	}
	p.leader, p.heard = from, true
	p.echo = max(p.echo, m.SentAt)
	if p.joined() {
		p.granted = s.Now + Lease
	}
	p.committed = max(p.committed, m.Commit)
	p.applyCommitted(s)
	if c := p.catch; c != nil && c.walked < c.missed {
		p.trim(min(m.Trim, c.walked))
	} else {
		p.trim(m.Trim)
	}
	if p.earmark.ends = s.Now + p.cfg.Hold; m.Entry == nil && m.SentAt > p.earmark.asked && p.joined() {
		p.earmark.asked, p.earmark.reached = m.SentAt, max(p.earmark.reached, m.Base)
		p.setEarmark(max(0, m.Need-p.earmark.reached))
	}

	switch e := m.Entry; {
	case e == nil && m.Sent > p.last, e != nil && e.Seq > p.last+1:
		p.ack(s, m.SentAt)
	case m.Flush:
		p.after(p.disk.Sync(), func(s *Step) {
			if p.following() {
				p.ack(s, 0)
			}
		})
	case e == nil || e.Seq <= p.last || m.Shard != 0 && m.Shard-1 != p.standing.Seat.Shard(p.id, e.Key.Hash):
		p.ack(s, 0)
	default:
		if p.mend != nil && len(e.Effects) > 0 && e.Key == p.mend.Key {
			p.mend = nil
		}
		// The primary has judged a member's space. A copy that cannot take the
		// entry makes no progress, and is left out for it.
		if p.append(e, p.joined()) != nil {
			p.ack(s, 0)
			return
		}
		p.noteUnsettled(s, e)
		if p.earmark.reached = m.Base; p.earmark.bytes > 0 {
			p.setEarmark(max(0, p.earmark.bytes-stored(e.Effects)))
		}
	}
}

// applyCommitted waits while a learner has a pull out. So the answer is never
// older than the entries that were skipped for lack of it.
func (p *PG) applyCommitted(s *Step) {
	if p.catch != nil && p.catch.pull != nil {
		return
	}
	through := min(p.committed, p.safe.last)
	if p.catch != nil && !p.standing.Complete {
		p.wantSkipped(through)
	}
	p.applyThrough(s, through)
}

func (p *PG) ack(s *Step, gap Time) {
	p.send(s, p.leader, &Ack{
		Ballot: p.standing.Promised, Round: p.round, Echo: p.echo, Gap: gap,
		Have: p.last, Durable: p.safe.last, Applied: p.safe.applied, Room: p.room(), Earmarked: p.earmark.bytes,
		Soon: p.roomSoon(), Progress: p.learned(),
	})
}
