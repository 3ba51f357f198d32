package placement

import "slices"

// A seat is where a take finds an OSD.
type seat struct {
	group *group
	key   uint64
	path  []domain // By step: the bucket within which that step chooses it.
}

type seats map[OSD]seat

func (p *placer) findSeats() []seats {
	all := make([]seats, len(p.takes))
	for i := range p.takes {
		all[i] = seats{}
		all[i].add(&p.takes[i].root, nil, len(p.takes[i].limits))
	}
	return all
}

func (s seats) add(n *node, path []domain, steps int) {
	path = append(slices.Clip(path), n.bucket)
	if len(path) < steps {
		for i := range n.children {
			s.add(&n.children[i], path, steps)
		}
		return
	}
	for i := range n.groups {
		g := &n.groups[i]
		for j, id := range g.osds {
			s[id] = seat{g, g.keys[j], path}
		}
	}
}

// A part is the positions of a placement that one take fills, from First to before End.
type part struct {
	First, End int
	OSDs       []OSD // Those that it chooses among, ascending.
}

// Parts returns the parts of a placement in which every take has its copies.
func (p *placer) Parts() (parts []part) {
	first := 0
	for i := range p.takes {
		tk := &p.takes[i]
		if tk.want == 0 {
			continue
		}
		next := part{First: first, End: first + tk.want}
		for j := range tk.root.groups {
			next.OSDs = append(next.OSDs, tk.root.groups[j].osds...)
		}
		slices.Sort(next.OSDs)
		parts, first = append(parts, next), next.End
	}
	return parts
}

// Leaders returns how many OSDs at the start of a placement have the role of the
// first, so that any of them may lead.
func (p *placer) Leaders(osds []OSD) int {
	if len(osds) == p.want {
		for i := range p.takes {
			if want := p.takes[i].want; want > 0 {
				return want
			}
		}
	}
	return min(len(osds), 1)
}

// Allows reports whether the rule lets a PG lie on osds instead of on drawn, which
// Place gave. Each position must stay with its take, and each step must use as
// many domains as it did. A PG in which a take fell short cannot be changed.
func (p *placer) Allows(drawn, osds []OSD) bool {
	if len(drawn) != p.want || len(osds) != p.want {
		return slices.Equal(drawn, osds)
	}
	var groups [MaxCopies]*group
	first := 0
	for t, seats := range p.seats() {
		tk := &p.takes[t]
		end := first + tk.want
		for i := first; i < end; i++ {
			s, ok := seats[osds[i]]
			if !ok || slices.Contains(osds[:i], osds[i]) {
				return false
			}
			for j, g := range groups[:i] {
				if g.domain == s.group.domain || j < first && g.clashes(&s.group.site) {
					return false
				}
			}
			groups[i] = s.group
		}
		if len(tk.limits) > 1 && !seats.sameShape(tk.limits, drawn[first:end], osds[first:end]) {
			return false
		}
		first = end
	}
	return true
}

// sameShape reports whether osds, which are in distinct failure domains, keep the
// limits of nested steps and use as many domains in each as drawn does.
func (s seats) sameShape(limits []int, drawn, osds []OSD) bool {
	for step, limit := range limits {
		was, _ := s.spread(drawn, step)
		if total, most := s.spread(osds, step); total != was || most > limit {
			return false
		}
	}
	return true
}

// spread counts the domains that a step has chosen for osds: in all, and the most within one bucket.
func (s seats) spread(osds []OSD, step int) (total, most int) {
	var chosen, within [MaxCopies]domain
	for _, id := range osds {
		at := s[id]
		dom := at.group.domain
		if step+1 < len(at.path) {
			dom = at.path[step+1]
		}
		if slices.Contains(chosen[:total], dom) {
			continue
		}
		chosen[total], within[total] = dom, at.path[step]
		total++
		siblings := 0
		for _, bucket := range within[:total] {
			if bucket == at.path[step] {
				siblings++
			}
		}
		most = max(most, siblings)
	}
	return total, most
}
