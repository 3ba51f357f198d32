package placement

import "math"

// A pick is the winner of a group.
type pick struct {
	draw
	group *group
}

// osd finds the winner again, which is cheaper than tracking it in every scan.
func (p pick) osd(seed uint64) OSD {
	for i, key := range p.group.keys {
		if hashOf(seed, key) == p.hash {
			return p.group.osds[i]
		}
	}
	panic("placement: a pick is not from its group")
}

// barred is what a take may not choose on account of the rule's other takes.
type barred struct {
	taken    []pick  // By earlier takes.
	reserved []pick  // For later takes.
	banned   []*site // Ruled out by the search for a reservation.
}

func (b *barred) empty() bool { return len(b.taken)+len(b.reserved)+len(b.banned) == 0 }

func (b *barred) has(g *group) bool {
	for _, p := range b.taken {
		if g.clashes(&p.group.site) {
			return true
		}
	}
	for _, p := range b.reserved {
		if g.clashes(&p.group.site) {
			return true
		}
	}
	for _, s := range b.banned {
		if g.equal(s) {
			return true
		}
	}
	return false
}

// choose fills as much of picks as n has room for, and returns how much.
func (n *node) choose(picks []pick, seed uint64, limits []int, bar *barred) int {
	if len(limits) == 1 {
		return n.best(picks[:min(len(picks), limits[0])], seed, bar)
	}

	type entry struct {
		draw
		room int
	}
	var (
		stack   [32]entry
		entries = stack[:0]
		rooms   roomCounts
	)
	for i := range n.children {
		child := &n.children[i]
		var first [1]pick
		child.best(first[:], seed, bar)
		room := child.roomLeft(limits[1:], bar)
		entries = append(entries, entry{first[0].draw, room})
		rooms[room]++
	}

	want := min(len(picks), rooms.sum(limits[0]))
	for got := 0; got < want; {
		least := rooms.least(want - got)
		winner, lowest := -1, noDraw
		for i, e := range entries {
			if e.room >= least && e.beats(lowest) {
				winner, lowest = i, e.draw
			}
		}
		rooms[entries[winner].room]--
		entries[winner].room = 0
		got += n.children[winner].choose(picks[got:want], seed, limits[1:], bar)
	}
	return want
}

// best fills top with the best OSD of each of the best failure domains under n,
// in order, and returns how many it found.
func (n *node) best(top []pick, seed uint64, bar *barred) (found int) {
	if len(top) == 0 {
		return 0
	}
	open := bar.empty()
	cutoff := noDraw // What a domain has to beat to enter top.
	for i := 0; i < len(n.groups); {
		lead := pick{draw: cutoff}
		for dom := n.groups[i].domain; i < len(n.groups) && n.groups[i].domain == dom; i++ {
			g := &n.groups[i]
			hash := lowestHash(seed, g.keys)
			if scoreBound(hash, g.reciprocal) > lead.score || !open && bar.has(g) {
				continue
			}
			if d := (draw{scoreOf(hash, g.reciprocal), hash}); d.beats(lead.draw) {
				lead = pick{d, g}
			}
		}
		if lead.group == nil {
			continue
		}
		found = min(found+1, len(top))
		at := found - 1
		for ; at > 0 && lead.beats(top[at-1].draw); at-- {
			top[at] = top[at-1]
		}
		top[at] = lead
		if found == len(top) {
			cutoff = top[found-1].draw
		}
	}
	return found
}

// lowestHash is kept out of line because only then does the compiler make its
// minimum a conditional move. As a branch it is mispredicted in every group.
//
//go:noinline
func lowestHash(seed uint64, keys []uint64) uint64 {
	lowest := uint64(math.MaxUint64)
	for _, key := range keys {
		lowest = min(lowest, hashOf(seed, key))
	}
	return lowest
}

// roomLeft is the most copies that n can give without what is barred.
func (n *node) roomLeft(limits []int, bar *barred) int {
	if bar.empty() {
		return n.room
	}
	return n.countRoom(limits, bar)
}

func (n *node) countRoom(limits []int, bar *barred) int {
	if len(limits) == 1 {
		return n.countDomains(limits[0], bar)
	}
	var rooms roomCounts
	for i := range n.children {
		rooms[n.children[i].roomLeft(limits[1:], bar)]++
	}
	return rooms.sum(limits[0])
}

// countDomains counts the failure domains that are not barred, up to limit.
func (n *node) countDomains(limit int, bar *barred) (count int) {
	var last domain
	for i := 0; i < len(n.groups) && count < limit; i++ {
		if g := &n.groups[i]; (count == 0 || g.domain != last) && !bar.has(g) {
			count, last = count+1, g.domain
		}
	}
	return count
}

// roomCounts holds, for each amount of room, how many domains have it.
type roomCounts [MaxCopies + 1]int32

// sum is the room in the n roomiest domains, up to MaxCopies.
func (c *roomCounts) sum(n int) (total int) {
	for room := MaxCopies; room > 0 && n > 0; room-- {
		k := min(n, int(c[room]))
		total, n = total+k*room, n-k
	}
	return min(total, MaxCopies)
}

// least is the room that a domain needs to be one of the fewest that together
// hold want copies. Choosing only such domains never leads to a dead end.
func (c *roomCounts) least(want int) int {
	for room := MaxCopies; room > 0; room-- {
		all := room * int(c[room])
		if all >= want {
			return (want-1)%room + 1
		}
		want -= all
	}
	panic("placement: more copies wanted than there is room for")
}
