package monstate

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// holdings has the OSDs' copies by PG, each list in the order of the OSDs.
type holdings map[rados.PGID][]holding

type holding struct {
	monproto.Copy
	osd rados.OSDID
}

func indexCopies(m *clustermap.Map, copies map[rados.OSDID][]monproto.Copy) holdings {
	h := holdings{}
	for _, osd := range m.OSDs {
		for _, c := range copies[osd.ID] {
			h[c.PG] = append(h[c.PG], holding{c, osd.ID})
		}
	}
	return h
}

// covering lists the copies of a PG, and of those that have yet to split into it.
func (h holdings) covering(id rados.PGID) []holding {
	list := slices.Clone(h[id])
	for whole := id; whole.Bits > 0; {
		whole = whole.Whole()
		for _, c := range h[whole] {
			c.Seat = seatWithin(c.Seat, whole.Bits, id)
			list = append(list, c)
		}
	}
	return list
}

// begunFilling reports whether any copy shows that the PG has had a write.
func (h holdings) begunFilling(id rados.PGID) bool {
	return slices.ContainsFunc(h.covering(id), func(c holding) bool { return c.Applied > 0 })
}

// merged lists the copies that a merge has made or will make, and no ballot has confirmed.
func (h holdings) merged(id rados.PGID) []holding {
	list := keep(h[id], func(c holding) bool { return c.Merged.Set })
	if id.Bits == clustermap.MaxPGBits {
		return list
	}
	halves := id.Halves()
	for _, lower := range h[halves[0]] {
		for _, upper := range h[halves[1]] {
			if lower.osd == upper.osd && lower.Complete && upper.Complete {
				lower.Promised, lower.Holed = max(lower.Promised, upper.Promised), max(lower.Holed, upper.Holed)
				lower.Merged = pgrecord.Halves{Set: true, Lower: lower.Applied, Upper: upper.Applied}
				lower.Seat = lower.Seat.Merge(upper.Seat)
				list = append(list, lower)
			}
		}
	}
	return list
}

// record makes the complete copies that joined the latest ballot a PG's members.
// Whoever joins a ballot has every write that was acknowledged before it. With
// W at 1, peering hears all of them, and takes the longest log. No primary is
// named, so that every lease is waited out.
func (h holdings) record(id rados.PGID) (r pgrecord.Record) {
	var applied uint64
	for _, c := range h.covering(id) {
		if r.Holed = max(r.Holed, c.Holed); !c.Complete || c.Joined == 0 || c.Joined < r.Ballot {
			continue
		}
		if c.Joined > r.Ballot {
			r.Ballot, r.Members, applied = c.Joined, nil, 0
		}
		r.Members, applied = append(r.Members, c.osd), max(applied, c.Applied)
	}
	// A log goes on above both halves after a merge. So halves that reach as far
	// as every whole copy are the newer.
	joined := r.Ballot
	for _, c := range h.merged(id) {
		sum, best := c.Merged.Lower+c.Merged.Upper, r.Merged.Lower+r.Merged.Upper
		if c.Promised < joined || max(c.Merged.Lower, c.Merged.Upper) < applied || r.Merged.Set && sum < best {
			continue
		}
		if c.Merged != r.Merged {
			r.Ballot, r.Members, r.Merged = 0, nil, c.Merged
		}
		// No higher than the ballot of the merge itself, under which it may yet be confirmed.
		r.Ballot = max(r.Ballot, c.Promised+1)
		r.Members, r.Holed = append(r.Members, c.osd), max(r.Holed, c.Holed)
	}
	if r.Ballot != 0 {
		r.Primary, r.W = rados.NoOSD, 1
	}
	return r
}

// leastQuorum is the fewest OSDs that have acknowledged a write under a ballot, or a later one.
func leastQuorum(pool *clustermap.Pool, ballot rados.Ballot) int {
	if pool.LeastMinSize != 0 && ballot <= pool.RaisedAfter {
		return min(pool.LeastMinSize, pool.MinSize)
	}
	return pool.MinSize
}

// sure reports whether r, as record made it, has every acknowledged write though some OSDs are absent.
func (h holdings) sure(pool *clustermap.Pool, id rados.PGID, r pgrecord.Record, absent int) bool {
	w := leastQuorum(pool, r.Ballot)
	// A write was on w OSDs. One of those may have been rebuilt since, so
	// the copies found must also be a quorum for peering. And a copy may have
	// become a learner under a later ballot, which only an absent OSD has joined.
	return absent == 0 || absent < w && len(r.Members) > pool.Size-w &&
		!slices.ContainsFunc(h.covering(id), func(c holding) bool { return c.Joined == 0 && !c.Merged.Set && c.Promised > r.Ballot })
}

// widen adds the copies of the ballots before, until r has some number of members.
// The latest ballot may have died when only its primary had joined, and the others
// would then drop their pending entries, as learners.
func (h holdings) widen(id rados.PGID, r pgrecord.Record, members int) pgrecord.Record {
	copies := keep(h.covering(id), func(c holding) bool { return c.Complete && c.Joined > 0 && c.Promised >= r.Void })
	slices.SortStableFunc(copies, func(a, b holding) int { return cmp.Compare(b.Joined, a.Joined) })
	var tail uint64
	for _, c := range copies {
		switch {
		case r.Merged.Set || c.Joined < r.Ballot && len(r.Members) >= members:
		case slices.Contains(r.Members, c.osd):
			tail = max(tail, c.Tail)
		case c.Applied >= tail: // Peering cannot level a member that the log does not reach.
			r.Ballot, r.Members, tail = c.Joined, append(r.Members, c.osd), max(tail, c.Tail)
		}
	}
	return r
}

// seated turns r, as record made it, into the record of an erasure-coded PG, or the
// zero Record if too few shards are left.
//
// An active ballot has been joined by enough shards to decode. So if the latest has not,
// it died, and the copies of the ballots before count too. All of them have the same log
// as far as the shortest, which peering takes once it has heard every one. widened says
// that there are such copies, which are out of date if the ballot did not die.
func (h holdings) seated(id rados.PGID, r pgrecord.Record, data int) (_ pgrecord.Record, widened bool) {
	if r.Ballot == 0 {
		return r, false
	}
	copies := keep(h.merged(id), func(c holding) bool { return c.Merged == r.Merged })
	if !r.Merged.Set {
		copies = keep(h.covering(id), func(c holding) bool { return c.Complete && c.Joined > 0 })
		slices.SortStableFunc(copies, func(a, b holding) int { return cmp.Compare(b.Joined, a.Joined) })
	}
	r.Data, r.Members = data, nil
	for _, c := range copies {
		if !r.Merged.Set && c.Joined < r.Ballot {
			if r.Copies() >= data {
				break
			}
			r.Ballot, widened = c.Joined, true
		}
		r.Members, r.Seats = append(r.Members, c.osd), append(r.Seats, c.Seat)
	}
	if r.W = len(r.Members); r.Copies() < data {
		return pgrecord.Record{Void: r.Void, Holed: r.Holed}, widened
	}
	return r, widened
}
