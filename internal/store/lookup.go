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
	if n := p.row(k); n.id > p.floor {
		return n
	}
	return node{}
}

// scanRows yields the PG's rows from key from on, destroyed objects' too. A
// node's inline map is valid only during the call.
func (p *pg) scanRows(from object.Key, yield func(object.Key, node) bool) {
	if from.Hash < p.id.Start {
		from = object.Key{Hash: p.id.Start}
	}
	p.rows.Scan(appendObjectKey(nil, p.id.Pool, from), objectsEnd(p.id), func(key, value []byte) bool {
		_, k, err := parseObjectKey(key)
		var n node
		if err == nil {
			n, err = decodeNode(value)
		}
		if err != nil {
			p.damaged(fmt.Errorf("row %q: %w", key, err))
		}
		return err == nil && yield(k, n)
	})
}

func (p *pg) List(after object.Key, limit int) (page []object.Listed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if limit <= 0 || p.usage.Objects == 0 {
		return nil
	}
	p.scanRows(after, func(k object.Key, n node) bool {
		if n.id > p.floor && k != after {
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

func (p *pg) Attr(k object.Key, space object.Space, name string) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.node(k)
	if n.flags&hasAttrs(space) == 0 {
		return "", false
	}
	p.key = appendAttrKey(p.key[:0], n.id, space, name)
	value := p.rows.Get(p.key)
	return string(value), value != nil
}

func (p *pg) Attrs(k object.Key, space object.Space, lo, hi string, yield func(object.Attr) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.node(k)
	if n.flags&hasAttrs(space) == 0 {
		return
	}
	from, to := attrRange(n.id, space, lo, hi)
	p.rows.Scan(from, to, func(key, value []byte) bool {
		return yield(object.Attr{Key: string(key[idKeyLen+1:]), Value: string(value)})
	})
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

func (p *pg) Extents(k object.Key, r object.Range) (extents []object.Range) {
	p.mu.Lock()
	defer p.mu.Unlock()
	add := func(from, to int64) {
		if n := len(extents); n > 0 && extents[n-1].End() == from {
			extents[n-1].Len += to - from
		} else {
			extents = append(extents, object.Range{Off: from, Len: to - from})
		}
	}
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
