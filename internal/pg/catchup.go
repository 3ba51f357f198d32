package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// catchUp brings this copy level with a source, for a join or as a learner. It
// pulls one page at a time, and the next only when the last is durable, so it
// never asks for more than its disk takes.
type catchUp struct {
	source  rados.OSDID
	missing []Want
	pull    *Pull // Unanswered.
	retryAt Time  // When to repeat the pull, or to go on after a lack of space. Zero while the disk is awaited.

	// A join.
	offer   *Offer
	keep    object.Seq      // The end of this copy's log that stays.
	next    object.Seq      // The first pending entry still to pull.
	entries []*object.Entry // Those pulled.

	// A learner. It reads what it has missed from the log that it took, a page at a time.
	walked, missed object.Seq
	scanned        *scanned // Where the cursor goes once nothing is missing.
	resumed        bool     // The backfill has compared a page since this start.
	rank           int
	noRoom         bool
	shedFrom       *object.Key // While it sheds: where the next page starts.
	shedAt         Time
}

func (p *PG) onOffer(s *Step, from rados.OSDID, m *Offer) {
	switch {
	case m.Ballot != p.standing.Promised:
		p.send(s, from, &Refuse{m.Ballot})
	case m.Round != 0:
		p.startLearning(s, from, m)
	case p.joined():
		// A repeat must not touch the log, which may have grown since.
		p.after(p.disk.Sync(), func(s *Step) { p.tellJoined(s, from, m.Ballot) })
	case p.catch == nil && p.round == 0:
		p.startJoin(s, from, m)
	}
}

func (p *PG) startJoin(s *Step, from rados.OSDID, m *Offer) {
	// Without applied entries there are no objects, so any copy is complete.
	complete := p.standing.Complete || m.Applied.Seq == 0
	common := max(m.Common, p.applied)
	// A shard is of no use unless its seat and its log are the ones that the primary takes them for.
	foreign := p.standing.Seat != "" && (p.standing.Seat != m.Seat || common == m.Last.Seq && !p.holds(m.Last))
	if !complete || foreign || m.Tail.Seq > common || common > min(p.safe.last, p.last, m.Last.Seq) {
		p.send(s, from, &Refuse{m.Ballot})
		return
	}
	p.apply(min(common, m.Applied.Seq))
	c := &catchUp{source: from, offer: m, keep: common, next: max(common, m.Applied.Seq) + 1}
	if p.applied < m.Applied.Seq {
		c.missing = p.outdated(m.History[p.applied-m.Tail.Seq:])
		s.note(Copying, m.Ballot, from)
	}
	p.catch = c
	p.advance(s)
}

// outdated lists the families that changes name and that this copy does not have
// as the last of those left them, or later.
func (p *PG) outdated(changes []object.Change) (wants []Want) {
	settled := map[object.Key]bool{{}: true}
	for i := len(changes) - 1; i >= 0; i-- {
		c := &changes[i]
		done, seen := settled[c.Key]
		if done || seen && !c.Cloned {
			continue
		}
		have := p.disk.Stat(c.Key).Version
		lacks := have < c.Seq && (have != 0 || !seen && !c.Removed)
		if have == 0 && c.Cloned { // A head that is rightly absent says nothing of the clones.
			last, _ := p.disk.LastClone(c.Key)
			lacks = lacks || last.Info.Made < c.Seq
		}
		if settled[c.Key] = lacks || have != 0 || c.Cloned; lacks {
			wants = append(wants, Want{Key: c.Key})
		}
	}
	slices.SortFunc(wants, func(a, b Want) int { return a.Key.Compare(b.Key) })
	return wants
}

// advance takes the catch-up's next step.
func (p *PG) advance(s *Step) {
	c := p.catch
	c.retryAt = 0
	if c.offer == nil {
		p.applyCommitted(s)
	}
	switch {
	case c.shedFrom != nil:
		p.startPull(s, &Pull{Scan: true, After: *c.shedFrom})
	case len(c.missing) > 0:
		wants := slices.Clone(c.missing[:min(len(c.missing), p.cfg.PageItems)])
		for i := range wants {
			p.describe(&wants[i])
		}
		p.startPull(s, &Pull{Wants: wants})
	case c.offer == nil:
		p.advanceLearner(s)
	case c.next <= c.offer.Last.Seq:
		p.startPull(s, &Pull{Entries: c.next})
	default:
		p.join(s)
	}
}

// advanceAfter takes the next step once t is durable.
func (p *PG) advanceAfter(t object.Ticket) {
	c := p.catch
	p.after(t, func(s *Step) {
		if p.catch == c {
			p.advance(s)
		}
	})
}

func (p *PG) startPull(s *Step, m *Pull) {
	m.Ballot, m.ID, m.Bytes = p.standing.Promised, p.stamp(s), p.cfg.PageBytes
	if m.Seat = p.standing.Seat; p.catch.offer != nil {
		m.Seat = p.catch.offer.Seat
	}
	// Only what clients wait for runs outside the limit.
	if c := p.catch; c.rank > 0 {
		var ok bool
		if m.Bytes, ok = p.cfg.Recovery.take(s.Now, p.id, c.rank, p.m.Settings.RecoveryLimit, p.cfg); !ok {
			c.retryAt = s.Now
			return
		}
	}
	p.catch.pull, p.catch.retryAt = m, s.Now+p.cfg.Repeat
	p.send(s, p.catch.source, m)
}

func (p *PG) tickCatchUp(s *Step) {
	switch c := p.catch; {
	case c.retryAt == 0 || s.Now < c.retryAt:
	case c.pull != nil && c.offer != nil:
		c.retryAt = s.Now + p.cfg.Repeat
		p.send(s, c.source, c.pull)
	case c.pull != nil:
		// A learner's backlog must not grow without end behind a lost pull. The
		// wait grows, so that a slow source is still heard in the end.
		waited := s.Now - c.pull.ID
		c.pull = nil
		p.advance(s)
		if c.pull != nil {
			c.retryAt = s.Now + min(2*waited, 30*p.cfg.Repeat)
		}
	default:
		p.advance(s)
	}
}

func (p *PG) onPulled(s *Step, m *Pulled) {
	if d := p.mend; d != nil && d.pull != nil && m.Ballot == d.Ballot && m.ID == d.pull.ID {
		p.onMendPulled(s, m)
		return
	}
	c := p.catch
	if c == nil || c.pull == nil || m.Ballot != c.pull.Ballot || m.ID != c.pull.ID {
		return
	}
	pull := c.pull
	// A source that has restarted may have fallen back behind its own offer.
	stale := m.At < p.applied || c.offer != nil && m.At < c.offer.Applied.Seq
	if pull.Entries == 0 && stale || len(m.Pieces) > len(pull.Wants) {
		return
	}
	c.pull, c.retryAt = nil, 0
	if l := p.lead; l != nil {
		l.progressAt = s.Now
	}
	switch {
	case c.shedFrom != nil:
		p.spend(0)
		p.shed(s, m)
	case pull.Scan:
		p.scan(m)
		p.spend(m.size())
		p.advance(s)
	case pull.Entries != 0:
		for _, e := range m.Entries {
			if e.Seq == c.next && c.next <= c.offer.Last.Seq {
				e.Data.Retain() // Left to the collector afterwards: joins are rare.
				c.entries, c.next = append(c.entries, e), c.next+1
			}
		}
		p.advance(s)
	case p.store(pull.Wants, m.Pieces):
		c.noRoom = false
		p.spend(m.size())
		p.advanceAfter(p.disk.Sync())
	default:
		p.spend(0)
		p.shortOfSpace(s)
		p.startShedding(s)
	}
}

// spend ends a learner's turn.
func (p *PG) spend(moved int64) {
	if c, limit := p.catch, int64(0); c.offer == nil {
		if c.rank > 0 {
			limit = p.m.Settings.RecoveryLimit
		}
		p.cfg.Recovery.spend(p.id, moved, limit)
	}
}

func (p *PG) shortOfSpace(s *Step) {
	s.note(ShortOfSpace, p.standing.Promised, p.catch.source)
	p.catch.retryAt, p.catch.noRoom = s.Now+p.cfg.Repeat, true
}

// size is about what the message took on the wire.
func (m *Pulled) size() (n int64) {
	const overhead = 24
	for i := range m.Pieces {
		c := &m.Pieces[i].Copy
		n += overhead + int64(len(c.Key.Name)+8*len(c.Effects)) + stored(c.Effects)
	}
	for _, l := range m.Listed {
		n += overhead + int64(len(l.Key.Name))
	}
	return n
}

// store writes pieces, and reports false if they did not all fit.
func (p *PG) store(wants []Want, pieces []Piece) (fits bool) {
	c := p.catch
	var unfinished []Want
	fits = true
	for i := range pieces {
		w, piece := wants[i], &pieces[i]
		if piece.Same {
			continue
		}
		if !fits || !piece.answers(w) || !p.follows(w, piece) {
			unfinished = append(unfinished, w)
			continue
		}
		if slices.ContainsFunc(piece.Copy.Effects, func(e object.Effect) bool { return e.Kind == object.Lost }) {
			p.noteHole()
		}
		// A join holds up clients, so it may use the reserve. A learner can wait.
		t, err := p.disk.Copy(&piece.Copy, c.offer != nil)
		if err != nil {
			fits, unfinished = false, append(unfinished, w)
			continue
		}
		p.copied = t
		keep := piece.Copy.Keep
		if p.notePin(keep.Set, keep.Pin); piece.goesOn() || keep.Pin != 0 {
			unfinished = append(unfinished, Want{Key: w.Key, Since: max(w.Since, keep.Made), Page: piece.Next})
		}
	}
	rest := c.missing[len(pieces)-len(unfinished):]
	copy(rest, unfinished)
	c.missing = rest
	return fits
}

// goesOn reports whether more pages of the piece's version follow.
func (piece *Piece) goesOn() bool {
	return piece.Copy.Mode == object.CopyFirst || piece.Copy.Mode == object.CopyNext
}

// answers reports whether the piece meets the preconditions that w set for it.
func (piece *Piece) answers(w Want) bool {
	switch mode := piece.Copy.Mode; {
	case piece.Copy.Key != w.Key:
		return false
	case mode == object.CopyDelta:
		return w.Have != 0
	case mode == object.CopyDerived:
		return w.Newest.Snap != 0
	case mode == object.CopyNext || mode == object.CopyLast:
		return w.Page.Base != 0
	}
	return true
}

// join takes the offered log in one transaction. Until then this copy's own log
// was whole, so an attempt that dies takes no acknowledged write with it.
func (p *PG) join(s *Step) {
	c := p.catch
	m := c.offer
	w := &object.Rewrite{
		Keep: c.keep, Pending: c.entries,
		Standing: object.Standing{Promised: m.Ballot, Joined: m.Ballot, Complete: true, Seat: m.Seat},
	}
	if p.applied < m.Applied.Seq {
		// The entries that it skips would have recorded their results.
		w.History, w.Results = m.History[p.applied-m.Tail.Seq:], m.Results.Clone()
	}
	t, err := p.rewrite(w)
	if err != nil {
		p.shortOfSpace(s)
		return
	}
	p.catch = nil
	p.after(t, func(s *Step) { p.tellJoined(s, c.source, m.Ballot) })
}

// tellJoined answers the primary, which is the source unless it is this copy.
func (p *PG) tellJoined(s *Step, source rados.OSDID, ballot rados.Ballot) {
	if p.lead != nil && p.lead.ballot == ballot {
		source = p.cfg.Self
	}
	p.send(s, source, &Joined{ballot})
}
