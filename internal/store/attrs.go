package store

import (
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
)

// A page of attrs or undo rows ends once it has this many rows or bytes.
const (
	pageRows  = 128
	pageBytes = 1 << 20
)

// undo is what an attr was.
type undo struct {
	name  string
	value []byte // Nil if it was absent.
}

func encodeUndo(value []byte) []byte { return append(codec.Bool(nil, value != nil), value...) }

// decodeUndo returns a part of b.
func decodeUndo(b []byte) (value []byte, err error) {
	switch {
	case len(b) > 0 && b[0] == 1:
		return b[1:], nil
	case len(b) == 1 && b[0] == 0:
		return nil, nil
	}
	return nil, codec.ErrMalformed
}

// undoPage returns the undo rows that generation g reads, for the names from lo
// up to hi, or if there are more, up to next.
func (p *pg) undoPage(t tableID, g generation, lo, hi string) (page []undo, next string, more bool) {
	from, to := t.undoRange(lo, hi)
	rows, size, current := 0, 0, ""
	p.rows.Scan(from, to, func(key, value []byte) bool {
		name, at, err := parseUndoKey(key)
		if err == nil {
			value, err = decodeUndo(value)
		}
		if !p.parsed(key, err) {
			return false
		}
		if more = name != current && (rows >= pageRows || size >= pageBytes); more {
			next = name
			return false
		}
		if rows, current = rows+1, name; at >= g && (len(page) == 0 || page[len(page)-1].name != name) {
			page, size = append(page, undo{name, slices.Clone(value)}), size+len(value)
		}
		return true
	})
	return page, next, more
}

func (p *pg) Attr(k object.Key, space object.Space, name string) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.node(k)
	if n.flags&hasAttrs(space) == 0 {
		return "", false
	}
	t := n.tableID(space)
	p.key = appendAttrKey(p.key[:0], t.id, space, name)
	value := p.rows.Get(p.key)
	if g := n.views[space].generation; g != 0 {
		p.rows.Scan(t.undoKey(name, g), t.undoKey(name, math.MaxUint64), func(key, row []byte) bool {
			was, err := decodeUndo(row)
			p.parsed(key, err)
			value = slices.Clone(was)
			return false
		})
	}
	return string(value), value != nil
}

func (p *pg) Attrs(k object.Key, space object.Space, lo, hi string, yield func(object.Attr) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := p.node(k); n.flags&hasAttrs(space) != 0 {
		p.attrs(n.tableID(space), n.views[space].generation, lo, hi, yield)
	}
}

// attrs yields what generation g of a table has from lo up to hi.
func (p *pg) attrs(t tableID, g generation, lo, hi string, yield func(object.Attr) bool) {
	for more := true; more; {
		var page []undo
		end := hi
		if more = false; g != 0 {
			var next string
			if page, next, more = p.undoPage(t, g, lo, hi); more {
				end = next
			}
		}
		more, lo = p.overlaid(t, page, lo, end, yield) && more, end
	}
}

// overlaid yields the attr rows from lo up to hi with page laid over them, and
// reports whether yield took them all.
func (p *pg) overlaid(t tableID, page []undo, lo, hi string, yield func(object.Attr) bool) bool {
	ok := true
	give := func(name string, value []byte) {
		ok = ok && (value == nil || yield(object.Attr{Key: name, Value: string(value)}))
	}
	from, to := attrRange(t.id, t.space, lo, hi)
	p.rows.Scan(from, to, func(key, value []byte) bool {
		name := string(key[tableKeyLen:])
		for ; len(page) > 0 && page[0].name <= name; page = page[1:] {
			if give(page[0].name, page[0].value); page[0].name == name {
				value = nil
			}
		}
		give(name, value)
		return ok
	})
	for _, u := range page {
		give(u.name, u.value)
	}
	return ok
}

// eachAttr is attrs for a visit that changes rows.
func (p *pg) eachAttr(t tableID, g generation, lo, hi string, visit func(object.Attr)) {
	for more := true; more; {
		var page []object.Attr
		size := 0
		more = false
		p.attrs(t, g, lo, hi, func(a object.Attr) bool {
			if more = len(page) >= pageRows || size >= pageBytes; more {
				lo = a.Key
			} else {
				page, size = append(page, a), size+len(a.Value)
			}
			return !more
		})
		for _, a := range page {
			visit(a)
		}
	}
}

// sharedTable readies a space for a change. It returns its table if clones read
// that too, or else nil. A clone that is to change takes a copy of its own.
func (ed *editor) sharedTable(space object.Space) *table {
	p, v := ed.pg, ed.views[space]
	if v.generation != 0 {
		p.eachAttr(ed.tableID(space), v.generation, "", "", func(a object.Attr) { ed.putAttr(tableID{ed.fresh, space}, a.Key, a.Value) })
		ed.leaveTable(space)
		ed.flags |= hasAttrs(space)
	}
	if v.table != 0 && ed.tables[space] == nil {
		ed.tables[space] = p.loadTable(ed.tableID(space))
	}
	if t := ed.tables[space]; t != nil && t.shared() {
		return t
	}
	return nil
}

// preserve keeps an attr's value for t's clones, unless it has changed since the last was made.
func (p *pg) preserve(t *table, name string, value []byte) {
	key := t.undoKey(name, t.last)
	if t.undone < t.last {
		t.undone = t.last
		p.saveTable(t)
	} else if p.rows.Get(key) != nil {
		return
	}
	p.rows.Put(key, encodeUndo(value))
}

func (ed *editor) putAttr(t tableID, name, value string) {
	ed.buffer = appendAttrKey(ed.buffer[:0], t.id, t.space, name)
	n := len(ed.buffer)
	ed.buffer = append(ed.buffer, value...)
	ed.pg.rows.Put(ed.buffer[:n], ed.buffer[n:])
}

func (ed *editor) setAttr(space object.Space, name, value string) {
	ed.flags |= hasAttrs(space)
	if t := ed.sharedTable(space); t != nil {
		ed.buffer = appendAttrKey(ed.buffer[:0], t.id, space, name)
		ed.pg.preserve(t, name, ed.pg.rows.Get(ed.buffer))
	}
	ed.putAttr(ed.tableID(space), name, value)
}

func (ed *editor) deleteAttr(space object.Space, name string) {
	if ed.flags&hasAttrs(space) == 0 {
		return
	}
	p, t := ed.pg, ed.sharedTable(space)
	ed.buffer = appendAttrKey(ed.buffer[:0], ed.tableID(space).id, space, name)
	if t != nil {
		if value := p.rows.Get(ed.buffer); value != nil {
			p.preserve(t, name, value)
		}
	}
	p.rows.Put(ed.buffer, nil)
}

// deleteAttrs takes constant time, unless clones keep the attrs and it spares some others.
func (ed *editor) deleteAttrs(space object.Space, lo, hi string) {
	if lo == "" && hi == "" || ed.flags&hasAttrs(space) == 0 {
		ed.leaveTable(space)
		return
	}
	p := ed.pg
	if t := ed.sharedTable(space); t != nil {
		p.eachAttr(t.tableID, 0, lo, hi, func(a object.Attr) { p.preserve(t, a.Key, append([]byte{}, a.Value...)) })
	}
	p.rows.DeleteRange(attrRange(ed.tableID(space).id, space, lo, hi))
}
