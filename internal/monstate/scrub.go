package monstate

import (
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// maxDamage bounds the damaged objects that the state names, over all PGs.
// Past it they are only counted.
const maxDamage = 512

// Scrub is the last finished scrub of a PG. It never changes once stored.
type Scrub struct {
	Result monproto.ScrubResult
	At     int64 // The Now of the command that stored it.
}

// Scrubbed stores the results of scrubs.
type Scrubbed struct{ PGs []PGScrubbed }

// PGScrubbed is one PG's part of Scrubbed.
type PGScrubbed struct {
	PG     rados.PGID
	Result monproto.ScrubResult
}

// DueScrub starts a pool's scrub on schedule, if Round is still its latest and has finished.
type DueScrub struct {
	Pool  rados.PoolID
	Round uint64
}

// LastScrub returns a PG's last finished scrub, which is of round zero if there was none.
func (s *State) LastScrub(id rados.PGID) Scrub {
	if _, pg, code := s.pg(id); code == rados.OK && pg.Scrub != nil {
		return *pg.Scrub
	}
	return Scrub{}
}

// ScrubBegan is when a pool's latest round began, or else when it was created, in Unix milliseconds.
func (s *State) ScrubBegan(id rados.PoolID) int64 { return s.roundAt[id] }

// StartScrub begins a new round of a pool's scrub.
func (s *State) StartScrub(id rados.PoolID) (monproto.PoolReply, error) {
	old := s.m.Pool(id)
	if old == nil {
		return monproto.PoolReply{}, errNoPool(id)
	}
	pool := *old
	pool.ScrubRound++
	inc := s.increment()
	inc.Pools = []clustermap.Pool{pool}
	s.advance(inc)
	s.roundAt[id] = s.now
	return monproto.PoolReply{Epoch: inc.Epoch, Pool: pool}, nil
}

// requestScrub knows a retry, which would make the PGs start over.
func (s *State) requestScrub(req monproto.StartScrub) (monproto.PoolReply, error) {
	if reply, ok := s.answered(req.Request); ok {
		return reply, nil
	}
	reply, err := s.StartScrub(req.Pool)
	if err == nil {
		s.remember(req.Request, reply)
	}
	return reply, err
}

func (s *State) dueScrub(req DueScrub) (monproto.PoolReply, error) {
	if pool := s.m.Pool(req.Pool); pool == nil || pool.ScrubRound != req.Round || !s.roundFinished(pool) {
		return monproto.PoolReply{}, rados.Errorf(rados.Stale, "the scrub of pool %d is no longer due", req.Pool)
	}
	return s.StartScrub(req.Pool)
}

func (s *State) roundFinished(pool *clustermap.Pool) bool {
	return pool.ScrubRound == 0 || !slices.ContainsFunc(s.pgs[pool.ID], func(pg pgState) bool {
		return pg.Scrub == nil || pg.Scrub.Result.Round < pool.ScrubRound
	})
}

// DueScrubs lists the pools whose last round has finished, and began an interval
// ago. A round from as far in the future was stamped by a wrong clock, and must
// not put scrubs off for years.
func (s *State) DueScrubs(now time.Time) (due []DueScrub) {
	interval := s.m.Settings.ScrubInterval
	for _, pool := range s.m.Pools {
		if interval > 0 && now.Sub(time.UnixMilli(s.roundAt[pool.ID])).Abs() >= interval && s.roundFinished(&pool) {
			due = append(due, DueScrub{pool.ID, pool.ScrubRound})
		}
	}
	return due
}

// IsNewScrub reports whether Scrubbed would store a result of that round.
func (s *State) IsNewScrub(id rados.PGID, round uint64) bool {
	return s.m.HasPG(id) && s.LastScrub(id).Result.Round < round && round <= s.m.Pool(id.Pool).ScrubRound
}

// Scrubbed keeps each result that is newer than the PG's last. It makes no epoch.
func (s *State) Scrubbed(req Scrubbed) {
	named := 0
	if slices.ContainsFunc(req.PGs, func(p PGScrubbed) bool { return len(p.Result.Damage) > 0 }) {
		for pg := range allPGs(s.m) {
			named += len(s.LastScrub(pg).Result.Damage)
		}
	}
	for _, p := range req.PGs {
		if !s.IsNewScrub(p.PG, p.Result.Round) {
			continue
		}
		named -= len(s.LastScrub(p.PG).Result.Damage)
		keep := min(len(p.Result.Damage), monproto.MaxDamage, maxDamage-named)
		p.Result.Damage = append([]monproto.Damage(nil), p.Result.Damage[:keep]...)
		named += keep
		_, pg, _ := s.pg(p.PG)
		pg.Scrub = &Scrub{Result: p.Result, At: s.now}
	}
}
