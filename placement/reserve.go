package placement

import "slices"

// The search for a reservation is exponential at worst, so it gives up after
// searchTries placements, or sooner if they would look at searchWork groups.
const (
	searchTries = 4096
	searchWork  = 1 << 22
)

// share settles how many copies each take gives, and reserves one placement
// that meets them all. In turn, each gets as many as those before it can leave.
func (p *placer) share() {
	for i := range p.takes {
		tk := &p.takes[i]
		tk.want = min(tk.root.room, p.copies-p.want)
		p.want += tk.want
	}
	if p.reserve() {
		return
	}
	p.want = 0
	for i := range p.takes {
		p.takes[i].want = 0
	}
	for i := range p.takes {
		for tk := &p.takes[i]; tk.want < tk.root.room && p.want < p.copies; {
			tk.want, p.want = tk.want+1, p.want+1
			if !p.reserve() {
				tk.want, p.want = tk.want-1, p.want-1
				break
			}
		}
	}
}

// reserve looks for one placement that gives every take what it wants, and keeps
// it if there is one.
func (p *placer) reserve() bool {
	groups := 1
	for i := range p.takes {
		groups += len(p.takes[i].root.groups)
	}
	s := search{
		takes:  p.takes,
		picks:  make([]pick, p.want),
		held:   make([][]pick, len(p.takes)),
		banned: make([][]*site, len(p.takes)),
		tries:  min(searchTries, 1+searchWork/groups),
	}
	if !s.solve() {
		return false
	}
	p.reservation = s.picks
	return true
}

// A search looks for a solution in which each take has all that is held for it,
// and nothing that is banned for it.
type search struct {
	takes  []take
	picks  []pick
	held   [][]pick  // By take.
	banned [][]*site // By take.
	tries  int
}

// solve runs the takes in order, and makes way for the first that falls short.
func (s *search) solve() bool {
	if s.tries == 0 {
		return false
	}
	s.tries--
	got := 0
	for i := range s.takes {
		tk := &s.takes[i]
		bar := barred{taken: s.picks[:got], reserved: slices.Concat(s.held[i+1:]...), banned: s.banned[i]}
		if tk.root.choose(s.picks[got:got+tk.want], 0, tk.limits, &bar) < tk.want {
			return s.makeWay(i, &barred{taken: slices.Clone(s.picks[:got])})
		}
		got += tk.want
	}
	return true
}

// makeWay relies on this: in any solution, the short take has a site that the
// earlier picks block. So it holds each of those in turn, and bans it if that fails.
func (s *search) makeWay(short int, earlier *barred) bool {
	tk, held, banned := &s.takes[short], s.held[short], s.banned[short]
	defer func() { s.held[short], s.banned[short] = held, banned }()
	if len(held) == tk.want {
		return false
	}
	settled := barred{reserved: slices.Concat(s.held...)}
	for i := 0; i < len(tk.root.groups) && s.tries > 0; i++ {
		g := &tk.root.groups[i]
		if settled.banned = s.banned[short]; !earlier.has(g) || settled.has(g) {
			continue
		}
		s.held[short] = append(held, pick{group: g})
		if s.solve() {
			return true
		}
		s.banned[short] = append(s.banned[short], &g.site)
	}
	return false
}
