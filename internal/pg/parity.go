package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
)

// The members of an erasure-coded PG must agree on an object's Info and attrs, as any do.
// Their rows differ, and are checked against the code, by their sums.

// sums returns what the record's members say of their rows, given their digests in that order.
func (p *PG) sums(digests []Digest) []erasure.Summed {
	sums := make([]erasure.Summed, len(digests))
	for i := range digests {
		sums[i] = erasure.Summed{Shard: p.lead.record.Seats[i].Shard(p.id, digests[i].Key.Hash), Sum: digests[i].Coded}
	}
	return sums
}

// holdersAmong returns the members whose rows a repair may use.
func (p *PG) holdersAmong(all []witness, trusted func(witness) bool) (holders []Holder) {
	for _, w := range all {
		if p.code != nil && trusted(w) {
			holders = append(holders, Holder{w.id, p.lead.record.Seat(w.id)})
		}
	}
	return holders
}

// recoverable reports whether holders have w's shard, or enough to compute it.
func (p *PG) recoverable(w witness, holders []Holder) bool {
	var shards erasure.Set
	key := p.lead.repair.key
	for _, h := range holders {
		shards |= erasure.Only(h.Seat.Shard(p.id, key.Hash))
	}
	return shards.Len() >= p.code.Data || shards.Has(p.lead.record.Seat(w.id).Shard(p.id, key.Hash))
}

// judgeRows plans the mends for a page of members that agree on all else. It reports
// whether the page needs another look afterwards.
func (p *PG) judgeRows(all []witness, plan func(to, from witness, ranges []object.Range, holders []Holder)) (again bool) {
	r := p.lead.repair
	other := func(i int) witness { return all[(i+1)%len(all)] }
	var edges []int64
	digests := make([]Digest, len(all))
	for i, w := range all {
		for _, bad := range w.Bad {
			edges = append(edges, bad.Off, bad.End())
		}
		digests[i] = w.Digest
	}
	// Among those whose blocks all pass their checksums, only the code can tell who is wrong.
	var sums []erasure.Summed
	for i, sum := range p.sums(digests) {
		if len(all[i].Bad) == 0 {
			sums = append(sums, sum)
		}
	}
	switch {
	case !all[0].Info.Exists():
		return false
	case p.code.Agree(sums):
	case len(edges) > 0:
		// Rows computed from a wrong shard would agree with it, and a sound one would then
		// get the blame. The bad blocks alone may yet be clear of it.
		first, last := slices.Min(edges), slices.Max(edges)
		if r.undecided = true; r.span.Len == 0 {
			p.wantRepair(r.key, object.Range{Off: first, Len: last - first})
		}
		return false
	default:
		i := p.code.Culprit(sums)
		if i < 0 {
			r.undecided = true
			return false
		}
		plan(all[i], other(i), []object.Range{all[i].Rows}, p.holdersAmong(all, func(w witness) bool { return w.id != all[i].id }))
		return false
	}
	whole := true
	for i, w := range all {
		var good []object.Range
		for rows := range object.Between(edges) {
			switch {
			case !object.Holds(w.Bad, rows.Off):
			case p.recoverable(w, p.holdersAmong(all, func(o witness) bool { return !object.Holds(o.Bad, rows.Off) })):
				good = append(good, rows)
			default:
				whole, r.lost = false, object.Hull(r.lost, p.bytesOf(rows, w.Info))
			}
		}
		if len(good) > 0 {
			plan(w, other(i), coarse(object.Merge(good, w.Info.Size)), p.holdersAmong(all, func(witness) bool { return true }))
		}
	}
	return whole && slices.ContainsFunc(r.orders, func(o order) bool { return len(o.Ranges) > 0 })
}

// bytesOf turns a range that is stored of an object into the range of it that users know.
func (p *PG) bytesOf(stored object.Range, info object.Info) object.Range {
	if p.code == nil {
		return stored
	}
	return p.code.Span(stored).Within(object.Range{Len: info.Size})
}

// rowsOf returns the stored range that holds a range of an object, on any member.
func (p *PG) rowsOf(r object.Range) object.Range {
	if p.code == nil || r.Len == 0 {
		return r
	}
	off := p.code.Rows(r.Off, p.code.Data-1)
	return object.Range{Off: off, Len: p.code.Rows(r.End(), 0) - off}
}
