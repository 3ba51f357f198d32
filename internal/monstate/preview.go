package monstate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/rados"
)

// Clone returns a state on which commands can be tried. The Raft loop waits for it,
// so what is large is shared: the map never changes, and what a pgState points to is
// only ever replaced. The rest goes through a snapshot, so that no field is shared by oversight.
func (s *State) Clone() (*State, error) {
	rest := *s
	rest.m = New(s.m.Cluster, s.m.Wire, s.m.Mons).m
	data, err := rest.Snapshot()
	if err != nil {
		return nil, fmt.Errorf("copy the monitors' state: %w", err)
	}
	c, err := Restore(data)
	if err != nil {
		return nil, fmt.Errorf("copy the monitors' state: %w", err)
	}
	c.m, c.roundAt = s.m, maps.Clone(s.roundAt)
	for pool, pgs := range s.pgs {
		c.pgs[pool] = slices.Clone(pgs)
	}
	for id, boots := range s.boots {
		c.boots[id] = slices.Clone(boots)
	}
	return c, nil
}

// Outlook returns the map as it will be once the pending splits are done. Merges
// need no such step: their PGs are placed together from the start.
func (s *State) Outlook() (*clustermap.Map, error) {
	if !slices.ContainsFunc(s.m.Pools, func(p clustermap.Pool) bool { return p.PendingBits > 0 }) {
		return s.m, nil
	}
	c, err := s.Clone()
	if err != nil {
		return nil, err
	}
	inc := c.increment()
	for _, pool := range c.m.Pools {
		if pool.PendingBits <= 0 {
			continue
		}
		pool, c.pgs[pool.ID] = c.split(pool, pool.PendingBits)
		inc.Pools = append(inc.Pools, pool)
	}
	err = c.commit(inc)
	return c.m, err
}

// checkPlaceable refuses a map in which a pool lacks places for its copies,
// unless it lacks them already, keeps its rule, asks for no more and loses none.
func (s *State) checkPlaceable(next *clustermap.Map) error {
	for _, pool := range next.Pools {
		err := coding.CheckPlaceable(next, &pool)
		if err == nil {
			continue
		}
		was := s.m.Pool(pool.ID)
		if was == nil || was.Rule != pool.Rule || was.Size < pool.Size || s.m.CheckPlaceable(was.Rule, was.Size) == nil ||
			len(next.Placement(pool.PG(0))) < len(s.m.Placement(was.PG(0))) {
			return rados.Errorf(rados.Invalid, "pool %q could not be placed: %v", pool.Name, err)
		}
	}
	return nil
}
