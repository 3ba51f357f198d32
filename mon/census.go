package mon

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// reportWait bounds the wait for a round of reports.
	reportWait = 2500 * time.Millisecond
	// maxSwelling bounds the bytes on disk that a stored byte is taken to need. Past
	// that, the space is more likely held by what is about to be deleted.
	maxSwelling = 4
)

// census is what the PGs held and the OSDs had room for at one moment. Unlike a
// survey it needs no lock, so it can be tried against other maps at leisure.
type census struct {
	m    *clustermap.Map
	pgs  map[rados.PoolID][]pgCount
	osds map[rados.OSDID]osdCount
	// swelling is the bytes on disk per stored byte. Snapshots and partly filled
	// blocks raise it, and holes lower it.
	swelling float64
}

type pgCount struct {
	objects, bytes int64
	share          int64 // Of those bytes, what one member holds.
	known          bool
	members        []rados.OSDID
}

// weight is about what one copy or shard takes.
func (p pgCount) weight() int64 { return p.share + p.objects*objectOverhead }

type osdCount struct {
	size, used, room int64
	held             int64 // The weight of the PGs of which it is a member.
	member           bool  // Of any PG. Otherwise all that it holds is about to be reused or deleted.
}

// capacity is what the OSD holds when it starts to refuse writes, or zero if that is not known.
func (o osdCount) capacity() int64 { return o.used + max(o.room, 0) }

// load is what a map places on an OSD.
type load struct {
	pgs   int
	bytes int64 // Their weight.
}

func (s *survey) census() *census {
	c := &census{m: s.m, pgs: map[rados.PoolID][]pgCount{}, osds: map[rados.OSDID]osdCount{}, swelling: 1}
	held := map[rados.OSDID]int64{}
	for _, pool := range s.m.Pools {
		counts := make([]pgCount, pool.PGs())
		for i := range counts {
			p, record := &counts[i], s.state.Record(pool.PG(i))
			p.objects, p.bytes, p.known = s.usage(pool.PG(i))
			p.share = coding.Share(&pool, p.objects, p.bytes)
			p.members, p.known = record.Members, p.known || record.Ballot == 0
			for _, id := range p.members {
				held[id] += p.weight()
			}
		}
		c.pgs[pool.ID] = counts
	}
	var used, stored int64
	for _, osd := range s.m.OSDs {
		r := s.reports.osds[osd.ID]
		_, member := held[osd.ID]
		c.osds[osd.ID] = osdCount{size: r.size, used: r.used, room: r.room, held: held[osd.ID], member: member}
		if s.reporting[osd.ID] && member {
			used, stored = used+r.used, stored+held[osd.ID]
		}
	}
	if stored > 0 {
		c.swelling = min(float64(used)/float64(stored), maxSwelling)
	}
	return c
}

// part counts one of the census's PGs, or gives an even share to a piece of one.
func (c *census) part(pg rados.PGID) pgCount {
	pool := c.m.Pool(pg.Pool)
	if pool == nil || pg.Bits < pool.PGBits {
		return pgCount{}
	}
	p := c.pgs[pg.Pool][within(pg, pool.PGBits).Index()]
	split := pg.Bits - pool.PGBits
	p.objects, p.bytes, p.share = p.objects>>split, p.bytes>>split, p.share>>split
	return p
}

// loads says what m places on each OSD. PGs that are to merge count as one.
func (c *census) loads(m *clustermap.Map) map[rados.OSDID]load {
	loads := map[rados.OSDID]load{}
	for _, pool := range m.Pools {
		for i := range pool.PGs() {
			pg := pool.PG(i)
			weight := c.part(pg).weight()
			for _, id := range m.Placement(pg) {
				l := loads[id]
				if l.bytes += weight; pool.Anchor(pg) == pg {
					l.pgs++
				}
				loads[id] = l
			}
		}
	}
	return loads
}

// usedWith is what an OSD will use once it holds l in place of its present copies.
func (c *census) usedWith(id rados.OSDID, l load) int64 {
	o := c.osds[id]
	if l.pgs == 0 {
		return 0
	}
	if !o.member {
		o.used = 0
	}
	return max(0, o.used+int64(float64(l.bytes-o.held)*c.swelling))
}

// allCounted reports whether waiting would bring no count that is missing, as
// some are after an election or a split.
func (s *survey) allCounted() bool {
	for _, osd := range s.m.OSDs {
		if osd.Up && s.reports.osds[osd.ID].size == 0 {
			return false
		}
	}
	for _, pool := range s.m.Pools {
		for i := range pool.PGs() {
			pg := pool.PG(i)
			if r := s.reports.pgs[pg]; !r.at.After(s.since) && s.m.Up(s.m.Primary(pg)) && s.state.Record(pg).Ballot != 0 {
				return false
			}
		}
	}
	return true
}

// awaitReports gives the OSDs a moment to report what enough asks for.
func (d *Monitor) awaitReports(ctx context.Context, enough func(*survey) bool) {
	ctx, cancel := context.WithTimeout(ctx, reportWait)
	defer cancel()
	for {
		var done bool
		d.survey(func(s *survey) { done = enough(s) })
		if done || !sleep.Whole(ctx, 50*time.Millisecond) {
			return
		}
	}
}

// awaitRound gives each OSD that is up a moment to report anew.
func (d *Monitor) awaitRound(ctx context.Context) {
	asked := time.Now()
	d.awaitReports(ctx, func(s *survey) bool {
		return s.allCounted() && !slices.ContainsFunc(s.m.OSDs, func(o clustermap.OSD) bool { return o.Up && !s.reports.osds[o.ID].at.After(asked) })
	})
}
