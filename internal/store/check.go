package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// Check takes a checkpoint and audits it: every block is free or has exactly one
// owner, every row has its object or PG, the logs have no gaps, and the counts
// add up. It reads no data, and changes may go on meanwhile. What it finds wrong
// matches rados.Corrupt.
func (s *Store) Check() error {
	if err := s.checkpointNow(); err != nil {
		return err
	}
	return s.index.Read(func(rows index.Snapshot) error {
		a := audit{
			rows: rows, blocks: alloc.NewAudit(s.sb.area()),
			pgs: map[rados.PGID]*contents{}, counted: map[rados.PGID]object.Usage{}, owners: map[objectID]owner{},
		}
		if err := a.run(); err != nil {
			return s.damage(err)
		}
		return nil
	})
}

type audit struct {
	rows    index.Snapshot
	blocks  *alloc.Audit
	lastID  objectID
	pgs     map[rados.PGID]*contents
	counted map[rados.PGID]object.Usage
	owners  map[objectID]owner // The objects that have other rows.
	shard   extmap.Shard
}

type owner struct {
	flags nodeFlags
	size  int64
}

func (a *audit) run() error {
	r, err := decodeRoot(a.rows.Get(rootKey))
	if err != nil {
		return fmt.Errorf("its root: %w", err)
	}
	a.lastID = r.lastID
	err = loadPGs(a.rows, func(id rados.PGID) *contents {
		if a.pgs[id] == nil {
			a.pgs[id] = new(newContents())
		}
		return a.pgs[id]
	})
	if err != nil {
		return err
	}
	if err := a.each(rowObject, a.object); err != nil {
		return err
	}
	for id, c := range a.pgs {
		if err := a.pg(id, c); err != nil {
			return fmt.Errorf("pg %s: %w", id, err)
		}
	}
	if err := errors.Join(a.each(rowShard, a.shardRow), a.each(rowAttr, a.attrRow), a.each(rowHistory, a.historyRow)); err != nil {
		return err
	}
	return a.blocks.Compare(func(r alloc.Row) []byte { return a.rows.Get(freeMapKey(r)) })
}

func (a *audit) each(kind byte, check func(key, value []byte) error) error {
	return a.rows.Each(kind, func(key, value []byte) error {
		if err := check(key, value); err != nil {
			return fmt.Errorf("row %q: %w", key, err)
		}
		return nil
	})
}

var errOrphan = errors.New("nothing owns it")

func (a *audit) object(key, value []byte) error {
	pool, k, err := parseObjectKey(key)
	if err != nil {
		return err
	}
	n, err := decodeNode(value)
	if err != nil {
		return err
	}
	for bits := range uint8(65) {
		id := rados.PGID{Pool: pool, Start: k.Hash &^ (^rados.Hash(0) >> bits), Bits: bits}
		switch c := a.pgs[id]; {
		case c == nil:
			continue
		case n.id > c.floor && !n.info.Exists():
			return errors.New("the object has no version")
		case n.id > c.floor:
			a.counted[id] = object.Usage{Objects: a.counted[id].Objects + 1, Bytes: a.counted[id].Bytes + n.info.Size}
		case !c.purging:
			return errors.New("the object was destroyed, and will never be purged")
		}
		return a.node(n)
	}
	return errOrphan
}

func (a *audit) node(n node) error {
	if _, twice := a.owners[n.id]; twice || n.id > a.lastID {
		return fmt.Errorf("object id %d is or will be used twice", n.id)
	}
	if n.flags != 0 {
		a.owners[n.id] = owner{n.flags, n.info.Size}
	}
	return a.extentMap(n.inline, n.info.Size)
}

// extentMap checks a shard in which only the first size bytes may hold anything.
func (a *audit) extentMap(row []byte, size int64) error {
	if err := a.shard.Decode(row); err != nil {
		return err
	}
	for i, b := range a.shard.Blocks {
		if b.Addr == 0 {
			continue
		}
		if int64(i)*blockSize >= size {
			return errors.New("it maps a block past the object's end")
		}
		if err := a.blocks.Own(alloc.Extent{Start: b.Addr, Len: 1}); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(a.shard.Fragments, func(f extmap.Fragment) bool { return f.Data != nil && int64(f.End()) > size }) {
		return errors.New("it has bytes past the object's end")
	}
	return nil
}

func (a *audit) pg(id rados.PGID, c *contents) error {
	if a.counted[id] != c.usage {
		return fmt.Errorf("it holds %+v, and counts %+v", a.counted[id], c.usage)
	}
	for _, n := range c.staged {
		if err := a.node(n); err != nil {
			return err
		}
	}
	for _, e := range c.pending {
		for _, extent := range e.extents {
			if err := a.blocks.Own(extent); err != nil {
				return err
			}
		}
	}
	_, err := c.log.changes(c.state.Tail.Seq, c.state.Applied.Seq, func(last object.Seq) []byte {
		return a.rows.Get(pgItemKey(rowHistory, id, last))
	})
	return err
}

func (a *audit) ownerOf(key []byte) owner {
	return a.owners[objectID(binary.BigEndian.Uint64(key[1:]))]
}

func (a *audit) shardRow(key, value []byte) error {
	if len(key) != idKeyLen+2 || a.ownerOf(key).flags&spread == 0 || len(value) == 0 {
		return errOrphan
	}
	return a.extentMap(value, a.ownerOf(key).size-int64(binary.BigEndian.Uint16(key[idKeyLen:]))*extmap.Size)
}

func (a *audit) attrRow(key, _ []byte) error {
	if len(key) <= idKeyLen || a.ownerOf(key).flags&hasAttrs(object.Space(key[idKeyLen])) == 0 {
		return errOrphan
	}
	return nil
}

func (a *audit) historyRow(key, _ []byte) error {
	id, last, err := parsePGKey(key)
	if err != nil || a.pgs[id] == nil {
		return errOrphan
	}
	if _, listed := slices.BinarySearch(a.pgs[id].log.closed, object.Seq(last)); !listed {
		return errOrphan
	}
	return nil
}
