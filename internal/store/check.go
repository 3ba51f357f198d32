package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// Check takes a checkpoint and audits it: every block is free or has one owner
// or one run of versions that share it, every row has its object or PG, the logs have no gaps, and the counts
// add up. It reads no data, and changes may go on meanwhile. What it finds wrong
// matches rados.Corrupt.
func (s *Store) Check() error {
	if err := s.checkpointNow(); err != nil {
		return err
	}
	return s.index.Read(func(rows index.Rows) error {
		a := s.newAudit(context.Background(), rows)
		if a.run(); len(a.list) > 0 {
			return s.damage(errors.New(strings.Join(a.lines(), "; ")))
		}
		return nil
	})
}

// audit takes one bit of memory for each block of the device, and otherwise no
// more for many objects than for few.
type audit struct {
	problems
	ctx     context.Context
	rows    index.Rows
	blocks  *alloc.Audit
	data    *dataAudit // Nil if no data is to be read.
	window  int        // How many object ids one pass over the objects takes.
	lastID  objectID
	pgs     map[rados.PGID]*contents
	counted map[rados.PGID]object.Usage
	passed  map[rados.PGID]object.Usage // The part that a recount has passed.
	shard   extmap.Shard
	other   extmap.Shard
	family  family
}

func (s *Store) newAudit(ctx context.Context, rows index.Rows) *audit {
	return &audit{
		ctx: ctx, rows: rows, blocks: alloc.NewAudit(s.sb.area()), window: int(s.budget.dataCache / 64),
		pgs: map[rados.PGID]*contents{}, counted: map[rados.PGID]object.Usage{}, passed: map[rados.PGID]object.Usage{},
	}
}

func (a *audit) run() {
	r, err := decodeRoot(a.rows.Get(rootKey))
	if a.add(rowName(rootKey), err); err != nil {
		return
	}
	a.lastID = r.lastID
	err = loadPGs(a.rows, func(id rados.PGID) (*contents, error) {
		if a.pgs[id] == nil {
			a.pgs[id] = new(newContents())
		}
		return a.pgs[id], nil
	})
	if a.add(nil, err); err != nil {
		return
	}
	a.each([]byte{rowObject}, []byte{rowObject + 1}, a.object)
	a.endFamily()
	a.each([]byte{rowClone}, []byte{rowClone + 1}, a.cloneRow)
	a.each([]byte{rowPin}, []byte{rowPin + 1}, a.pinRow)
	a.each([]byte{rowSweep}, []byte{rowSweep + 1}, a.sweepRow)
	for _, id := range slices.SortedFunc(maps.Keys(a.pgs), rados.PGID.Compare) {
		a.pg(id, a.pgs[id])
	}
	a.each([]byte{rowHistory}, []byte{rowHistory + 1}, a.historyRow)
	for from, more := objectID(0), true; more && a.ctx.Err() == nil; {
		from, more = a.owners(from)
	}
	a.blocks.Compare(func(r alloc.Row) []byte { return a.rows.Get(freeMapKey(r)) }, func(err error) { a.add(nil, err) })
}

func (a *audit) each(lo, hi []byte, check func(key, value []byte) error) {
	a.rows.Scan(lo, hi, func(key, value []byte) bool {
		if err := check(key, value); err != nil {
			a.add(rowName(key), err)
		}
		return a.ctx.Err() == nil
	})
}

var errOrphan = errors.New("nothing owns it")

func (a *audit) object(key, value []byte) error {
	pool, k, err := parseObjectKey(key)
	if err != nil {
		return err
	}
	id, c := a.pgOf(pool, k.Hash)
	if c == nil {
		return errOrphan
	}
	name := objectName{pg: id, key: k}
	n, err := decodeNode(value)
	floor := c.dead.floor(k.Hash)
	switch {
	case err != nil:
		a.add(name, err)
		return nil
	case n.id > floor && !n.info.Exists():
		a.add(name, errors.New("it has no version"))
	case n.id > floor:
		u := a.counted[id]
		tally(&u, k, &n, 1)
		if a.counted[id] = u; c.recount != nil && c.recount.passed(k) {
			a.passed[id] = u
		}
	}
	a.kin(name, &n, floor)
	a.node(name, n, n.id > floor)
	return nil
}

// pgOf returns the PG that holds a hash. Its contents are nil if there is none.
func (a *audit) pgOf(pool rados.PoolID, h rados.Hash) (rados.PGID, *contents) {
	for bits := range uint8(65) {
		if id := (rados.PGID{Pool: pool, Start: h &^ (^rados.Hash(0) >> bits), Bits: bits}); a.pgs[id] != nil {
			return id, a.pgs[id]
		}
	}
	return rados.PGID{}, nil
}

// node checks n's extent map, and its data if anyone can still read that.
func (a *audit) node(name objectName, n node, live bool) {
	if n.id > a.lastID {
		a.add(name, fmt.Errorf("its id %d will be used twice", n.id))
	}
	if n.flags&spread == 0 {
		a.extentMap(name, &n, n.inline, 0, live)
		return
	}
	a.each(appendIDKey(nil, rowShard, n.id), appendIDKey(nil, rowShard, n.id+1), func(key, value []byte) error {
		if len(key) != idKeyLen+2 || len(value) == 0 {
			return errOrphan
		}
		a.extentMap(name, &n, value, int64(binary.BigEndian.Uint16(key[idKeyLen:]))*extmap.Size, live)
		return nil
	})
}

// extentMap checks n's shard at base. A shared block counts, and is read, as its
// oldest version's.
func (a *audit) extentMap(name objectName, n *node, row []byte, base int64, live bool) {
	if err := a.shard.Decode(row); err != nil {
		a.add(name, fmt.Errorf("the extent map at byte %d: %w", base, err))
		return
	}
	size, inherited := n.info.Size, a.inherited(name, n, int(base/extmap.Size))
	for i := range a.shard.Blocks {
		b, off := &a.shard.Blocks[i], base+int64(i)*blockSize
		if b.Addr != 0 && off >= size {
			a.add(name, fmt.Errorf("it maps a block at byte %d, past its end", off))
		}
		if inherited[i] {
			*b = extmap.Block{}
		} else if b.Stored() {
			if err := a.blocks.Own(alloc.Extent{Start: b.Addr, Len: 1}); err != nil {
				a.add(name, fmt.Errorf("bytes %d-%d: %w", off, off+blockSize-1, err))
				*b = extmap.Block{} // It is not to be read.
			}
		}
	}
	if slices.ContainsFunc(a.shard.Fragments, func(f extmap.Fragment) bool { return f.Data != nil && base+int64(f.End()) > size }) {
		a.add(name, errors.New("it has bytes past its end"))
	}
	if live && a.data != nil {
		a.data.shard(name, &a.shard, base, size)
	}
}

func (a *audit) pg(id rados.PGID, c *contents) {
	switch held := a.counted[id]; {
	case c.recount == nil && held != c.usage, nonZero(c.usage, held) != c.usage:
		a.add(nil, fmt.Errorf("pg %s holds %+v, and counts %+v", id, held, c.usage))
	case c.recount != nil && a.passed[id] != c.recount.before:
		a.add(nil, fmt.Errorf("pg %s holds %+v in the part that it has recounted, and counts %+v", id, a.passed[id], c.recount.before))
	}
	for k, n := range c.staged {
		a.node(objectName{pg: id, key: k}, n, false)
	}
	for _, e := range c.pending {
		name, owned := objectName{id, e.Key, e.Seq}, true
		for _, extent := range e.extents {
			err := a.blocks.Own(extent)
			a.add(name, err)
			owned = owned && err == nil
		}
		if owned && a.data != nil && a.ctx.Err() == nil {
			a.data.entry(name, e)
		}
	}
	_, err := c.log.changes(c.state.Tail.Seq, c.state.Applied.Seq, func(last object.Seq) []byte {
		return a.rows.Get(pgItemKey(rowHistory, id, last))
	})
	if err != nil {
		a.add(nil, fmt.Errorf("pg %s: %w", id, err))
	}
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
