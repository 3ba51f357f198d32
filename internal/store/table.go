package store

import (
	"cmp"
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Versions share their attrs through a table. Its attr rows are the head's, which
// reads them like any object. A clone is a generation of the table. Before the
// head changes an attr for the first time in a generation, the old value goes to
// an undo row under that generation. A clone reads an attr's first undo row from
// its own generation on, or else the attr row. So making or dropping a clone
// touches no attr, and a sweep removes the rows that nobody reads any more.

// generation numbers a table's clones from 1.
type generation uint64

// view says where a version's attrs of one space are.
type view struct {
	table      objectID   // Zero for the version's own id.
	generation generation // Zero if it reads the attr rows alone.
}

// table has a row only while it has clones.
type table struct {
	tableID
	headless bool
	last     generation   // The latest that was given out.
	undone   generation   // No undo row has a later one.
	clones   []generation // In order.
}

func (t *table) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(codec.Bool(b, t.headless), t.last), t.undone), len(t.clones))
	var before generation
	for _, g := range t.clones {
		b, before = codec.Uint(b, g-before), g
	}
	return b
}

func decodeTable(b []byte) (*table, error) {
	r := codec.NewReader(b)
	t := &table{headless: r.Bool(), last: generation(r.Uint()), undone: generation(r.Uint())}
	t.clones = make([]generation, r.Count(math.MaxInt32, 1))
	var g generation
	for i := range t.clones {
		step := generation(r.UpTo(uint64(t.last - g)))
		if g += step; step == 0 {
			r.Fail()
		}
		t.clones[i] = g
	}
	if len(t.clones) == 0 || t.undone > t.last {
		r.Fail()
	}
	return t, r.End()
}

func (t *table) shared() bool { return len(t.clones) > 0 }

// hasClone reports whether a clone's generation lies in (after, through].
func (t *table) hasClone(after, through generation) bool {
	i, _ := slices.BinarySearch(t.clones, after+1)
	return i < len(t.clones) && t.clones[i] <= through
}

// spaces yields those in which n may have attrs.
func (n *node) spaces(yield func(object.Space) bool) {
	for space := range object.Omap + 1 {
		if n.flags&hasAttrs(space) != 0 && !yield(space) {
			return
		}
	}
}

func (n *node) tableID(space object.Space) tableID {
	return tableID{cmp.Or(n.views[space].table, n.id), space}
}

func (p *pg) loadTable(id tableID) *table {
	key := id.key(rowTable)
	if row := p.rows.Get(key); row != nil {
		if t, err := decodeTable(row); p.parsed(key, err) {
			t.tableID = id
			return t
		}
	}
	return &table{tableID: id}
}

func (p *pg) saveTable(t *table) { p.rows.Put(t.key(rowTable), t.append(nil)) }

// freeze returns a view that goes on showing what n, which reads the attr rows, has now.
func (p *pg) freeze(n *node, space object.Space) view {
	t := p.loadTable(n.tableID(space))
	t.last++
	t.clones, n.views[space].table = append(t.clones, t.last), t.id
	p.saveTable(t)
	return view{t.id, t.last}
}

// thaw returns a head's view of what clone has. It is its table's newest, and
// the table has no head. What an earlier head changed is undone.
func (p *pg) thaw(h rados.Hash, clone *node, space object.Space) view {
	if clone.views[space].generation == 0 {
		clone.views[space] = p.freeze(clone, space)
	}
	t, g := p.loadTable(clone.tableID(space)), clone.views[space].generation
	for from, more := "", t.undone >= g; more; {
		var page []undo
		page, from, more = p.undoPage(t.tableID, g, from, "")
		for _, u := range page {
			p.rows.Put(appendAttrKey(nil, t.id, space, u.name), u.value)
			p.rows.DeleteRange(t.undoKey(u.name, g), t.undoKey(u.name, math.MaxUint64))
		}
	}
	t.headless, t.undone = false, min(t.undone, g-1)
	p.saveTable(t)
	// A sweep starts over, as it relies on the last row that it has kept.
	p.rows.Put(t.sweepKey(p.id.Pool, h), nil)
	p.queueSweep(h, t)
	return view{table: t.id}
}

// leaveTable leaves the version without attrs in a space.
func (ed *editor) leaveTable(space object.Space) {
	if ed.flags&hasAttrs(space) == 0 {
		return
	}
	p, t, v := ed.pg, &table{tableID: ed.tableID(space)}, ed.views[space]
	if v.table != 0 {
		t = p.loadTable(t.tableID)
	}
	ed.flags, ed.tables[space] = ed.flags&^hasAttrs(space), nil
	if v.generation == 0 {
		t.headless = true
	} else if i, ok := slices.BinarySearch(t.clones, v.generation); ok {
		t.clones = slices.Delete(t.clones, i, i+1)
	}
	if t.shared() {
		p.saveTable(t)
		p.queueSweep(ed.key.Hash, t)
		ed.views[space] = view{table: ed.fresh}
		return
	}
	if v.generation != 0 {
		p.rows.Put(t.key(rowTable), nil)
		p.rows.Put(t.sweepKey(p.id.Pool, ed.key.Hash), nil)
		p.rows.DeleteRange(t.undoRange("", ""))
		ed.views[space] = view{table: ed.fresh}
	}
	if t.headless {
		p.rows.DeleteRange(attrRange(t.id, space, "", ""))
	}
}
