package balance

import (
	"cmp"
	"slices"
)

// A ranking is indexes of places, kept in a total order.
type ranking struct {
	list    []int32
	compare func(a, b int32) int
}

// take removes a place, whose load must be as it was when it was put, and reports whether it was there.
func (k *ranking) take(i int32) bool {
	at, ok := slices.BinarySearchFunc(k.list, i, k.compare)
	if ok {
		k.list = slices.Delete(k.list, at, at+1)
	}
	return ok
}

func (k *ranking) put(i int32) {
	at, _ := slices.BinarySearchFunc(k.list, i, k.compare)
	k.list = slices.Insert(k.list, at, i)
}

// rank orders the places that can give, fullest first, and those that can take,
// emptiest first, both as they would be halfway through the smallest move.
func (r *round) rank(paid bool) (givers, takers ranking) {
	givers.compare = func(i, j int32) int {
		a, b := &r.places[i], &r.places[j]
		return cmp.Or(compareRatios(max(2*b.load, r.least)-r.least, b.weight, max(2*a.load, r.least)-r.least, a.weight), cmp.Compare(i, j))
	}
	takers.compare = func(i, j int32) int {
		a, b := &r.places[i], &r.places[j]
		return cmp.Or(compareRatios(2*a.load+r.least, a.weight, 2*b.load+r.least, b.weight), cmp.Compare(i, j))
	}
	for i := range r.places {
		o := &r.places[i]
		if slices.ContainsFunc(o.copies, func(c held) bool { return c.movable(o, paid) }) {
			givers.list = append(givers.list, int32(i))
		}
		if o.open {
			takers.list = append(takers.list, int32(i))
		}
	}
	if len(givers.list) > 0 {
		r.steps += 32 * (len(givers.list) + len(takers.list))
		slices.SortFunc(givers.list, givers.compare)
		slices.SortFunc(takers.list, takers.compare)
	}
	return givers, takers
}

// movable is false for data on an OSD that is down: to move it would rebuild it.
func (c held) movable(on *place, paid bool) bool { return (c.fresh || paid && on.up) && !c.fixed }

// sweep moves copies from the fullest place to the emptiest that can take one,
// until each has had its turn. It reports whether it moved any.
func (r *round) sweep(paid bool) (moved bool) {
	if r.spent() {
		return false
	}
	givers, takers := r.rank(paid)
	for len(givers.list) > 0 && !r.spent() {
		from := givers.list[0]
		givers.list = givers.list[1:]
		c, to := r.findMove(&r.places[from], takers.list, paid)
		if to < 0 {
			continue
		}
		gives, takes := givers.take(to), takers.take(from)
		takers.take(to)
		r.move(c, &r.places[from], &r.places[to])
		givers.put(from)
		takers.put(to)
		if gives {
			givers.put(to)
		}
		if takes {
			takers.put(from)
		}
		r.steps += 64 + len(r.places)/16
		moved = true
	}
	return moved
}

// canMove reports whether a paid sweep would move anything.
func (r *round) canMove() bool {
	givers, takers := r.rank(true)
	return slices.ContainsFunc(givers.list, func(from int32) bool {
		_, to := r.findMove(&r.places[from], takers.list, true)
		return to >= 0
	})
}

// findMove returns the first of takers that should have a copy of a's, or -1.
func (r *round) findMove(a *place, takers []int32, paid bool) (held, int32) {
	if !slices.ContainsFunc(a.copies, func(c held) bool { return c.movable(a, paid) }) {
		return held{}, -1
	}
	for _, to := range takers {
		b := &r.places[to]
		if r.steps++; r.spent() || !improves(a.load, a.weight, b.load, b.weight, r.least, r.slack) {
			break
		}
		if r.wants(a, b, r.least) {
			if c := r.choose(a, b, paid); c.pg != nil {
				return c, to
			}
		}
	}
	return held{}, -1
}

// choose returns the copy that is best moved from a to b, if any should be.
func (r *round) choose(a, b *place, paid bool) (best held) {
	r.steps += 4 * (len(a.copies) + len(b.copies))
	for side, o := range [...]*place{a, b} {
		for _, c := range o.copies {
			r.counts[c.part.pool.index][side]++
		}
	}
	var lowest int
	for _, c := range a.copies {
		size := r.size(c.part)
		if !c.movable(a, paid) || slices.Contains(c.osds, b.id) || !r.wants(a, b, size) || r.measure == totalCount && !r.keepsShares(c, a, b) {
			continue
		}
		price := r.price(c, a, b)
		if (best.pg == nil || price < lowest || price == lowest && size > r.size(best.part)) && r.allowed(c, a, b) {
			best, lowest = c, price
		}
	}
	for _, o := range [...]*place{a, b} {
		for _, c := range o.copies {
			r.counts[c.part.pool.index] = [2]uint64{}
		}
	}
	return best
}

// keepsShares reports whether a has more than its share of c's pool, and b less.
func (r *round) keepsShares(c held, a, b *place) bool {
	n, all := r.counts[c.part.pool.index], r.copies[c.part.pool.index]
	return compareRatios(n[0], a.weight, all, r.weight) > 0 && compareRatios(n[1], b.weight, all, r.weight) < 0
}

// price ranks a move by its drawbacks, of which each outweighs all later ones.
func (r *round) price(c held, a, b *place) (price int) {
	count := func(drawbacks ...bool) {
		price *= len(drawbacks) + 1
		for _, d := range drawbacks {
			if d {
				price++
			}
		}
	}
	size, n := r.size(c.part), r.counts[c.part.pool.index]
	count(!c.fresh, !c.has(b.id))                                          // More must be copied.
	count(compareRatios(a.load-size, a.weight, b.load+size, b.weight) < 0) // It overshoots.
	count(!improves(n[0], a.weight, n[1], b.weight, 1, 0))                 // Its own pool gets no more even.
	count(slices.Contains(c.drawn, a.id), !slices.Contains(c.drawn, b.id)) // The map grows.
	count(slices.Contains(c.members, a.id))                                // A complete copy is given up.
	count(c.kept(c.osds) < len(c.osds))                                    // The PG has a move already.
	return price
}
