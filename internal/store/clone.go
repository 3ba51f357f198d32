package store

import (
	"fmt"
	"math"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// relist follows a change of the row at k in the two lists of clones. Their rows
// hold the clone's id, which shows whether it was destroyed.
func (p *pg) relist(k object.Key, old, n *node) {
	if k.Snap == 0 || old.id == n.id && old.pin == n.pin {
		return
	}
	if old.id != 0 {
		p.rows.Put(pinKey(p.id.Pool, old.pin, k), nil)
	}
	var row []byte
	if n.id != 0 {
		row = codec.Uint(nil, n.id)
		p.rows.Put(pinKey(p.id.Pool, n.pin, k), row)
	}
	if old.id != n.id {
		p.rows.Put(cloneKey(p.id.Pool, k), row)
	}
}

func decodeListing(b []byte) (objectID, error) {
	r := codec.NewReader(b)
	id := objectID(r.Uint())
	return id, r.End()
}

// parsed fails the store unless err, which is about a row, is nil.
func (p *pg) parsed(key []byte, err error) bool {
	if err != nil {
		p.damaged(fmt.Errorf("row %q: %w", key, err))
	}
	return err == nil
}

// listsLive reports whether a row in a list of clones has one that was not destroyed.
func (p *pg) listsLive(k object.Key, key, value []byte) bool {
	id, err := decodeListing(value)
	return p.parsed(key, err) && p.dead.spares(k, id)
}

// newest returns the key of the newest clone in k's family, or else of its head.
func (p *pg) newest(k object.Key) object.Key {
	if k.Snap = 0; p.usage.Clones == 0 {
		return k
	}
	from, to := familyRange(rowClone, p.id.Pool, k)
	p.rows.Scan(from, to, func(key, value []byte) bool {
		_, clone, err := parseCloneKey(key)
		if p.parsed(key, err) && p.listsLive(k, key, value) {
			k.Snap = clone.Snap
		}
		return k.Snap == 0
	})
	return k
}

func (n *node) clone(k object.Key) object.Clone {
	return object.Clone{Key: k, Info: n.info, Pin: n.pin}
}

func (p *pg) LastClone(k object.Key) (object.Clone, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if k = p.newest(k); k.Snap == 0 {
		return object.Clone{}, false
	}
	n := p.node(k)
	return n.clone(k), true
}

func (p *pg) NextClone(k object.Key) (next object.Clone, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.usage.Clones == 0 {
		return next, false
	}
	_, end := familyRange(rowObject, p.id.Pool, k)
	p.scanRange(append(appendObjectKey(nil, p.id.Pool, k), 0), end, func(k object.Key, n node) bool {
		if ok = p.dead.spares(k, n.id); ok {
			next = n.clone(k)
		}
		return !ok
	})
	return next, ok
}

func (p *pg) Pinned(from rados.SnapID, limit int) (clones []object.Clone) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var keys []object.Key
	for more := p.usage.Clones > 0 && limit > 0; more && len(keys) == 0; {
		keys, from, more = p.pinnedAt(from, limit)
	}
	for _, k := range keys {
		n := p.node(k)
		clones = append(clones, n.clone(k))
	}
	return clones
}

// pinnedAt returns up to limit of the clones with one pin, and the next pin that
// the PG may have. The list has the pool's other PGs too, so it is read in leaps.
func (p *pg) pinnedAt(pin rados.SnapID, limit int) (keys []object.Key, next rados.SnapID, more bool) {
	p.rows.Scan(pinKey(p.id.Pool, pin, object.Key{Hash: p.id.Start}), pinsEnd(p.id.Pool), func(key, value []byte) bool {
		_, found, k, err := parsePinKey(key)
		switch {
		case !p.parsed(key, err):
			return false
		case found == pin && p.id.Contains(k.Hash):
			if p.listsLive(k, key, value) {
				keys = append(keys, k)
			}
			return len(keys) < limit
		case k.Hash > p.id.End():
			next, more = found+1, found < math.MaxUint64
		default:
			next, more = found, true
		}
		return false
	})
	return keys, next, more
}

func (p *pg) Repin(k object.Key, pin rados.SnapID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.note(&record{kind: kindRepin, key: k, pin: pin})
}

// repin takes a clone that is absent too.
func (p *pg) repin(k object.Key, pin rados.SnapID) {
	old := p.claimKey(k)
	n := old
	if n.pin = pin; pin == 0 {
		p.drop(k, old)
		n = node{}
	}
	p.replace(k, &old, n)
}

const notNewest = "a new clone must be the newest"

// canKeep reports whether keep may follow newest, which is a result of p.newest.
func (p *pg) canKeep(newest object.Key, keep object.Keep) bool {
	return keep.Snap != 0 && (newest.Snap == 0 || newest.Snap <= keep.Snap && p.node(newest).info.Made < keep.Made)
}

// keep makes a clone with the given id of the head at k, and returns the head.
func (p *pg) keep(k object.Key, keep object.Keep, id objectID) node {
	at := k.At(keep.Snap)
	p.repin(at, 0)
	head := p.node(k)
	clone := p.twin(&head, id)
	clone.info, clone.pin = keep.Info(head.info), keep.Pin
	clone.links = [2]link{older: head.links[older], newer: linkTo(k)}
	p.relink(k, head.links[older], newer, linkTo(at))
	head.links[older] = linkTo(at)
	for space := range head.spaces {
		clone.views[space] = p.freeze(&head, space)
	}
	p.replace(at, &node{}, clone)
	p.putRow(k, head)
	return head
}

// derive returns a head with the given id that has all of its family's newest
// clone. The old head has been dropped.
func (p *pg) derive(k object.Key, id objectID) node {
	at := p.newest(k)
	clone := p.node(at)
	head := p.twin(&clone, id)
	clone.links[newer], head.links[older] = linkTo(k), linkTo(at)
	for space := range clone.spaces {
		head.views[space] = p.thaw(k.Hash, &clone, space)
	}
	p.putRow(at, clone)
	return head
}

// twin returns a version with the given id, a copy of n's extent map, and no kin.
func (p *pg) twin(n *node, id objectID) node {
	for number := 0; n.flags&spread != 0 && int64(number)*extmap.Size < n.info.Size; number++ {
		p.key = appendShardKey(p.key[:0], n.id, number)
		if row := p.rows.Get(p.key); row != nil {
			p.key = appendShardKey(p.key[:0], id, number)
			p.rows.Put(p.key, row)
		}
	}
	return node{id: id, flags: n.flags, info: n.info, inline: n.inline}
}
