package store

import (
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// countRowsAtOnce bounds how long one page of a recount holds its PG.
const countRowsAtOnce = 512

// recount is how far a PG's objects have been counted since a split. Until it
// ends, the PG's usage is an estimate, in which only a zero can be trusted.
type recount struct {
	from   object.Key   // The first key that is yet to be counted.
	before object.Usage // Exactly what lies before it.
}

func (c *recount) passed(k object.Key) bool { return k.Compare(c.from) < 0 }

// appendRecount takes nil too.
func appendRecount(b []byte, c *recount) []byte {
	if b = codec.Bool(b, c != nil); c != nil {
		b = appendUsage(c.from.Append(b), c.before)
	}
	return b
}

func readRecount(r *codec.Reader) *recount {
	if !r.Bool() {
		return nil
	}
	return &recount{object.ReadKey(r), readUsage(r)}
}

func appendUsage(b []byte, u object.Usage) []byte {
	return codec.Uint(codec.Uint(codec.Uint(b, u.Objects), u.Bytes), u.Clones)
}

func readUsage(r *codec.Reader) object.Usage {
	return object.Usage{Objects: r.Int(), Bytes: r.Int(), Clones: r.Int()}
}

// tally adds n, the object at k, to u that many times.
func tally(u *object.Usage, k object.Key, n *node, times int64) {
	switch {
	case n.id == 0:
	case k.Snap != 0:
		u.Clones += times
	default:
		u.Objects, u.Bytes = u.Objects+times, u.Bytes+times*n.info.Size
	}
}

func sum(a, b object.Usage) object.Usage {
	return object.Usage{Objects: a.Objects + b.Objects, Bytes: a.Bytes + b.Bytes, Clones: a.Clones + b.Clones}
}

// nonZero returns u, with at least 1 of whatever like has any of.
func nonZero(u, like object.Usage) object.Usage {
	keep := func(n, like int64) int64 { return max(n, min(like, 1)) }
	return object.Usage{Objects: keep(u.Objects, like.Objects), Bytes: keep(u.Bytes, like.Bytes), Clones: keep(u.Clones, like.Clones)}
}

// halve estimates the usage of half 0 or 1.
func halve(u object.Usage, half int) object.Usage {
	odd := int64(half)
	return nonZero(object.Usage{Objects: (u.Objects + odd) / 2, Bytes: (u.Bytes + odd) / 2, Clones: (u.Clones + odd) / 2}, u)
}

// account follows a change of the object at k from old to n.
func (p *pg) account(k object.Key, old, n *node) {
	var change object.Usage
	tally(&change, k, old, -1)
	tally(&change, k, n, 1)
	if p.recount == nil {
		p.usage = sum(p.usage, change)
		return
	}
	if p.usage = nonZero(sum(p.usage, change), p.usage); p.recount.passed(k) {
		p.recount.before = sum(p.recount.before, change)
	}
}

// countSome returns zero if there is nothing to count. Its record has the
// outcome, so neither the gate nor a replay waits for a scan.
func (p *pg) countSome() object.Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recount == nil {
		return 0
	}
	r, rows := &record{kind: kindCount, usage: p.recount.before}, 0
	p.scanRows(p.recount.from, func(k object.Key, n node) bool {
		if r.more = rows == countRowsAtOnce; r.more {
			r.key = k
		} else if rows++; p.dead.spares(k, n.id) {
			tally(&r.usage, k, &n, 1)
		}
		return !r.more
	})
	return p.note(r)
}

func (p *pg) counted(r *record) {
	if r.more {
		p.recount = &recount{r.key, r.usage}
	} else {
		p.usage, p.recount = r.usage, nil
	}
}

// notBefore returns k, or the first key of a hash if that is later.
func notBefore(k object.Key, h rados.Hash) object.Key {
	if k.Hash < h {
		return object.Key{Hash: h}
	}
	return k
}
