package store

import (
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// Objects are keyed by hash, so a split or a merge rewrites only the rows that
// are keyed by PG: the log and the results. Its cost is bounded by theirs.

func (p *pg) Split(standings [2]object.Standing) ([2]object.Disk, object.Ticket) {
	requireKey(standings[0].Cursor)
	requireKey(standings[1].Cursor)
	require(canSplit(p.id), cannotSplit)
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &record{kind: kindSplit, standings: standings}
	t := p.note(r)
	return [2]object.Disk{r.made[0], r.made[1]}, t
}

func (p *pg) Merge(upper object.Disk, at object.Pos, s object.Standing) (object.Disk, object.Ticket) {
	requireKey(s.Cursor)
	other, ok := upper.(*pg)
	require(ok && other.store == p.store && isLowerHalf(p.id) && other.id == upperOf(p.id), cannotUnite)
	p.mu.Lock()
	defer p.mu.Unlock()
	other.mu.Lock()
	defer other.mu.Unlock()
	require(!other.consumed, usedAgain)
	r := &record{kind: kindUnite, at: at, standing: s, upper: other}
	t := p.note(r)
	return r.made[0], t
}

const (
	cannotSplit = "a PG must be wide enough to split"
	cannotUnite = "only the halves of one PG can merge"
	usedAgain   = "a disk that was split or merged cannot be changed"
)

func canSplit(id rados.PGID) bool      { return id.Bits < clustermap.MaxPGBits }
func upperOf(id rados.PGID) rados.PGID { return id.Whole().Halves()[1] }

func isLowerHalf(id rados.PGID) bool {
	return 0 < id.Bits && id.Bits <= clustermap.MaxPGBits && id.Whole().Halves()[0] == id
}

func (p *pg) split(standings [2]object.Standing, t object.Ticket) (halves []*pg) {
	changes := p.history(p.state.Tail.Seq, p.state.Applied.Seq)
	was := p.consume(t)
	for i, id := range p.id.Halves() {
		half := p.store.heir(id, p)
		half.restartLog(was.state.Tail)
		for _, c := range changes {
			c = c.Within(id)
			half.logChange(&c)
		}
		for _, e := range was.pending {
			if kept := e.Within(id); kept != &e.Entry {
				e = &entry{Entry: *kept, logged: e.logged}
			}
			e.saved, half.pending = false, append(half.pending, e)
		}
		half.state, half.sweeping, half.purgeFrom = was.state, was.sweeping, p.purgeFrom
		half.state.Standing, half.dead = standings[i], was.dead.within(id)
		half.takeResults(was.results.Clone())
		if half.usage = halve(was.usage, i); half.usage != (object.Usage{}) {
			half.recount = &recount{}
		}
		halves = append(halves, half)
	}
	p.store.succeed([]*pg{p}, halves)
	return halves
}

func (p *pg) unite(upper *pg, at object.Pos, s object.Standing, t object.Ticket) []*pg {
	for _, half := range []*pg{p, upper} {
		for _, e := range half.pending {
			half.freed = append(half.freed, e.extents...)
		}
	}
	lo, hi := p.consume(t), upper.consume(t)
	whole := p.store.heir(p.id.Whole(), p, upper)
	whole.state = object.State{Standing: s, Tail: at, Applied: at, Last: at}
	whole.takeResults(object.United(lo.results, hi.results, at.Seq))
	whole.dead, whole.purgeFrom, whole.sweeping = slices.Concat(lo.dead, hi.dead), p.purgeFrom, lo.sweeping || hi.sweeping
	if len(lo.dead) == 0 {
		whole.purgeFrom = object.Key{}
	}
	if whole.usage, whole.recount = sum(lo.usage, hi.usage), lo.recount; lo.recount == nil && hi.recount != nil {
		whole.recount = &recount{from: notBefore(hi.recount.from, upper.id.Start), before: sum(lo.usage, hi.recount.before)}
	}
	p.store.succeed([]*pg{p, upper}, []*pg{whole})
	return []*pg{whole}
}

// consume removes the rows that are keyed by p, and returns what it held. The
// pending entries' blocks are the caller's. What is left is blank, so no chore
// finds work in it, and the next checkpoint deletes its row before it saves that
// of any later PG with the same id.
func (p *pg) consume(t object.Ticket) contents {
	p.unstageAll()
	was := p.contents
	was.pending = slices.Clone(p.pending)
	p.removePending(0, len(p.pending))
	p.restartLog(object.Pos{})
	for client := range p.results {
		p.changedClients[client] = struct{}{}
	}
	for client := range p.changedClients {
		p.rows.Put(pgItemKey(rowResults, p.id, client), nil)
	}
	clear(p.changedClients)
	p.contents, p.consumed = newContents(), true
	p.conclude(t)
	return was
}

// heir returns a PG that takes over, within its range, what consumed ones knew
// of changes that have not reached the index or the device.
func (s *Store) heir(id rados.PGID, of ...*pg) *pg {
	h := newPG(s, id)
	h.merged = map[uint64]mergedBlock{}
	var views []*index.View
	for _, p := range of {
		views = append(views, p.rows)
		maps.Copy(h.copied, p.copied)
		maps.Copy(h.merged, p.merged)
		h.lastCopy, h.lastMerge = max(h.lastCopy, p.lastCopy), max(h.lastMerge, p.lastMerge)
	}
	maps.DeleteFunc(h.copied, func(k object.Key, _ object.Ticket) bool { return !id.Contains(k.Hash) })
	maps.DeleteFunc(h.merged, func(_ uint64, b mergedBlock) bool { return !id.Contains(b.hash) })
	if s.sharedRows == nil {
		h.rows = s.index.Heir(views...)
	}
	return h
}

// takeResults writes the rows at once, so that they count towards the next checkpoint.
func (p *pg) takeResults(results object.Results) {
	var b []byte
	for client, c := range results {
		b = c.Append(b[:0])
		p.rows.Put(pgItemKey(rowResults, p.id, client), b)
	}
	p.results = results
}
