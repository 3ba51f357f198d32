package monstate

import "github.com/shoal-storage/shoal/internal/clustermap"

// commit makes inc the next epoch. A change that moves data is balanced in that
// same epoch, so that the data moves once.
func (s *State) commit(inc *clustermap.Increment) error {
	if !movesData(s.m, inc) {
		return s.commitAsIs(inc)
	}
	next, err := s.m.Apply(inc)
	if err != nil {
		return err
	}
	s.finishBalanced(inc, s.m, next)
	return nil
}

// finishBalanced is finish after a plan that keeps copies where start places them, as far as it can.
func (s *State) finishBalanced(inc *clustermap.Increment, start, next *clustermap.Map) {
	if !s.m.Settings.Balancer {
		s.balance.Behind = true
	} else if s.plan(inc, start, next) {
		next = mustReapply(s.m, inc, next)
	}
	s.finish(inc, next)
}

// commitAsIs is commit that leaves any balancing for later.
func (s *State) commitAsIs(inc *clustermap.Increment) error {
	next, err := s.m.Apply(inc)
	if err != nil {
		return err
	}
	s.balance.Behind = s.balance.Behind || movesData(s.m, inc)
	s.finish(inc, next)
	return nil
}

// finish installs next, which inc gave, along with the stand-ins that it calls
// for: no map ever names a primary that cannot lead.
func (s *State) finish(inc *clustermap.Increment, next *clustermap.Map) {
	pgs := allPGs(next)
	exceptions := len(inc.Replacements) + len(inc.RemovedReplacements) + len(inc.Leads) + len(inc.RemovedLeads)
	if exceptions+len(inc.Pools) == 0 && !movesData(s.m, inc) {
		pgs = s.pgsOn(next, inc.OSDs)
	}
	if s.addStandIns(inc, next, pgs) {
		next = mustReapply(s.m, inc, next)
	}
	s.noteHomes(inc, next)
	s.install(inc, next)
}

// advance installs the map that a checked increment leads to. It chooses no
// stand-ins and balances nothing: an increment that may move a PG needs commit.
func (s *State) advance(inc *clustermap.Increment) { s.install(inc, mustApply(s.m, inc)) }
