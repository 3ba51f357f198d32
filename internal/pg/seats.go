package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// In an erasure-coded PG each copy has a seat: the shard that it holds. The seats of any
// two members are equal, as they are while a shard moves, or differ for every object.
//
// An entry is committed once all members have it, and no member can pass another's share
// on. So the log that peering takes is the shortest, and everything else that a copy lacks
// is computed from the shards of the record's members.

// count is how many copies peers make. Those with the same shard make one.
func (p *PG) count(peers []*peer) int {
	if p.code == nil {
		return len(peers)
	}
	return pgrecord.CountShards(seatsOf(peers))
}

func seatsOf(peers []*peer) []pgrecord.Seat {
	seats := make([]pgrecord.Seat, len(peers))
	for i, f := range peers {
		seats[i] = f.seat
	}
	return seats
}

// holds reports whether f has its shard of all that is committed, as far as the leader knows.
func (l *leader) holds(f *peer) bool {
	if l.phase == active {
		return f.role == member
	}
	return l.votes(f) || f == l.source
}

// chooseShortest is choose for an erasure-coded PG. The logs of a record's members all
// start one log, whatever ballot they have joined since, and none ends before the commit point.
func (p *PG) chooseShortest() bool {
	l := p.lead
	self := l.peers[0]
	if l.end = self.promise.State.Last; l.record.Ballot == 0 {
		self.seat = p.vacancy(self.seat, nil, nil, nil)
		return true
	}
	voters := l.those(l.votes)
	// Recovered monitors do not know what was committed when their record's ballot began.
	if l.record.Primary == rados.NoOSD && len(voters) < len(l.record.Members) {
		return false
	}
	var committed object.Seq
	for _, f := range voters {
		committed = max(committed, f.promise.State.Applied.Seq)
	}
	// Only after the loss of more OSDs than the code allows can a member be behind.
	voters = slices.DeleteFunc(voters, func(f *peer) bool { return f.promise.State.Last.Seq < committed })
	if !slices.Contains(voters, self) || p.count(voters) < l.record.Data {
		return false
	}
	for _, f := range voters {
		if last := f.promise.State.Last; last.Seq < l.end.Seq {
			l.end = last
		}
	}
	if !p.holds(l.end) {
		return false
	}
	// What the record began with is committed too. A member that joined it may have objects
	// from that far on, and only shards of one version can be combined.
	for committed < l.end.Seq && p.disk.Pending(committed+1).Ballot < l.record.Ballot {
		committed++
	}
	p.apply(committed)
	return true
}

// shortenOwnLog is the offer by which the primary takes the chosen log.
func (p *PG) shortenOwnLog() *Offer {
	l, applied := p.lead, p.disk.State().Applied
	return &Offer{Ballot: l.ballot, Seat: l.peers[0].seat, Common: l.end.Seq, Tail: applied, Applied: applied, Last: l.end}
}

// shortenFurther drops the entries that a member of the record lacks, if it was heard only after
// the choice. They are not committed, and computing its share of them could meet damage that
// its own rows would mend. It reports whether the attempt has to wait for that.
func (p *PG) shortenFurther(s *Step) bool {
	l, end := p.lead, p.last
	for _, f := range l.others() {
		if l.votes(f) && f.promise.State.Last.Seq >= p.applied {
			end = min(end, f.promise.State.Last.Seq)
		}
	}
	if end == p.last {
		return false
	}
	t, err := p.rewrite(&object.Rewrite{Keep: end, Standing: p.standing})
	if err != nil {
		s.note(ShortOfSpace, l.ballot, p.cfg.Self)
		return true
	}
	l.phase, l.peers[0].joined = sourcing, false
	p.after(t, func(s *Step) { p.onJoined(s, p.cfg.Self, &Joined{l.ballot}) })
	return true
}

// memberOffer is the offer by which another copy takes it.
func (p *PG) memberOffer(f *peer) *Offer {
	st, last := f.promise.State, p.disk.State().Last
	if p.code != nil && st.Last.Seq > last.Seq && (p.lead.votes(f) || st.Last.Ballot == last.Ballot) {
		st.Last = last // Its log only goes on from this one.
	}
	m := p.joinOffer(st)
	m.Seat = f.seat
	return m
}

// apart reports whether seat differs from all others, for every object.
func apart(seat pgrecord.Seat, others []pgrecord.Seat) bool {
	return !slices.ContainsFunc(others, func(o pgrecord.Seat) bool { return pgrecord.CountShards([]pgrecord.Seat{seat, o}) < 2 })
}

// suits reports whether a copy can be a member with the seat that it has, beside
// members that stay, and others that leave once placement's copies are complete.
func (p *PG) suits(seat pgrecord.Seat, staying, leaving []pgrecord.Seat) bool {
	return seat.Fits(p.code.Shards()) && apart(seat, staying) && (slices.Contains(leaving, seat) || apart(seat, leaving))
}

// vacancy returns the seat for a copy that has own. Shards that no OSD has come before those
// that only move. claimed are the seats that other copies may want to keep.
func (p *PG) vacancy(own pgrecord.Seat, staying, leaving, claimed []pgrecord.Seat) pgrecord.Seat {
	shards, held := p.code.Shards(), slices.Concat(staying, leaving)
	missing := pgrecord.VacantSeat(shards, held)
	short := missing != "" && pgrecord.CountShards(held) < p.pool.MinSize
	if p.suits(own, staying, leaving) && (!short || apart(own, leaving)) {
		return own
	}
	if seat := pgrecord.VacantSeat(shards, slices.Concat(held, claimed)); seat != "" {
		return seat
	}
	for _, seat := range leaving {
		if !short && apart(seat, staying) && (missing == "" || apart(seat, claimed)) {
			return seat
		}
	}
	return missing
}

// seatFor returns the seat that f is to learn, or none. Unless own is that seat, f starts from nothing.
func (p *PG) seatFor(f *peer, own pgrecord.Seat) pgrecord.Seat {
	if p.code == nil {
		return ""
	}
	l := p.lead
	var staying, leaving, claimed []pgrecord.Seat
	for _, o := range l.peers {
		holds := l.holds(o) && (l.phase == active || p.m.Up(o.id))
		switch placed := p.placed(o); {
		case o == f:
		case holds && p.yields(o, f):
			leaving = append(leaving, o.seat)
		case placed && (holds || o.role == learner):
			staying = append(staying, o.seat)
		case holds:
			leaving = append(leaving, o.seat)
		case placed && o.promise != nil:
			claimed = append(claimed, o.promise.State.Seat)
		case placed:
			claimed = append(claimed, l.record.Seat(o.id))
		}
	}
	return p.vacancy(own, staying, leaving, claimed)
}

// yields reports whether o, and not f, is to learn another shard, though both have the same and o is
// the member. That is so if o was rebuilt with damage, since f may have the only blocks that mend it.
func (p *PG) yields(o, f *peer) bool {
	return o.id != p.cfg.Self && p.placed(o) && o.promise != nil && f.promise != nil &&
		o.seat == f.promise.State.Seat && o.promise.State.Holed > f.promise.State.Holed
}

// seat narrows the copies that could be members to those whose seats go together. The
// record's members keep theirs, and a copy that has never held anything takes a vacant one.
func (p *PG) seat(s *Step, fit []*peer) []*peer {
	l := p.lead
	returning := slices.DeleteFunc(slices.Clone(fit), func(f *peer) bool { return l.votes(f) || !p.placed(f) || p.isShunned(s, f) })
	fit = slices.DeleteFunc(fit, func(o *peer) bool {
		return l.votes(o) && slices.ContainsFunc(returning, func(f *peer) bool { return p.yields(o, f) })
	})
	var seated []*peer
	var staying, leaving []pgrecord.Seat
	take := func(f *peer) {
		if seated = append(seated, f); p.placed(f) {
			staying = append(staying, f.seat)
		} else {
			leaving = append(leaving, f.seat)
		}
	}
	for _, f := range fit {
		if f.id == p.cfg.Self || l.votes(f) {
			take(f)
		}
	}
	for _, blank := range [...]bool{false, true} {
		for _, f := range fit {
			if slices.Contains(seated, f) || blank != (f.promise.State.Seat == "") {
				continue
			}
			if blank {
				f.seat = p.vacancy("", staying, leaving, nil)
			}
			if p.suits(f.seat, staying, leaving) {
				take(f)
			}
		}
	}
	return seated
}

// hasTwins reports whether placement wants two members that have the same shard. One of
// them has to learn another, so the monitors drop it from the record at the next Begin.
func (p *PG) hasTwins() bool {
	l := p.lead
	if p.code == nil {
		return false
	}
	placed := l.those(func(f *peer) bool { return l.holds(f) && p.placed(f) && p.m.Up(f.id) })
	return p.count(placed) < len(placed)
}

// holders lists the copies whose shards the leader can combine.
func (p *PG) holders() []Holder {
	l := p.lead
	if l.sources != nil {
		return l.sources
	}
	var list []Holder
	for _, f := range l.peers {
		if l.holds(f) {
			list = append(list, Holder{f.id, f.seat})
		}
	}
	if l.phase == active {
		l.sources = list
	}
	return list
}
