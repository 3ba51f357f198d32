package pg

import (
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// scanned is the end of the range that a backfill has last compared.
type scanned struct {
	through object.Key
	end     bool // The range reaches the end of the PG.
}

// startLearning takes the primary's log and results in one transaction, which
// also records what this copy lacks.
func (p *PG) startLearning(s *Step, from rados.OSDID, m *Offer) {
	if m.Round == p.round && p.started {
		p.ack(s, 0)
	}
	if p.joined() || p.lead != nil || m.Round <= p.round || m.Applied.Seq < p.applied {
		return
	}
	if p.standing.Seat != m.Seat && (p.standing.Seat != "" || p.last > 0) {
		s.note(Reseated, m.Ballot, from)
		p.destroy(m.Ballot)
	}
	st := p.standing
	if st.Complete {
		st = object.Standing{Promised: st.Promised, Clean: p.applied}
	}
	if st.Clean < m.Tail.Seq {
		// Nothing tells what changed in the gap, not even behind the cursor.
		st = object.Standing{Promised: st.Promised, Clean: m.Applied.Seq, Backfill: true}
	}
	st.Seat = m.Seat
	t, err := p.rewrite(&object.Rewrite{
		Keep: p.applied, Restart: &m.Tail, History: m.History, Results: m.Results.Clone(), Standing: st,
	})
	if err != nil {
		s.note(ShortOfSpace, m.Ballot, from)
		return
	}
	if st.Backfill {
		s.note(Backfilling, m.Ballot, from)
	} else {
		s.note(Learning, m.Ballot, from)
	}
	c := &catchUp{source: from, walked: st.Clean, missed: m.Applied.Seq, rank: m.Copies}
	p.unfollow()
	p.catch, p.follower = c, follower{leader: from, heard: true, round: m.Round}
	p.after(t, func(s *Step) {
		if p.catch == c {
			p.started = true
			p.ack(s, 0)
			p.advance(s)
		}
	})
}

// advanceLearner runs when every object that was known to be missing is here.
func (p *PG) advanceLearner(s *Step) {
	c := p.catch
	st := p.standing
	if c.walked < c.missed {
		p.walk(s)
		return
	}
	st.Clean, c.noRoom = p.applied, false
	if c.scanned != nil {
		st.Cursor, st.Backfill = c.scanned.through, !c.scanned.end
		c.scanned = nil
	}
	if st.Backfill {
		if st != p.standing {
			p.setStanding(st)
		}
		p.startPull(s, &Pull{Scan: true, After: st.Cursor})
		return
	}
	p.after(p.setStanding(object.Standing{Promised: st.Promised, Complete: true}), func(s *Step) {
		if p.catch == c {
			p.catch, p.level = nil, true
			s.note(CaughtUp, st.Promised, c.source)
			p.ack(s, 0)
		}
	})
}

// walk looks up the next page of missed changes. Those before it are fetched, and
// a restart need not look at them again.
func (p *PG) walk(s *Step) {
	c := p.catch
	st := p.standing
	st.Clean = c.walked
	through := min(c.missed, c.walked+object.Seq(p.cfg.PageItems))
	c.missing, c.walked = p.outdated(p.disk.History(c.walked, through)), through
	p.advanceAfter(p.setStanding(st))
}

// learned is this copy's progress as a learner.
func (p *PG) learned() Progress {
	c := p.catch
	if c == nil {
		return Progress{Level: p.level}
	}
	done := Progress{NoRoom: c.noRoom, Changes: int64(c.missed-c.walked) + int64(len(c.missing))}
	if p.standing.Backfill {
		done.Unscanned = wholeRange - int64(p.standing.Cursor.Hash<<p.id.Bits/(1<<64/wholeRange))
	}
	return done
}

// scan takes the backfill through one page.
func (p *PG) scan(m *Pulled) {
	c, cursor := p.catch, p.standing.Cursor
	if !c.resumed && cursor != (object.Key{}) {
		c.wantFamily(cursor) // A crash may have left its head at the version of a clone past the cursor.
	}
	c.resumed = true
	c.scanned = p.compare(cursor, m, func(key object.Key, _, _ object.Seq) { c.wantFamily(key) })
}

// compare passes on the keys whose versions differ between a page of the source's
// listing and the same range of this copy, and returns that range's end.
func (p *PG) compare(after object.Key, m *Pulled, differ func(key object.Key, ours, theirs object.Seq)) *scanned {
	theirs, ours := m.Listed, p.disk.List(after, p.cfg.PageItems)
	sc := &scanned{end: true}
	if m.More && len(theirs) > 0 {
		sc = &scanned{through: theirs[len(theirs)-1].Key}
	}
	if n := len(ours); n == p.cfg.PageItems && (sc.end || ours[n-1].Key.Compare(sc.through) < 0) {
		sc = &scanned{through: ours[n-1].Key}
	}
	for len(theirs)+len(ours) > 0 {
		var key object.Key
		var own, other object.Seq
		switch {
		case len(ours) == 0 || len(theirs) > 0 && theirs[0].Key.Compare(ours[0].Key) < 0:
			key, other, theirs = theirs[0].Key, theirs[0].Version, theirs[1:]
		case len(theirs) == 0 || theirs[0].Key != ours[0].Key:
			key, own, ours = ours[0].Key, ours[0].Version, ours[1:]
		default:
			key, own, other = ours[0].Key, ours[0].Version, theirs[0].Version
			theirs, ours = theirs[1:], ours[1:]
		}
		if !sc.end && key.Compare(sc.through) > 0 {
			break
		}
		if own != other {
			differ(key, own, other)
		}
	}
	return sc
}
