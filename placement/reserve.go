package placement

import "slices"

// The search for a reservation is exponential at worst, so it gives up after
// searchTries placements, or sooner if they would look at searchWork groups.
const (
	searchTries = 4096
	searchWork  = 1 << 22
)

// reserve looks for one placement that meets every take.
func (p *Placer) reserve() []pick {
	groups := 1
	for i := range p.takes {
		groups += len(p.takes[i].root.groups)
	}
	s := search{
		takes:  p.takes,
		picks:  make([]pick, p.want),
		banned: make([][]*site, len(p.takes)),
		tries:  min(searchTries, 1+searchWork/groups),
	}
	if !s.solve() {
		return nil
	}
	return s.picks
}

type search struct {
	takes  []take
	picks  []pick
	banned [][]*site // By take.
	tries  int
}

// solve runs the takes in order. If one falls short, then any solution does
// without one of the earlier picks that are in its way, so it bans each in turn.
func (s *search) solve() bool {
	if s.tries == 0 {
		return false
	}
	s.tries--
	got := 0
	for i := range s.takes {
		tk := &s.takes[i]
		bar := barred{taken: s.picks[:got], banned: s.banned[i]}
		if tk.root.choose(s.picks[got:got+tk.want], 0, tk.limits, &bar) < tk.want {
			return s.makeWay(i, slices.Clone(s.picks[:got]))
		}
		got += tk.want
	}
	return true
}

func (s *search) makeWay(short int, earlier []pick) bool {
	wanted := s.takes[short].root.groups
	for i := range short {
		for _, p := range earlier[:s.takes[i].want] {
			at := &p.group.site
			if s.tries == 0 || !slices.ContainsFunc(wanted, func(g group) bool { return g.clashes(at) }) {
				continue
			}
			s.banned[i] = append(s.banned[i], at)
			if s.solve() {
				return true
			}
			s.banned[i] = s.banned[i][:len(s.banned[i])-1]
		}
		earlier = earlier[s.takes[i].want:]
	}
	return false
}
