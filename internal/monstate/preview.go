package monstate

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/rados"
)

// Clone returns a state on which commands can be tried. It goes through a
// snapshot, and so shares nothing with s but the map, which never changes.
func (s *State) Clone() (*State, error) {
	data, err := s.Snapshot()
	if err != nil {
		return nil, fmt.Errorf("copy the monitors' state: %w", err)
	}
	c, err := Restore(data)
	if err != nil {
		return nil, fmt.Errorf("copy the monitors' state: %w", err)
	}
	c.m = s.m // It has the placements worked out.
	return c, nil
}

// Outlook returns the map as it will be once the pending splits are done. Merges
// need no such step: their PGs are placed together from the start.
func (s *State) Outlook() (*rados.Map, error) {
	if !slices.ContainsFunc(s.m.Pools, func(p rados.Pool) bool { return p.PendingBits > 0 }) {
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
		pool.PGBits, pool.PendingBits = pool.PGBits+uint8(pool.PendingBits), 0
		inc.Pools, c.pgs[pool.ID] = append(inc.Pools, pool), make([]pgState, pool.PGs())
	}
	err = c.commit(inc)
	return c.m, err
}

// checkPlaceable refuses a map in which a pool lacks places for its copies,
// unless it lacks them already, keeps its rule, asks for no more and loses none.
func (s *State) checkPlaceable(next *rados.Map) error {
	for _, pool := range next.Pools {
		err := next.CheckPlaceable(pool.Rule, pool.Size)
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
