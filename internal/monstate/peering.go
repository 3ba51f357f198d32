package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// pgState is what the monitors know of one PG.
//
// Invariant: Record.Ballot <= Begun, and neither falls, except that a record
// that loses its last member starts again. Its lists and pointers are shared with
// clones, so they are replaced and never changed.
type pgState struct {
	Record pgrecord.Record
	Begun  rados.Ballot // The only ballot that may still replace Record.
	Owner  rados.OSDID  // Who began it.
	Sealed *seal        `msgpack:",omitempty"`
	Scrub  *Scrub       `msgpack:",omitempty"`
	// Former lists who has ceased to be a member since the PG last had all its copies.
	Former []rados.OSDID `msgpack:",omitempty"`
	// Homes is the balancer's History.Homes, for as long as one of them is out.
	Homes []rados.OSDID `msgpack:",omitempty"`
}

// pg finds a PG. The code is NoPool or Misdirected if there is none.
func (s *State) pg(id rados.PGID) (*clustermap.Pool, *pgState, rados.Code) {
	pool := s.m.Pool(id.Pool)
	if pool == nil {
		return nil, nil, rados.NoPool
	}
	if !s.m.HasPG(id) {
		return nil, nil, rados.Misdirected
	}
	return pool, &s.pgs[pool.ID][id.Index()], rados.OK
}

// Record returns the record of a PG: the zero Record if it has never served or
// does not exist. Its Holed is as the last scrub leaves it. Its Members must not be changed.
func (s *State) Record(id rados.PGID) pgrecord.Record {
	_, pg, code := s.pg(id)
	if code != rados.OK {
		return pgrecord.Record{}
	}
	r := pg.Record
	r.Holed = pg.holed()
	return r
}

func (pg *pgState) holed() uint64 {
	switch {
	case pg.Scrub == nil:
	case pg.Scrub.Result.Damaged > 0:
		return max(pg.Record.Holed, pg.Scrub.Result.Round+1)
	case pg.Scrub.Result.Round >= pg.Record.Holed:
		return 0
	}
	return pg.Record.Holed
}

// Begin gives a fresh ballot for each PG that from leads, and bars that PG's
// older ballots from Activate.
func (s *State) Begin(from rados.OSDID, req monproto.Begin) monproto.BeginReply {
	reply := monproto.BeginReply{PGs: make([]monproto.Begun, len(req.PGs))}
	for i, id := range req.PGs {
		_, pg, code := s.pg(id)
		if code == rados.OK && (!s.m.Up(from) || s.m.Primary(id) != from) {
			code = rados.Misdirected
		}
		if code != rados.OK {
			reply.PGs[i].Code = code
			continue
		}
		s.ballot++
		pg.Begun, pg.Owner, pg.Sealed = s.ballot, from, nil
		s.callOffMerge(id.Pool)
		s.dropTwins(id, pg, from)
		reply.PGs[i] = monproto.Begun{Ballot: s.ballot, Record: cloneRecord(pg.Record), Scrubbed: s.LastScrub(id).Result.Round}
	}
	reply.Epoch = s.m.Epoch
	return reply
}

// dropTwins takes a member out of a record if placement also wants another with the same
// shard. It has to learn a shard of its own, and until then must not be counted on.
func (s *State) dropTwins(id rados.PGID, pg *pgState, primary rados.OSDID) {
	if r := &pg.Record; r.Data > 0 && r.Copies() < len(r.Members) {
		wanted := keep(s.m.Placement(id), func(o rados.OSDID) bool { return r.Seat(o) != "" && s.m.Up(o) })
		for _, o := range wanted {
			if o != primary && slices.ContainsFunc(wanted, func(twin rados.OSDID) bool { return twin != o && r.Seat(twin) == r.Seat(o) }) {
				*r = r.Without(o)
				r.W--
			}
		}
	}
}

// Activate replaces the record of each PG whose latest ballot is the proposed
// one and belongs to from. If that changes who should lead, it makes an epoch.
func (s *State) Activate(from rados.OSDID, req monproto.Activate) monproto.ActivateReply {
	reply := monproto.ActivateReply{Codes: make([]rados.Code, len(req.PGs))}
	var activated []rados.PGID
	for i, p := range req.PGs {
		if reply.Codes[i] = s.activate(from, p); reply.Codes[i] == rados.OK {
			activated = append(activated, p.PG)
		}
	}
	slices.SortFunc(activated, rados.PGID.Compare)
	inc := s.increment()
	if s.addStandIns(inc, s.m, slices.Values(slices.Compact(activated))) {
		s.advance(inc)
	}
	return reply
}

func (s *State) activate(from rados.OSDID, p monproto.Proposal) rados.Code {
	pool, pg, code := s.pg(p.PG)
	r := p.Record
	switch {
	case code != rados.OK:
		return code
	case r.Ballot == 0 || r.Primary != from || r.Merged.Set:
		return rados.Invalid
	case sameRecord(r, pg.Record): // A repeat, which gets the first answer.
		return rados.OK
	case r.Ballot != pg.Begun || from != pg.Owner || r.Ballot <= s.barred:
		return rados.Stale
	case r.Ballot == pg.Record.Ballot: // A ballot proposes one record.
		return rados.Invalid
	case !s.validMembers(pool, r):
		return rados.Invalid
	case slices.ContainsFunc(r.Members, func(id rados.OSDID) bool { return !s.m.OSD(id).In && !slices.Contains(pg.Record.Members, id) }):
		return rados.Stale // An admin may have been told that this OSD is safe to destroy.
	}
	pg.noteFormer(r, pool.Size)
	r.Void = pg.Record.Void // A copy from before it may turn up at any time.
	pg.Record = cloneRecord(r)
	return rados.OK
}

func (s *State) validMembers(pool *clustermap.Pool, r pgrecord.Record) bool {
	if r.Data != pool.Erasure.Data || len(r.Seats) != len(r.Members)*min(r.Data, 1) ||
		slices.ContainsFunc(r.Seats, func(seat pgrecord.Seat) bool { return !seat.Fits(pool.Size) }) {
		return false
	}
	if r.Copies() < pool.MinSize || r.W != pool.WriteQuorum(len(r.Members)) || !slices.Contains(r.Members, r.Primary) {
		return false
	}
	for i, id := range r.Members {
		if s.m.OSD(id) == nil || slices.Contains(r.Members[:i], id) {
			return false
		}
	}
	return true
}

func sameRecord(a, b pgrecord.Record) bool {
	return a.Ballot == b.Ballot && a.Primary == b.Primary && a.W == b.W && slices.Equal(a.Members, b.Members) && slices.Equal(a.Seats, b.Seats)
}

func cloneRecord(r pgrecord.Record) pgrecord.Record {
	r.Members, r.Seats = slices.Clone(r.Members), slices.Clone(r.Seats)
	return r
}
