package monstate

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// maxSplitCopies bounds the copies of one pool that a step of a split leaves on an
// OSD. A larger split lets the new PGs move away in between.
const maxSplitCopies = 2048

// Reshape takes a pool that still has 1<<PGBits PGs a step towards its target:
// it splits them, or begins an attempt to merge them.
type Reshape struct {
	Pool   rados.PoolID
	PGBits uint8
}

// seal is what a PG's primary reported when it stopped for a merge.
type seal struct {
	Ballot rados.Ballot
	Last   uint64
}

// setPGs returns pool, bound for 1<<bits PGs. Reshape takes it there in steps.
func setPGs(pool clustermap.Pool, bits uint8) clustermap.Pool {
	if pool.PendingBits = int8(bits) - int8(pool.PGBits); pool.PendingBits >= 0 {
		pool.MergeEpoch = 0
	}
	return pool
}

// Reshape refuses where CheckReshape does.
func (s *State) Reshape(req Reshape) (rados.Epoch, error) {
	old := s.m.Pool(req.Pool)
	if old == nil || old.PGBits != req.PGBits || old.PendingBits == 0 || old.MergeEpoch != 0 {
		return s.m.Epoch, nil
	}
	if err := s.CheckReshape(old); err != nil {
		return 0, err
	}
	pool := *old
	if pool.PendingBits < 0 {
		s.setMergeEpoch(pool, s.m.Epoch+1)
		return s.m.Epoch, nil
	}
	s.commitShape(s.split(pool, max(1, s.splitStep(&pool))))
	return s.m.Epoch, nil
}

// split returns a pool and its PGs as they are once it has taken some of its pending bits.
func (s *State) split(pool clustermap.Pool, bits int8) (clustermap.Pool, []pgState) {
	pool.PGBits, pool.PendingBits = pool.PGBits+uint8(bits), pool.PendingBits-bits
	pgs := make([]pgState, pool.PGs())
	for i := range pgs {
		pgs[i] = s.pgs[pool.ID][i>>bits].part(pool.PG(i), 1<<bits)
	}
	return pool, pgs
}

// CheckReshape says what a pool's next split or merge waits for. Its errors match rados.Guard.
func (s *State) CheckReshape(pool *clustermap.Pool) error {
	pgs := s.pgs[pool.ID]
	waits := func(i int, what string) error {
		return rados.Errorf(rados.Guard, "PG %v %s", pool.PG(i), what)
	}
	crowded := pool.PendingBits > 0 && s.splitStep(pool) == 0
	for i := range pgs {
		r := &pgs[i].Record
		down := slices.DeleteFunc(slices.Clone(r.Members), s.m.Up)
		switch {
		case r.Merged.Set, pool.PendingBits < 0 && r.Ballot == 0:
			return waits(i, "has yet to peer")
		case crowded && len(r.Members) > 0 && !sameSet(r.Members, s.m.Placement(pool.PG(i))):
			return waits(i, "has yet to move")
		case pool.PendingBits > 0:
		case len(down) > 0:
			return waits(i, "waits for "+NameOSDs(down))
		case i%2 == 1 && !alike(pgs[i-1].Record, *r):
			return waits(i, fmt.Sprintf("has yet to be on the same OSDs as PG %v", pool.PG(i-1)))
		}
	}
	return nil
}

// splitStep is how many of its pending bits a pool can take at once.
func (s *State) splitStep(pool *clustermap.Pool) int8 {
	copies, most := map[rados.OSDID]int{}, 0
	for _, pg := range s.pgs[pool.ID] {
		for _, id := range pg.Record.Members {
			copies[id]++
			most = max(most, copies[id])
		}
	}
	bits := pool.PendingBits
	for bits > 0 && most<<bits > maxSplitCopies {
		bits--
	}
	return bits
}

// alike reports whether two PGs can merge. They need not give an OSD the same shard, but
// none may be held twice: the members of the whole must hold the same shards or different ones.
func alike(a, b pgrecord.Record) bool {
	return a.W == b.W && sameSet(a.Members, b.Members) && a.Copies() == len(a.Members) && b.Copies() == len(b.Members)
}

// seatWithin returns what is left in a part of the seat in a PG of so many bits.
func seatWithin(seat pgrecord.Seat, wholeBits uint8, part rados.PGID) pgrecord.Seat {
	for bit := wholeBits; bit < part.Bits; bit++ {
		seat = seat.Half(int(part.Start >> (63 - bit) & 1))
	}
	return seat
}

// part returns the state of one of the n PGs that pg splits into. No ballot that
// was begun can activate it.
func (pg pgState) part(id rados.PGID, n int64) pgState {
	pg.Begun, pg.Sealed = pg.Record.Ballot, nil
	pg.Record.Seats = slices.Clone(pg.Record.Seats)
	for i, seat := range pg.Record.Seats {
		pg.Record.Seats[i] = seatWithin(seat, id.Bits-uint8(bits.TrailingZeros64(uint64(n))), id)
	}
	if pg.Scrub == nil {
		return pg
	}
	whole := pg.Scrub.Result
	// Damage that was only counted may be in any part.
	r := monproto.ScrubResult{Round: whole.Round, Objects: whole.Objects / n, Bytes: whole.Bytes / n, Damaged: whole.Damaged - int64(len(whole.Damage))}
	for _, d := range whole.Damage {
		if id.Contains(rados.HashName(d.Namespace, d.Name)) {
			r.Damage, r.Damaged = append(r.Damage, d), r.Damaged+1
		}
	}
	pg.Scrub = &Scrub{Result: r, At: pg.Scrub.At}
	return pg
}

func (s *State) commitShape(pool clustermap.Pool, pgs []pgState) {
	inc := s.increment()
	inc.Pools, s.pgs[pool.ID] = []clustermap.Pool{pool}, pgs
	if err := s.commit(inc); err != nil {
		panic("monstate: a split or merge made the map invalid: " + err.Error())
	}
}

func (s *State) setMergeEpoch(pool clustermap.Pool, epoch rados.Epoch) {
	pool.MergeEpoch = epoch
	inc := s.increment()
	inc.Pools = []clustermap.Pool{pool}
	s.advance(inc)
}

// callOffMerge ends the attempt that a pool is in, if any.
func (s *State) callOffMerge(id rados.PoolID) {
	if pool := s.m.Pool(id); pool.MergeEpoch != 0 {
		s.setMergeEpoch(*pool, 0)
	}
}

// Seal notes PGs that have stopped, and merges each pool in which all have.
func (s *State) Seal(from rados.OSDID, req monproto.Seal) {
	var pools []rados.PoolID
	for _, sealed := range req.PGs {
		_, pg, code := s.pg(sealed.PG)
		if code != rados.OK || sealed.Ballot == 0 || sealed.Ballot != pg.Record.Ballot || from != pg.Record.Primary {
			continue
		}
		if pg.Sealed = (&seal{sealed.Ballot, sealed.Last}); !pg.stopped() {
			s.callOffMerge(sealed.PG.Pool)
		}
		if !slices.Contains(pools, sealed.PG.Pool) {
			pools = append(pools, sealed.PG.Pool)
		}
	}
	for _, id := range pools {
		s.merge(*s.m.Pool(id))
	}
}

// stopped reports whether nobody serves the PG, or can without a new Begin.
func (pg pgState) stopped() bool {
	return pg.Sealed != nil && pg.Sealed.Ballot == pg.Record.Ballot && pg.Sealed.Ballot == pg.Begun
}

func (s *State) merge(pool clustermap.Pool) {
	halves := s.pgs[pool.ID]
	if pool.MergeEpoch == 0 || slices.ContainsFunc(halves, func(pg pgState) bool { return !pg.stopped() }) {
		return
	}
	pgs := make([]pgState, len(halves)/2)
	for i := range pgs {
		if !alike(halves[2*i].Record, halves[2*i+1].Record) {
			s.callOffMerge(pool.ID)
			return
		}
		pgs[i] = united(halves[2*i], halves[2*i+1], s.ballot+1)
	}
	s.ballot++
	pool.PGBits, pool.PendingBits, pool.MergeEpoch = pool.PGBits-1, pool.PendingBits+1, 0
	s.commitShape(pool, pgs)
}

// united returns the state of the PG that two become under a ballot.
func united(lower, upper pgState, ballot rados.Ballot) pgState {
	pg := pgState{Record: lower.Record, Begun: ballot, Owner: rados.NoOSD}
	pg.Former = distinctOSDs(slices.Concat(lower.Former, upper.Former))
	pg.addHomes(slices.Concat(lower.Homes, upper.Homes))
	r := &pg.Record
	r.Ballot, r.Holed = ballot, max(r.Holed, upper.Record.Holed)
	r.Seats = slices.Clone(r.Seats)
	for i, seat := range r.Seats {
		r.Seats[i] = seat.Merge(upper.Record.Seat(r.Members[i]))
	}
	r.Merged = pgrecord.Halves{Set: true, Lower: lower.Sealed.Last, Upper: upper.Sealed.Last}
	if max(r.Void, upper.Record.Void) != 0 { // A merged copy shows only the later of its halves' promises.
		r.Void = ballot
	}
	var scrubs [2]Scrub
	for i, half := range []pgState{lower, upper} {
		if half.Scrub != nil {
			scrubs[i] = *half.Scrub
		}
	}
	if a, b := scrubs[0].Result, scrubs[1].Result; max(a.Round, b.Round) > 0 {
		damage := slices.Concat(a.Damage, b.Damage)
		pg.Scrub = &Scrub{At: max(scrubs[0].At, scrubs[1].At), Result: monproto.ScrubResult{
			Round: min(a.Round, b.Round), Objects: a.Objects + b.Objects, Bytes: a.Bytes + b.Bytes,
			Repaired: a.Repaired + b.Repaired, Damaged: a.Damaged + b.Damaged, Damage: damage[:min(len(damage), monproto.MaxDamage)],
		}}
	}
	return pg
}
