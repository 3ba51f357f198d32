package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// reviewMembers asks for a new ballot if this one's members are not the right ones.
func (p *PG) reviewMembers(s *Step) {
	l := p.lead
	live := l.those(func(f *peer) bool { return f.role == member && p.m.Up(f.id) })
	placed, extra := 0, false
	for _, f := range l.peers {
		switch {
		case f.role != member:
		case !p.placed(f):
			extra = extra || f.id != p.cfg.Self
		case p.m.Up(f.id):
			placed++
		}
	}
	enough := max(p.pool.MinSize, l.record.PeeringQuorum())
	n := len(l.record.Members)
	if len(live) < n && p.count(live) >= enough || extra && placed >= p.pool.Size || l.record.Copies() < p.pool.MinSize || l.record.W != p.pool.WriteQuorum(n) {
		p.again = true
	}
	for _, f := range l.others() {
		if f.role != member || !p.m.Up(f.id) || !p.lagging(s, f) {
			continue
		}
		if rest := slices.DeleteFunc(slices.Clone(live), func(o *peer) bool { return o == f }); p.count(rest) >= enough {
			p.leaveOut(s, f)
			live = rest
		}
	}
}

// rank says how urgent a PG's recovery is: one more than the members that it could lose.
func (p *PG) rank() int {
	if p.code == nil {
		return p.liveMembers()
	}
	return max(1, p.lead.record.Count(p.m.Up)-p.code.Data+1)
}

func (p *PG) liveMembers() (n int) {
	for _, f := range p.lead.peers {
		if f.role == member && p.m.Up(f.id) {
			n++
		}
	}
	return n
}

// owes reports whether the leader waits for anything from f.
func (p *PG) owes(f *peer) bool {
	return !f.joined || f.echo < f.probed || p.serving() && f.acked < p.last
}

// lagging reports whether f has stopped answering, or is so far behind the
// quorum that its backlog holds up clients.
func (p *PG) lagging(s *Step, f *peer) bool {
	if p.owes(f) && s.Now > f.waitingSince+p.cfg.Patience {
		return true
	}
	if !p.serving() || f.acked >= p.applied || !s.Pressed && !p.windowFull() {
		return false
	}
	return s.Now > p.lead.slot(f.acked+1).committedAt+p.cfg.Crowding
}

// reviewLearners starts on placement's copies that are not members, and gives
// up on those that are gone or do not keep up.
func (p *PG) reviewLearners(s *Step) {
	l := p.lead
	for _, f := range l.others() {
		wanted := p.placed(f) && p.m.Up(f.id)
		switch {
		case f.role == learner && (!wanted || p.seatFor(f, f.seat) != f.seat):
			p.dismiss(s, f)
		case f.role == learner && p.lagging(s, f):
			s.note(LeftOut, l.ballot, f.id)
			p.shunned[f.id] = s.Now + p.cfg.Shun
			p.dismiss(s, f)
		case f.role != outsider || !wanted || f.promise == nil || p.isShunned(s, f):
		case !l.votes(f): // A learner loses its vote, which the record may still need.
			from, seat := p.learnerTail(f.promise.State), p.seatFor(f, f.promise.State.Seat)
			if seat == "" && p.code != nil {
				continue
			}
			if p.applied-from > p.cfg.LogClean {
				if _, ok := p.cfg.Starts.take(s.Now, p.id, p.rank(), 0, p.cfg); !ok {
					continue
				}
			}
			p.unready(f) // It may have lost its copy since an earlier ballot found it level.
			round := p.stamp(s)
			*f = peer{
				id: f.id, promise: f.promise, role: learner, seat: seat, round: round, offer: p.learnerOffer(round, from, seat),
				progress: Progress{Unscanned: wholeRange},
				acked:    p.applied, told: p.applied, waitingSince: s.Now,
			}
		}
	}
}

// worthPromoting reports whether a new ballot could do with the learners that are
// level. One that could not would only make the others start again.
func (p *PG) worthPromoting(s *Step) bool {
	if p.lead.phase != gathering {
		return true
	}
	members := p.pickMembers(s)
	for _, f := range p.lead.others() {
		if f.role == learner && slices.Contains(p.ready, f.id) {
			members = append(members, f)
		}
	}
	return p.count(members) >= p.pool.MinSize
}

func (p *PG) dismiss(s *Step, f *peer) {
	f.role, f.promise, f.offer, f.joined = outsider, nil, nil, false
	if p.unready(f); p.serving() {
		p.retire(s)
	}
}

func (p *PG) unready(f *peer) {
	p.ready = slices.DeleteFunc(p.ready, func(id rados.OSDID) bool { return id == f.id })
}

// tendFollowers repeats what may have been lost, and tells an idle PG's
// followers its last commit point.
func (p *PG) tendFollowers(s *Step) {
	for _, f := range p.lead.others() {
		quiet := s.Now - f.sentAt
		switch {
		case f.role == outsider || !p.m.Up(f.id):
		case !f.joined:
			if f.sentAt == 0 || quiet >= p.offerInterval(f.offer) {
				f.sentAt = s.Now
				p.send(s, f.id, f.offer)
			}
		case quiet >= p.cfg.Resend && (f.role == learner || p.owes(f)),
			quiet >= p.cfg.Repeat && f.applied < p.applied, // It may have restarted, and forgotten.
			quiet >= p.cfg.Resend/4 && p.serving() && (f.told < p.applied || len(p.held)+len(p.lead.ready) > 0):
			p.probe(s, f, true)
		}
	}
}

// floor is the lowest durable applied point among the members. A crash can take
// one of them back to it, so the log must reach that far.
func (p *PG) floor() object.Seq {
	floor := p.safe.applied
	for _, f := range p.lead.others() {
		if f.role == member {
			floor = min(floor, f.applied)
		}
	}
	return floor
}

// trimLog keeps more while a copy is missing, which can then catch up from the
// log instead of comparing every object.
func (p *PG) trimLog() {
	if p.applied < p.tail+p.cfg.LogClean+p.cfg.TrimBatch {
		return
	}
	keep := p.cfg.LogClean
	for _, id := range p.m.Placement(p.id) {
		if !slices.Contains(p.lead.record.Members, id) {
			keep = p.cfg.LogDegraded
		}
	}
	if through := min(p.floor(), p.applied-min(p.applied, keep)); through >= p.tail+p.cfg.TrimBatch {
		p.trim(through)
	}
}
