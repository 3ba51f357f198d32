package store

import (
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// clones yields the PG's clones whose keys sort after after.
func (p *pg) clones(after object.Key, yield func(object.Clone) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.usage.Clones == 0 {
		return
	}
	p.scanRows(after, func(k object.Key, n node) bool {
		return k == after || k.Snap == 0 || n.id <= p.floor || yield(object.Clone{Key: k, Info: n.info, Pin: n.pin})
	})
}

func (p *pg) NextClone(k object.Key) (next object.Clone, ok bool) {
	p.clones(k, func(c object.Clone) bool {
		if ok = c.Key.Head() == k.Head(); ok {
			next = c
		}
		return false
	})
	return next, ok
}

func (p *pg) LastClone(k object.Key) (last object.Clone, ok bool) {
	p.clones(k.Head(), func(c object.Clone) bool {
		if c.Key.Head() == k.Head() {
			last, ok = c, true
		}
		return last == c
	})
	return last, ok
}

func (p *pg) Changes(a, b object.Key, r object.Range) []object.Range {
	if r.Len = min(r.Len, max(p.Stat(a).Size, p.Stat(b).Size)-r.Off); r.Len <= 0 {
		return nil
	}
	return []object.Range{r}
}

func (p *pg) Pinned(from rados.SnapID, limit int) (clones []object.Clone) {
	p.clones(object.Key{}, func(c object.Clone) bool {
		switch {
		case c.Pin < from:
		case len(clones) == 0 || c.Pin < clones[0].Pin:
			clones = append(clones[:0], c)
		case c.Pin == clones[0].Pin:
			clones = append(clones, c)
		}
		return true
	})
	return clones[:min(len(clones), limit)]
}

func (p *pg) Repin(k object.Key, pin rados.SnapID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.note(&record{kind: kindRepin, key: k, pin: pin})
}

func (p *pg) repin(k object.Key, pin rados.SnapID) {
	n := p.node(k)
	if n.pin = pin; pin == 0 {
		p.drop(n)
		n = node{}
	}
	p.putRow(k, n)
}
