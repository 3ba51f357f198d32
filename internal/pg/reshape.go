package pg

import (
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// An OSD's copies cover disjoint ranges. Before it lets a PG of a newer map do
// anything, it splits or merges the copies that overlap it. So a promise to a half
// is also the end of its whole on that OSD, and the other way round.

// Move is one split or merge of an OSD's copies.
type Move struct {
	Whole rados.PGID
	Split bool
}

// Moves lists what makes a copy of id out of those that an OSD has, none of which
// is id itself or has more bits than finest. A half that a merge lacks counts as empty.
func Moves(id rados.PGID, finest uint8, has func(rados.PGID) bool) (moves []Move) {
	for whole := id; whole.Bits > 0; {
		whole = whole.Whole()
		if moves = append(moves, Move{whole, true}); has(whole) {
			slices.Reverse(moves)
			return moves
		}
	}
	moves = nil
	var gather func(rados.PGID) bool
	gather = func(id rados.PGID) bool {
		if found := has(id); found || id.Bits >= finest {
			return found
		}
		halves := id.Halves()
		lower, upper := gather(halves[0]), gather(halves[1])
		if lower || upper {
			moves = append(moves, Move{Whole: id})
		}
		return lower || upper
	}
	gather(id)
	return moves
}

// Split ends p, which has seen a map without it, and returns its halves.
func (p *PG) Split() (halves [2]*PG) {
	p.end()
	ids := p.id.Halves()
	disks, t := p.disk.Split([2]object.Standing{standingOf(ids, 0, p.standing), standingOf(ids, 1, p.standing)})
	for i := range halves {
		halves[i] = heir(ids[i], disks[i], t, p.cfg)
		halves[i].granted = p.granted // The whole's primary may still count on it.
	}
	return halves
}

// standingOf returns a half's part of its whole's standing.
func standingOf(halves [2]rados.PGID, i int, st object.Standing) object.Standing {
	half := halves[i]
	st.Merged, st.Seat = pgrecord.Halves{}, st.Seat.Half(i)
	if !half.Contains(st.Cursor.Hash) {
		st.Backfill, st.Cursor = st.Backfill && st.Cursor.Hash < half.Start, object.Key{}
	}
	return st
}

// Merge ends two halves, which have seen a map without them, and returns their whole.
// That copy counts for nothing until a Prepare shows that both were level: see confirmMerge.
func Merge(lower, upper *PG) *PG {
	lower.end()
	upper.end()
	a, b := lower.standing, upper.standing
	st := object.Standing{Promised: max(a.Promised, b.Promised), Backfill: true, Holed: max(a.Holed, b.Holed), Seat: a.Seat.Merge(b.Seat)}
	if a.Complete && b.Complete {
		st.Merged = pgrecord.Halves{Set: true, Lower: uint64(lower.applied), Upper: uint64(upper.applied)}
	}
	disk, t := lower.disk.Merge(upper.disk, object.Pos{Seq: max(lower.applied, upper.applied)}, st)
	return heir(lower.id.Whole(), disk, t, lower.cfg)
}

// confirmMerge completes a copy whose halves ended where the record says. Its log starts
// above both, so that no name sees a version twice, and no older copy overlaps it.
func (p *PG) confirmMerge(m *Prepare) error {
	if !m.Merged.Set || m.Merged != p.standing.Merged {
		return nil
	}
	_, err := p.rewrite(&object.Rewrite{
		Keep: p.applied, Restart: &object.Pos{Ballot: m.MergedIn, Seq: p.applied + 1},
		Standing: object.Standing{Promised: m.Ballot, Joined: m.MergedIn, Complete: true},
	})
	return err
}

// heir returns a PG that comes to be with ticket t.
func heir(id rados.PGID, disk object.Disk, t object.Ticket, cfg *Config) *PG {
	p := New(id, disk, cfg)
	p.safe, p.marks, p.copied = ends{}, []mark{{t, p.ends}}, t
	return p
}

// end gives back what p holds of its OSD.
func (p *PG) end() {
	if p.primary {
		panic("pg: a PG that still leads is to split or merge")
	}
	p.unfollow()
	p.dropUnsettled(math.MaxInt64)
	for _, pacer := range []*Pacer{p.cfg.Recovery, p.cfg.Scrubs, p.cfg.Trims, p.cfg.Starts} {
		pacer.spend(p.id, 0, 0)
	}
}
