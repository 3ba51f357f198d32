package store

import (
	"fmt"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
)

// row returns the row at k, even a destroyed object's.
func (p *pg) row(k object.Key) node {
	p.key = appendObjectKey(p.key[:0], p.id.Pool, k)
	b := p.rows.Get(p.key)
	if b == nil {
		return node{}
	}
	n, err := decodeNode(b)
	if err != nil {
		p.damaged(fmt.Errorf("object %q: %w", k.Name, err))
		return node{}
	}
	return n
}

func (p *pg) putRow(k object.Key, n node) {
	p.key = appendObjectKey(p.key[:0], p.id.Pool, k)
	if n.id == 0 {
		p.rows.Put(p.key, nil)
		return
	}
	keyLen := len(p.key)
	b := n.append(p.key)
	if p.rows.Put(b[:keyLen], b[keyLen:]); cap(b) <= maxScratch {
		p.key = b
	}
}

// node returns the object at k.
func (p *pg) node(k object.Key) node {
	if n := p.row(k); p.dead.spares(k, n.id) {
		return n
	}
	return node{}
}

// scanRows yields the PG's rows from key from on, destroyed objects' too. A
// node's inline map is valid only during the call.
func (p *pg) scanRows(from object.Key, yield func(object.Key, node) bool) {
	p.scanRange(appendObjectKey(nil, p.id.Pool, notBefore(from, p.id.Start)), objectsEnd(p.id.Pool, p.id.End()), yield)
}

func (p *pg) scanRange(lo, hi []byte, yield func(object.Key, node) bool) {
	p.rows.Scan(lo, hi, func(key, value []byte) bool {
		_, k, err := parseObjectKey(key)
		var n node
		if err == nil {
			n, err = decodeNode(value)
		}
		return p.parsed(key, err) && yield(k, n)
	})
}

func (p *pg) List(after object.Key, limit int) (page []object.Listed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if limit <= 0 || p.usage == (object.Usage{}) {
		return nil
	}
	p.scanRows(after, func(k object.Key, n node) bool {
		if p.dead.spares(k, n.id) && k != after {
			page = append(page, object.Listed{Key: k, Version: n.info.Version})
		}
		return len(page) < limit
	})
	return page
}

func (p *pg) Stat(k object.Key) object.Info {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.node(k).info
}

// walk visits each block of n that overlaps r, in order. part is the overlap,
// and the fragments, which are not clipped to it, count from the offset base.
func (p *pg) walk(n *node, r object.Range, visit func(part object.Range, b extmap.Block, base int64, over []extmap.Fragment)) {
	ed := p.edit(object.Key{}, *n)
	defer ed.abandon()
	for off := r.Off; off < r.End(); {
		shard, within := ed.at(off)
		part := object.Range{Off: off, Len: min(r.End()-off, blockSize-off%blockSize)}
		visit(part, shard.Blocks[within/blockSize], off-int64(within), shard.Overlapping(within, within+int(part.Len)))
		off = part.End()
	}
}

// extend adds [from, to), unless it is empty, to ranges, which end before it.
func extend(ranges []object.Range, from, to int64) []object.Range {
	switch n := len(ranges); {
	case from >= to:
	case n > 0 && ranges[n-1].End() == from:
		ranges[n-1].Len += to - from
	default:
		ranges = append(ranges, object.Range{Off: from, Len: to - from})
	}
	return ranges
}

func (p *pg) Extents(k object.Key, r object.Range) (extents []object.Range) {
	p.mu.Lock()
	defer p.mu.Unlock()
	add := func(from, to int64) { extents = extend(extents, from, to) }
	n := p.node(k)
	r.Len = min(r.Len, n.info.Size-r.Off)
	p.walk(&n, r, func(part object.Range, b extmap.Block, base int64, over []extmap.Fragment) {
		if b.Addr != 0 {
			add(part.Off, part.End())
			return
		}
		for _, f := range over {
			if f.Data != nil {
				add(max(part.Off, base+int64(f.Off)), min(part.End(), base+int64(f.End())))
			}
		}
	})
	return extents
}

func (p *pg) Changes(a, b object.Key, r object.Range) (changes []object.Range) {
	p.mu.Lock()
	defer p.mu.Unlock()
	x, y := p.edit(a, p.node(a)), p.edit(b, p.node(b))
	defer x.abandon()
	defer y.abandon()
	require(a.Head() == b.Head() && x.id != 0 && y.id != 0 || p.Err() != nil, "changes need two versions of one name")
	r.Len = min(r.Len, max(x.info.Size, y.info.Size)-r.Off)
	for off := r.Off; off < r.End(); off = roundUp(off + 1) {
		xs, within := x.at(off)
		ys, _ := y.at(off)
		base := off - int64(within)
		end := int(min(roundUp(off+1), r.End()) - base)
		extmap.Differences(xs, ys, int(x.info.Size-base), int(y.info.Size-base), within, end, func(from, to int) {
			changes = extend(changes, base+int64(from), base+int64(to))
		})
	}
	return changes
}
