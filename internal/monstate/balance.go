package monstate

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/balance"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// sizeDrift is the part of its size by which a pool must change before the balancer hears of it.
	sizeDrift = 16
	maxHomes  = 64
)

// Balance tells the balancer what the leading monitor has measured, and runs it.
type Balance struct {
	Sizes []PoolSize    // Ascending by pool. One that is not listed is young.
	Full  []rados.OSDID // Ascending: the OSDs that are nearly full.
}

// PoolSize is the bytes of one copy of a pool.
type PoolSize struct {
	Pool  rados.PoolID
	Bytes int64
}

// balancing is the balancer's part of the state. Its lists are replaced, never changed.
type balancing struct {
	Known      Balance
	Down       []rados.OSDID // Those that the last plan had to leave alone.
	Behind     bool          // A change has gone unbalanced since.
	Unfinished bool
}

func (b *Balance) size(pool rados.PoolID) int64 {
	i, ok := slices.BinarySearchFunc(b.Sizes, pool, func(s PoolSize, id rados.PoolID) int { return cmp.Compare(s.Pool, id) })
	if !ok {
		return 0
	}
	return b.Sizes[i].Bytes
}

// BalanceDue returns the command that the balancer needs, or nil if it is off or
// has no news. size gives the bytes of one copy or shard of a pool, if they are known, and full whether
// an OSD is nearly full, given whether it last counted as that.
func (s *State) BalanceDue(size func(*clustermap.Pool) (int64, bool), full func(id rados.OSDID, was bool) bool) *Balance {
	if !s.m.Settings.Balancer {
		return nil
	}
	old, req := &s.balance.Known, new(Balance)
	due := s.balance.Behind || s.balance.Unfinished || slices.ContainsFunc(s.balance.Down, s.m.Up)
	for i := range s.m.Pools {
		pool := &s.m.Pools[i]
		was := old.size(pool.ID)
		bytes, known := size(pool)
		switch least := balance.MinPGBytes * int64(min(pool.PGs(), pool.TargetPGs())); {
		case !known:
			bytes = was
		case bytes < least && was < least:
			continue
		case max(bytes-was, was-bytes) > was/sizeDrift:
			due = true
		}
		if bytes > 0 {
			req.Sizes = append(req.Sizes, PoolSize{pool.ID, bytes})
		}
	}
	for _, osd := range s.m.OSDs {
		if _, was := slices.BinarySearch(old.Full, osd.ID); osd.In && full(osd.ID, was) {
			req.Full = append(req.Full, osd.ID)
		}
	}
	removed := slices.ContainsFunc(old.Sizes, func(p PoolSize) bool { return s.m.Pool(p.Pool) == nil })
	if !due && !removed && slices.Equal(req.Full, old.Full) {
		return nil
	}
	return req
}

// Balance makes an epoch if what it is told calls for moves.
func (s *State) Balance(req Balance) rados.Epoch {
	s.balance.Known = req
	if inc := s.increment(); s.m.Settings.Balancer && s.plan(inc, s.m, s.m) {
		s.finish(inc, mustApply(s.m, inc))
	}
	return s.m.Epoch
}

// plan adds to inc what balances next, and reports whether there was anything.
func (s *State) plan(inc *clustermap.Increment, start, next *clustermap.Map) bool {
	b := &s.balance
	plan := balance.Plan(next, balance.Input{
		Before: start, Bytes: b.Known.size, Full: b.Known.Full, Resume: b.Unfinished,
		History: func(id rados.PGID) balance.History {
			pg := &s.pgs[id.Pool][id.Index()]
			return balance.History{Members: pg.Record.Members, Homes: pg.Homes, Damaged: pg.holed() != 0}
		},
		Holed: func(pg rados.PGID) bool {
			return s.pgs[pg.Pool][pg.Index()].Record.Holed != 0 && s.Record(pg).Holed != 0
		},
	})
	b.Down, b.Behind, b.Unfinished = nil, false, plan.Unfinished
	for _, osd := range next.OSDs {
		if osd.In && !osd.Up {
			b.Down = append(b.Down, osd.ID)
		}
	}
	return plan.AddTo(inc)
}

// noteHomes keeps Homes up to date as next, which inc gave, replaces the map.
func (s *State) noteHomes(inc *clustermap.Increment, next *clustermap.Map) {
	flips := func(o clustermap.OSD) bool { was := s.m.OSD(o.ID); return was != nil && was.In != o.In }
	if len(inc.RemovedOSDs) == 0 && !slices.ContainsFunc(inc.OSDs, flips) {
		return
	}
	out := func(id rados.OSDID) bool { o := next.OSD(id); return o != nil && !o.In }
	for _, pool := range s.m.Pools {
		for i, pgs := 0, s.pgs[pool.ID]; i < len(pgs); i++ {
			pg := &pgs[i]
			if !slices.ContainsFunc(pg.Homes, out) {
				pg.Homes = nil
			}
			if placed := s.m.Placement(pool.PG(i)); slices.ContainsFunc(placed, out) {
				pg.addHomes(placed)
			}
		}
	}
}

// bequeathHomes has the PGs that an OSD left when it went out return to another.
func (s *State) bequeathHomes(old, heir rados.OSDID) {
	for _, pgs := range s.pgs {
		for i := range pgs {
			if homes := pgs[i].Homes; slices.Contains(homes, old) && !slices.Contains(homes, heir) {
				pgs[i].Homes = slices.Clone(homes)
				pgs[i].Homes[slices.Index(homes, old)] = heir
			}
		}
	}
}

// addHomes forgets the oldest beyond maxHomes.
func (pg *pgState) addHomes(ids []rados.OSDID) {
	for _, id := range ids {
		if !slices.Contains(pg.Homes, id) {
			pg.Homes = append(slices.Clip(pg.Homes[max(0, len(pg.Homes)+1-maxHomes):]), id) // The parts of a split share lists.
		}
	}
}

// movesData reports whether inc, which follows m, changes what PGs are drawn from.
func movesData(m *clustermap.Map, inc *clustermap.Increment) bool {
	return inc.Topology != nil || len(inc.RemovedOSDs) > 0 ||
		slices.ContainsFunc(inc.OSDs, func(o clustermap.OSD) bool { return m.OSD(o.ID) == nil || m.OSD(o.ID).In != o.In }) ||
		slices.ContainsFunc(inc.Pools, func(p clustermap.Pool) bool {
			was := m.Pool(p.ID)
			return was == nil || was.Rule != p.Rule || was.Size != p.Size || was.PGBits != p.PGBits || min(was.PendingBits, 0) != min(p.PendingBits, 0)
		})
}
