package mon

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// inactive is some PGs of an erasure-coded pool that have the shards to read their data,
// but not its min size. They are down, or peering if they have somewhere to rebuild.
type inactive struct {
	pool  *clustermap.Pool
	state rados.PGState
	trouble
}

func (s *survey) belowMinSize(pool *clustermap.Pool, pg rados.PGID) bool {
	if !pool.Coded() {
		return false
	}
	r := s.state.Record(pg)
	up := r.Count(s.m.Up)
	return r.Ballot != 0 && pool.Erasure.Data <= up && up < pool.MinSize
}

func (s *survey) addInactive(pool *clustermap.Pool, state rados.PGState, pg rados.PGID, waitsFor []rados.OSDID) {
	i := slices.IndexFunc(s.inactive, func(in inactive) bool { return in.pool.ID == pool.ID && in.state == state })
	if i < 0 {
		i, s.inactive = len(s.inactive), append(s.inactive, inactive{pool: pool, state: state})
	}
	s.inactive[i].add(pg, waitsFor)
}

func (s *survey) checkInactive() {
	out := s.dispensable()
	for _, in := range s.inactive {
		p := in.pool
		cause := s.cause(&in.trouble, fmt.Sprintf("inactive, with enough shards up to hold all the data but fewer than the min_size of %d", p.MinSize))
		lower := s.lowerAdvice(&in)
		if in.state == rados.PGPeering {
			s.add("pg_peering", rados.HealthWarn, cause, "run `shoal wait`, as each serves again once a shard has been rebuilt; or "+lower)
			continue
		}
		var steps []string
		if stopped := s.undamaged(in.awaited()); len(stopped) > 0 {
			steps = append(steps, "start "+monstate.NameOSDs(stopped))
		}
		s.add("pg_down", rados.HealthError, cause, strings.Join(append(steps, s.rebuildAdvice(&in, out), lower), "; or "))
	}
}

// lowerAdvice gives up no more safety than it takes for all the PGs to serve.
func (s *survey) lowerAdvice(in *inactive) string {
	fewest := in.pool.MinSize
	for _, pg := range in.pgs {
		fewest = min(fewest, s.state.Record(pg).Count(s.m.Up))
	}
	advice := fmt.Sprintf("serve at once with `shoal pool set %s min_size %d`", in.pool.Name, fewest)
	if fewest == in.pool.Erasure.Data {
		advice += ", though until that is set back, one more failure can lose new writes"
	}
	return advice
}

// placer is nil for a rule that does not exist.
func (s *survey) placer(pool *clustermap.Pool, out []rados.OSDID) *placement.Placer {
	placer, _ := s.m.Topology.Placer(pool.Rule, pool.Size, func(id rados.OSDID) bool {
		osd := s.m.OSD(id)
		return osd != nil && osd.In && !slices.Contains(out, id)
	})
	return placer
}

// canGoOut reports whether `osd out` would take some OSDs: it refuses to cost a pool a place.
func (s *survey) canGoOut(ids []rados.OSDID) bool {
	type shape struct {
		rule string
		size int
	}
	seen := map[shape]bool{}
	for _, pool := range s.m.Pools {
		if k := (shape{pool.Rule, pool.Size}); !seen[k] {
			seen[k] = true
			if p := s.placer(&pool, ids); p == nil || len(p.Place(nil, 0, 0)) < len(s.m.Placement(pool.PG(0))) {
				return false
			}
		}
	}
	return true
}

// dispensable lists the OSDs that inactive PGs wait for, as far as they can be marked out together.
func (s *survey) dispensable() (ids []rados.OSDID) {
	const tries = 8 // Each compiles every rule.
	var all []rados.OSDID
	for _, in := range s.inactive {
		all = append(all, slices.DeleteFunc(in.awaited(), func(id rados.OSDID) bool { return s.m.Up(id) || !s.m.OSD(id).In })...)
	}
	if all = slices.Compact(slices.Sorted(slices.Values(all))); len(all) == 0 || s.canGoOut(all) {
		return all
	}
	for _, id := range all[:min(len(all), tries)] {
		if s.canGoOut(append(ids, id)) {
			ids = append(ids, id)
		}
	}
	return ids
}

// rebuildAdvice offers to mark out only where that lets PGs serve. It tries a few of them.
func (s *survey) rebuildAdvice(in *inactive, out []rados.OSDID) string {
	const tries = 16
	if len(out) > 0 {
		placer := s.placer(in.pool, out)
		if slices.ContainsFunc(in.pgs[:min(len(in.pgs), tries)], func(pg rados.PGID) bool {
			return s.countUp(placer.Place(nil, uint32(pg.Pool), uint64(pg.Start))) >= in.pool.MinSize
		}) {
			command := "shoal osd out"
			for _, id := range out {
				command += fmt.Sprintf(" %d", id)
			}
			return "have the shards rebuilt elsewhere with `" + command + "`"
		}
	}
	advice := "make a place to rebuild the shards (" + s.placesAdvice() + ")"
	if slices.ContainsFunc(in.awaited(), func(id rados.OSDID) bool { return s.m.OSD(id).In }) {
		advice += ", and then run `shoal osd out ID` on those that will not return"
	}
	return advice
}

// reword has a text about the copies of some PGs speak of shards where they have those.
func (s *survey) reword(t *trouble, text string) string {
	coded := func(pg rados.PGID) bool { return s.m.Pool(pg.Pool).Coded() }
	switch {
	case !slices.ContainsFunc(t.pgs, coded):
		return text
	case slices.ContainsFunc(t.pgs, func(pg rados.PGID) bool { return !coded(pg) }):
		return strings.ReplaceAll(text, "copies", "copies or shards")
	}
	return strings.NewReplacer("copies", "shards", "copy", "shard").Replace(text)
}
