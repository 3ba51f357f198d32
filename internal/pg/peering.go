package pg

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// review is the primary's round of everything that depends on the map or the time.
func (p *PG) review(s *Step) {
	if l := p.lead; l != nil {
		l.add(p.m.Placement(p.id))
		if l.epoch < p.m.GapTo { // Recovered monitors have made a record of their own.
			p.again = true
		}
		for _, id := range l.record.Members {
			// It was wiped or given up, so the monitors have rewritten the record.
			if osd := p.m.OSD(id); osd != nil && osd.Floor >= l.ballot {
				p.again = true
			}
		}
		p.again = p.again || p.hasTwins()
		p.prepare(s)
		p.progress(s)
	}
	if p.serving() {
		p.reviewMembers(s)
		p.reviewLearners(s)
		p.tendFollowers(s)
		p.tendCopies(s)
		p.thaw(s)
		p.runHeld(s)
		p.tendSeal(s)
	}
	if (p.lead == nil || p.again) && !p.beginning && s.Now >= p.beginAt && p.m.Epoch >= p.beginFrom {
		// The old ballot serves on until the answer comes, which without a quorum
		// of monitors may be long.
		p.beginning = true
		s.Begins = append(s.Begins, Begin{p.id})
	}
}

// Begun passes on the monitors' answer to a Begin.
func (p *PG) Begun(s *Step, epoch rados.Epoch, b monproto.Begun) {
	p.beginning, p.beginAt = false, s.Now+p.cfg.Resend
	if b.Code != rados.OK {
		p.beginFrom = epoch
		return
	}
	if !p.primary || b.Ballot <= p.standing.Promised {
		return
	}
	p.resign(s)
	if b.Record.Ballot != p.watches.ballot { // Someone else may have served since.
		p.watches = watches{}
	}
	p.lead = &leader{ballot: b.Ballot, epoch: epoch, record: b.Record, void: b.Record.Void, peers: []*peer{{id: p.cfg.Self}}}
	p.lead.add(b.Record.Members)
	p.lead.progressAt = s.Now
	s.note(Peering, b.Ballot, rados.NoOSD)
	p.scrubbed = max(p.scrubbed, b.Scrubbed)
	p.sendPrepare(s, p.lead.peers[0])
	p.review(s)
}

// prepare asks those for a promise who may have a part in this ballot.
func (p *PG) prepare(s *Step) {
	l := p.lead
	for _, f := range l.others() {
		if f.promise != nil || f.sentAt != 0 && s.Now < f.sentAt+p.cfg.Resend || !p.m.Up(f.id) {
			continue
		}
		if p.placed(f) || l.phase <= gathering && l.inRecord(f) {
			p.sendPrepare(s, f)
		}
	}
}

func (p *PG) sendPrepare(s *Step, f *peer) {
	l := p.lead
	m := &Prepare{Ballot: l.ballot}
	if !l.inRecord(f) {
		m.Void = l.void
	}
	if l.record.Merged.Set {
		m.Merged, m.MergedIn = l.record.Merged, l.record.Ballot
	}
	f.sentAt = s.Now
	p.send(s, f.id, m)
}

func (p *PG) onResigned(s *Step, m *Resigned) {
	if p.resigned = max(p.resigned, m.Ballot); p.primary {
		p.review(s)
	}
}

func (p *PG) placed(f *peer) bool { return slices.Contains(p.m.Placement(p.id), f.id) }

func (p *PG) isShunned(s *Step, f *peer) bool { return s.Now < p.shunned[f.id] }

// leaveOut gives up on a ballot that f holds up.
func (p *PG) leaveOut(s *Step, f *peer) {
	if !p.again {
		s.note(LeftOut, p.lead.ballot, f.id)
	}
	p.shunned[f.id], p.again = s.Now+p.cfg.Shun, true
}

func (p *PG) onPromise(s *Step, from rados.OSDID, m *Promise) {
	l, f := p.leading(m.Ballot, from)
	if f == nil || f.promise != nil {
		return
	}
	f.promise, f.space.room, f.seat = m, m.Room, m.State.Seat
	if m.Granted > 0 {
		l.leaseEnds = max(l.leaseEnds, s.Now+m.Granted)
	}
	p.review(s)
}

func (p *PG) onRefuse(s *Step, from rados.OSDID, m *Refuse) {
	_, f := p.leading(m.Ballot, from)
	switch {
	case p.lead == nil || p.lead.ballot != m.Ballot:
		return
	case f != nil && f.role == learner:
		// Most likely it has restarted. If it has promised a rival, it refuses the
		// next Prepare too.
		p.dismiss(s, f)
	default:
		p.again = true
	}
	if from != p.cfg.Self {
		p.review(s)
	}
}

func (p *PG) onJoined(s *Step, from rados.OSDID, m *Joined) {
	if _, f := p.leading(m.Ballot, from); f != nil && f.role == member && !f.joined {
		f.joined, f.offer = true, nil
		p.review(s)
	}
}

// progress takes an attempt through as many phases as it can.
func (p *PG) progress(s *Step) {
	l := p.lead
	if l.phase == promising {
		p.choose(s)
	}
	if l.phase == sourcing {
		p.levelSelf(s)
	}
	if l.phase == gathering {
		p.gather(s)
	}
	if l.phase == levelling {
		p.levelMembers(s)
	}
	if l.phase == activated && p.m.Epoch >= l.epoch {
		p.serve(s)
	}
}

// choose picks the log that has every acknowledged write.
func (p *PG) choose(s *Step) {
	l := p.lead
	self := l.peers[0]
	if self.promise == nil {
		return
	}
	best := self
	if p.code != nil {
		if !p.chooseShortest() {
			return
		}
	} else if l.record.Ballot != 0 {
		voters := l.those(l.votes)
		if len(voters) < l.record.PeeringQuorum() {
			return
		}
		voters = p.withoutBadSources(voters)
		// The first of equals wins, which is the primary if it can be.
		best = slices.MaxFunc(voters, func(a, b *peer) int {
			x, y := &a.promise.State, &b.promise.State
			return cmp.Or(cmp.Compare(x.Joined, y.Joined), cmp.Compare(x.Last.Seq, y.Last.Seq))
		})
		if p.awaitsBetterSource(s, best) {
			return
		}
	}
	l.phase, l.source, l.progressAt = sourcing, best, s.Now
	self.role, best.sentAt = member, 0
}

func (p *PG) levelSelf(s *Step) {
	l := p.lead
	switch source := l.source; {
	case l.peers[0].joined:
		l.phase, l.progressAt = gathering, s.Now
		if source.id != p.cfg.Self {
			delete(p.badSources, p.cfg.Self)
		}
	case !p.m.Up(source.id):
		p.again = true
	case source.id != p.cfg.Self && s.Now > l.progressAt+p.cfg.Patience:
		p.badSources[source.id] = s.Now
		p.leaveOut(s, source)
	case p.catch == nil && !p.joined() && (source.sentAt == 0 || s.Now >= source.sentAt+p.cfg.Resend):
		if source.sentAt = s.Now; p.code != nil {
			p.send(s, source.id, p.shortenOwnLog())
		} else {
			p.send(s, source.id, &Ask{l.ballot, p.stateToLevel()})
		}
	}
}

// gather settles the new members. The primary now has the chosen log, and is
// the source for all of them.
func (p *PG) gather(s *Step) {
	l := p.lead
	missing := false
	for _, f := range l.others() {
		if f.promise != nil {
			// Whatever anyone has applied is committed. Nobody may be ahead of its source.
			p.apply(min(f.promise.State.Applied.Seq, p.last))
		} else if p.m.Up(f.id) && !p.isShunned(s, f) && (p.placed(f) || l.inRecord(f)) {
			missing = true
		}
	}
	if missing && s.Now < l.progressAt+p.cfg.Grace {
		return
	}
	if p.code != nil && p.shortenFurther(s) {
		return
	}
	members := p.pickMembers(s)
	if p.count(members) < p.pool.MinSize {
		// Serving with fewer would make the loss of one of them fatal, so new
		// copies are filled first.
		p.reviewLearners(s)
		p.tendFollowers(s)
		return
	}
	l.phase, l.proposal = levelling, pgrecord.Record{Ballot: l.ballot, Primary: p.cfg.Self, W: p.pool.WriteQuorum(len(members))}
	if p.code != nil {
		l.proposal.Data, l.proposal.Seats = p.code.Data, seatsOf(members)
	}
	for _, f := range l.others() {
		if f.role == learner {
			p.dismiss(s, f)
		}
	}
	for _, f := range members {
		l.proposal.Members = append(l.proposal.Members, f.id)
		if f.id != p.cfg.Self {
			f.role, f.offer, f.waitingSince, f.sentAt = member, p.memberOffer(f), s.Now, 0
			f.acked, f.applied, f.told = p.last, p.applied, p.applied
		}
	}
}

// pickMembers returns the copies that can join without holding clients up for
// long: placement's in order, then the record's others until those are not needed.
func (p *PG) pickMembers(s *Step) []*peer {
	l := p.lead
	fit := func(f *peer) bool {
		if f.id == p.cfg.Self {
			return true
		}
		if f.promise == nil || f.round != 0 || !p.m.Up(f.id) || !p.reaches(f.promise.State) {
			return false
		}
		st := &f.promise.State
		return l.votes(f) || slices.Contains(p.ready, f.id) || st.Applied.Seq == p.applied
	}
	fitting := l.those(func(f *peer) bool { return fit(f) && (f.id == p.cfg.Self || l.inRecord(f) || p.placed(f)) })
	if p.code != nil {
		fitting = p.seat(s, fitting)
	}
	var placed, others, shunned []*peer
	for _, id := range p.m.Placement(p.id) {
		if f := l.peer(id); slices.Contains(fitting, f) && !p.isShunned(s, f) {
			placed = append(placed, f)
		}
	}
	whole := p.count(placed) >= p.pool.Size
	for _, f := range fitting {
		switch {
		case slices.Contains(placed, f):
		case f.id == p.cfg.Self:
			others = append(others, f)
		case whole:
		case p.isShunned(s, f):
			shunned = append(shunned, f)
		default:
			others = append(others, f)
		}
	}
	members := slices.Concat(placed, others)
	for ; len(shunned) > 0 && p.count(members) < p.pool.MinSize; shunned = shunned[1:] {
		members = append(members, shunned[0])
	}
	return members
}

func (p *PG) levelMembers(s *Step) {
	l := p.lead
	level := true
	for _, f := range l.others() {
		if f.role != member || f.joined {
			continue
		}
		level = false
		switch {
		case !p.m.Up(f.id):
			p.again = true
		case s.Now > f.waitingSince+p.cfg.Patience:
			p.leaveOut(s, f)
		case f.sentAt == 0 || s.Now >= f.sentAt+p.offerInterval(f.offer):
			f.sentAt = s.Now
			p.send(s, f.id, f.offer)
		}
	}
	if !level {
		return
	}
	// Only the record's primary can hold a lease, and its word ends it.
	old := l.peer(l.record.Primary)
	if ended := l.record.Ballot == 0 || p.resigned == l.record.Ballot || old != nil && old.promise != nil; !ended && s.Now < l.leaseEnds {
		return
	}
	l.phase, l.proposal.Holed = proposing, p.holed()
	s.Proposals = append(s.Proposals, Proposal{p.id, l.proposal})
}

func (p *PG) offerInterval(m *Offer) Time {
	if len(m.History) > p.cfg.PageItems {
		return p.cfg.Repeat
	}
	return p.cfg.Resend
}

// Activated passes on the monitors' answer to a Proposal.
func (p *PG) Activated(s *Step, ballot rados.Ballot, code rados.Code) {
	l := p.lead
	if l == nil || l.ballot != ballot || l.phase != proposing {
		return
	}
	if code == rados.OK {
		l.phase, l.record = activated, l.proposal
	} else {
		p.again = true
	}
	p.review(s)
}

// serve starts the active phase. Every member has the whole log, so it is committed.
func (p *PG) serve(s *Step) {
	l := p.lead
	p.apply(p.last)
	l.phase, l.pipeline = active, pipeline{requests: map[requestID]*slot{}, objects: map[object.Key]*slot{}, lanes: map[object.Key]*lane{}}
	p.ready, p.beginAt, p.watches.ballot = nil, 0, l.ballot
	clear(p.badSources)
	if p.forget.at == 0 {
		p.forget = forgetMark{p.applied, s.Now}
	}
	s.note(Active, l.ballot, rados.NoOSD)
}
