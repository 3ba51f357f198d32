package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/btree"
)

// row is a key and its value in one allocation. It never changes.
type row struct {
	// The key's first bytes, which settle most comparisons without a cache miss.
	prefix  [2]uint64
	b       []byte
	keyLen  int32
	deleted bool
}

// rowOverhead is about what a row costs in a tree and a batch, beyond its bytes.
const rowOverhead = 80

func newRow(key, value []byte) row {
	b := make([]byte, len(key)+len(value))
	copy(b[copy(b, key):], value)
	r := probe(key)
	r.b, r.deleted = b, value == nil
	return r
}

func probe(key []byte) row {
	var p [16]byte
	copy(p[:], key)
	return row{prefix: [2]uint64{binary.BigEndian.Uint64(p[:]), binary.BigEndian.Uint64(p[8:])}, b: key, keyLen: int32(len(key))}
}

func (r row) less(o row) bool {
	switch {
	case r.prefix[0] != o.prefix[0]:
		return r.prefix[0] < o.prefix[0]
	case r.prefix[1] != o.prefix[1]:
		return r.prefix[1] < o.prefix[1]
	}
	return bytes.Compare(r.key(), o.key()) < 0
}

func (r row) key() []byte { return r.b[:r.keyLen] }

func (r row) value() []byte {
	if r.deleted {
		return nil
	}
	return r.b[r.keyLen:]
}

// changes is what one View did in one Generation. Its rows are newer than its cleared spans.
type changes struct {
	rows    *btree.BTreeG[row]
	cleared spans
}

func (c *changes) last() []byte {
	r, _ := c.rows.Max()
	return r.key()
}

// clearedTo returns the end of a cleared span that holds key, or nil.
func (c *changes) clearedTo(key []byte) []byte {
	if i, ok := c.cleared.holding(key); ok {
		return c.cleared[i].hi
	}
	return nil
}

type layer struct {
	generation *Generation
	number     uint64                  // Later layers have higher ones.
	depth      int                     // Above that of the layers in its Generation that it may override.
	changes    atomic.Pointer[changes] // Nil once Pebble has them.
}

// View reads and changes rows that no other View touches. It is not safe for
// concurrent use. A value that it returns is never nil for a row that exists,
// and must not be changed.
type View struct {
	db     *DB
	layers []*layer // Newest first.
	own    *layer   // The only one that it may change. Others may be inherited.
	gaps   gaps
	gets   int64
}

// View returns a new View.
func (d *DB) View() *View { return &View{db: d} }

// inheritCost is what a Generation is charged for an inherited layer. Each one
// slows lookups, so many of them bring on the checkpoint that ends them.
const inheritCost = 1 << 10

// Heir returns a View that goes on from views, which are not used again. They may
// have several heirs, which share out their rows. No Cut may be under way.
func (d *DB) Heir(views ...*View) *View {
	var layers []*layer
	for _, v := range views {
		layers = append(layers, v.layers...)
	}
	slices.SortFunc(layers, func(a, b *layer) int { return cmp.Compare(b.number, a.number) })
	layers = uncommitted(slices.Compact(layers))
	d.open.Load().bytes.Add(int64(len(layers)) * inheritCost)
	return &View{db: d, layers: layers}
}

// uncommitted cuts layers, which are newest first, at the first that Pebble has.
func uncommitted(layers []*layer) []*layer {
	if i := slices.IndexFunc(layers, func(l *layer) bool { return l.changes.Load() == nil }); i >= 0 {
		return slices.Delete(layers, i, len(layers))
	}
	return layers
}

// Gets counts the calls of Get.
func (v *View) Gets() int64 { return v.gets }

// Get returns a row's value, or nil.
func (v *View) Get(key []byte) []byte {
	if v.gets++; !v.db.cached[key[0]] {
		return v.lookup(key)
	}
	value, ok := v.db.rows.get(key)
	if !ok {
		value = v.lookup(key)
		v.db.rows.put(key, value)
	}
	return value
}

func (v *View) lookup(key []byte) []byte {
	for _, l := range v.layers {
		c := l.changes.Load()
		if c == nil {
			break
		}
		if r, ok := c.rows.Get(probe(key)); ok {
			return r.value()
		}
		if c.clearedTo(key) != nil {
			return nil
		}
	}
	return v.db.Get(key)
}

// top returns the open Generation's changes, and charges it for size bytes.
func (v *View) top(size int) *changes {
	g := v.db.open.Load()
	g.bytes.Add(int64(size + rowOverhead))
	if v.own == nil || v.own.generation != g {
		l := &layer{generation: g, number: v.db.layers.Add(1)}
		for _, below := range v.layers {
			if below.generation == g {
				l.depth = max(l.depth, below.depth+1)
			}
		}
		l.changes.Store(&changes{rows: btree.NewG(16, row.less)})
		v.own, v.layers = l, slices.Insert(uncommitted(v.layers), 0, l)
		g.mu.Lock()
		g.layers = append(g.layers, l)
		g.mu.Unlock()
	}
	return v.own.changes.Load()
}

// Put sets a row to a copy of value, or deletes it if value is nil.
func (v *View) Put(key, value []byte) {
	if old, replaced := v.top(len(key) + len(value)).rows.ReplaceOrInsert(newRow(key, value)); replaced {
		v.own.generation.bytes.Add(-int64(len(old.b) + rowOverhead))
	}
	if v.db.cached[key[0]] {
		v.db.rows.put(key, value)
	}
	if value == nil {
		v.db.deleted.Store(true)
	} else if len(v.gaps.list) > 0 {
		v.gaps.fill(key)
	}
}

// maxPointDeletes is the most rows that DeleteRange deletes one by one. Range
// tombstones take constant time, but many of them slow every lookup.
const maxPointDeletes = 128

// DeleteRange deletes the rows in [lo, hi). Pebble purges a long run of them in
// the background.
func (v *View) DeleteRange(lo, hi []byte) {
	var keys [][]byte
	v.Scan(lo, hi, func(key, _ []byte) bool {
		keys = append(keys, slices.Clone(key))
		return len(keys) <= maxPointDeletes
	})
	if len(keys) <= maxPointDeletes {
		for _, key := range keys {
			v.Put(key, nil)
		}
		return
	}
	// Tombstones that all start at a queue's beginning would overlap, and Pebble
	// splits each at the ends of the others.
	lo = keys[0]
	v.db.deleted.Store(true)
	c := v.top(len(lo) + len(hi))
	var covered []row
	c.rows.AscendRange(probe(lo), probe(hi), func(r row) bool {
		covered = append(covered, r)
		return true
	})
	for _, r := range covered {
		c.rows.Delete(r)
	}
	c.cleared = c.cleared.with(span{lo: lo, hi: slices.Clone(hi)})
}

// Scan yields the rows in [lo, hi) in order, until yield returns false. The
// slices are valid only during the call, which must not change v.
func (v *View) Scan(lo, hi []byte, yield func(key, value []byte) bool) {
	from, to := v.gaps.next(lo, hi)
	if bytes.Compare(from, to) >= 0 {
		return
	}
	// The layers are taken before the iterator: one that is committed in between
	// shows twice, which is harmless, and never not at all.
	var m merge
	for _, l := range v.layers {
		if c := l.changes.Load(); c != nil {
			m.sources = append(m.sources, source{changes: c})
		} else {
			break
		}
	}
	_ = v.db.use(func(db *pebble.DB) error { // Fail hears of it.
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
		if err != nil {
			return err
		}
		m.sources, m.it = append(m.sources, source{it: it}), it
		v.scan(&m, span{lo: lo, hi: hi}, span{lo: from, hi: to}, yield)
		v.db.steps.Add(m.steps())
		return it.Close()
	})
}

// scan runs m over the parts of all that lie between known gaps, from the first
// on, and notes the new gaps that it meets.
func (v *View) scan(m *merge, all, part span, yield func(key, value []byte) bool) {
	// No row lies between empty and where m is, and getting there took the steps since before.
	empty, before := append(make([]byte, 0, 64), all.lo...), int64(0)
	reach := func(key []byte) {
		now := m.steps()
		if now-before > minGap {
			v.gaps.add(empty, key)
		}
		before = now
	}
	for {
		done := m.run(part.lo, part.hi, func(key, value []byte) bool {
			reach(key)
			empty = append(append(empty[:0], key...), 0)
			return yield(key, value)
		})
		if !done || m.it.Error() != nil {
			return
		}
		if part.lo, part.hi = v.gaps.next(part.hi, all.hi); bytes.Compare(part.lo, part.hi) >= 0 {
			reach(all.hi)
			return
		}
		m.it.SetBounds(part.lo, part.hi)
	}
}
