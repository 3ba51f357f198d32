package store

import (
	"fmt"
	"sync"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/extmap"
)

// editor changes one object. It decodes the shards that it touches, and writes
// them back at the end. Of info it maintains only the size.
type editor struct {
	pg  *pg
	key object.Key
	node
	stored int64 // No shard from this offset on has anything stored.

	fresh    objectID  // The id that the effects bring along.
	repairs  bool      // The effects are to restore what the object held.
	released []placed  // The blocks given up that other versions may have.
	tables   [2]*table // By space; nil until the effects change an attr in it.

	shards  []*extmap.Shard // By number; nil unless touched.
	touched []int
	spare   []*extmap.Shard
	buffer  []byte
}

var editors = sync.Pool{New: func() any { return &editor{} }}

// edit starts on n, the object at k. The editor is valid until finish or abandon.
func (p *pg) edit(k object.Key, n node) *editor {
	ed := editors.Get().(*editor)
	ed.pg, ed.key, ed.node, ed.stored = p, k, n, n.info.Size
	return ed
}

// drop frees all that only n, the object at k, has, but for its row.
func (p *pg) drop(k object.Key, n node) {
	if n.id != 0 {
		ed := p.edit(k, n)
		ed.remove()
		ed.finish()
	}
}

// loadShard decodes one of n's shards.
func (p *pg) loadShard(n *node, number int, into *extmap.Shard) {
	var row []byte
	if n.flags&spread != 0 {
		p.key = appendShardKey(p.key[:0], n.id, number)
		row = p.rows.Get(p.key)
	} else if number == 0 {
		row = n.inline
	}
	if err := into.Decode(row); err != nil {
		p.damaged(fmt.Errorf("extent map %d of object id %d: %w", number, n.id, err))
	}
}

func (ed *editor) shard(number int) *extmap.Shard {
	for len(ed.shards) <= number {
		ed.shards = append(ed.shards, nil)
	}
	if s := ed.shards[number]; s != nil {
		return s
	}
	var s *extmap.Shard
	if n := len(ed.spare); n > 0 {
		s, ed.spare = ed.spare[n-1], ed.spare[:n-1]
	} else {
		s = &extmap.Shard{}
	}
	if int64(number)*extmap.Size < ed.stored {
		ed.pg.loadShard(&ed.node, number, s)
	}
	ed.shards[number], ed.touched = s, append(ed.touched, number)
	return s
}

// at returns the shard that holds off, and the offset within it.
func (ed *editor) at(off int64) (*extmap.Shard, int) {
	return ed.shard(int(off / extmap.Size)), int(off % extmap.Size)
}

// release gives up b, which was at off and need not be stored.
func (ed *editor) release(off int64, b extmap.Block) {
	switch {
	case !b.Stored():
	case ed.links == [2]link{}:
		ed.pg.free(b.Addr)
	default:
		ed.released = append(ed.released, placed{off: off, Block: b})
	}
}

func (p *pg) free(addr uint64) {
	delete(p.merged, addr)
	p.freed = alloc.Extend(p.freed, alloc.Extent{Start: addr, Len: 1})
}

func (ed *editor) run(effects []object.Effect, empty bool, data *payload) {
	c := cursor{payload: data}
	ed.fresh = data.id
	for e, s := range splits(effects, empty) {
		if ed.id == 0 {
			ed.id = data.id
		}
		switch e.Kind {
		case object.Write:
			ed.write(e.Off, s, &c)
		case object.Zero:
			ed.clear(e.Off, e.Off+e.Len)
		case object.Lost:
			ed.lose(e.Off, e.Off+e.Len)
		case object.Truncate:
			ed.truncate(e.Off)
		case object.Remove:
			ed.remove()
		case object.SetAttr:
			ed.setAttr(e.Space, e.Key, e.Value)
		case object.DeleteAttr:
			ed.deleteAttr(e.Space, e.Key)
		case object.DeleteAttrs:
			ed.deleteAttrs(e.Space, e.Key, e.Value)
		}
	}
}

func (ed *editor) write(off int64, s split, c *cursor) {
	if n := s.head + s.body + s.tail; n > 0 {
		ed.info.Size = max(ed.info.Size, off+n)
	}
	ed.putFragment(off, c.nextFragment(s.head))
	for i := range s.blocks() {
		ed.setBlock(off+s.head+i*blockSize, c.nextBlock())
	}
	ed.putFragment(off+s.head+s.body, c.nextFragment(s.tail))
}

func (ed *editor) putFragment(off int64, data []byte) {
	if len(data) > 0 {
		shard, within := ed.at(off)
		shard.Put(within, data)
		ed.dropHidden(off)
	}
}

// dropHidden frees the block at off once nothing of it shows, so that damage to
// it ends with its last byte, however that is overwritten.
func (ed *editor) dropHidden(off int64) {
	shard, within := ed.at(off)
	if old := shard.Blocks[within/blockSize]; shard.DropHidden(within/blockSize, within+int(ed.info.Size-off)) != 0 {
		ed.release(off, old)
	}
}

// lose marks the blocks that have bytes of the object in [from, to) as lost.
func (ed *editor) lose(from, to int64) {
	for off := from; off < min(to, ed.info.Size); off = roundUp(off + 1) {
		ed.setBlock(off, extmap.Block{Addr: extmap.LostAddr})
	}
}

func (ed *editor) setBlock(off int64, b extmap.Block) {
	shard, within := ed.at(off)
	ed.release(off, shard.Blocks[within/blockSize])
	shard.SetBlock(within/blockSize, b)
}

// clear makes a hole. All past the size reads as zeros already, so a hole that
// reaches the size takes the rest of its block too, and frees it.
func (ed *editor) clear(from, to int64) {
	if from >= min(to, ed.info.Size) {
		return
	}
	if to >= ed.info.Size {
		to = roundUp(ed.info.Size)
	}
	for off := from; off < to; {
		shard, within := ed.at(off)
		n := int(min(to-off, int64(extmap.Size-within)))
		shard.Clear(within, within+n, func(i int, old extmap.Block) { ed.release(off+int64(i*blockSize-within), old) })
		off += int64(n)
	}
	ed.dropHidden(from)
	ed.dropHidden(to - 1)
}

func (ed *editor) truncate(size int64) {
	ed.clear(size, ed.info.Size)
	ed.info.Size = size
}

// remove leaves the zero node. Its cost is bounded, as an object's size is, and
// a long omap goes with one tombstone.
func (ed *editor) remove() {
	ed.truncate(0)
	ed.writeShards()
	ed.unlink()
	ed.leaveTable(object.Xattrs)
	ed.leaveTable(object.Omap)
	ed.node, ed.stored = node{}, 0
}

func (ed *editor) writeShards() {
	p := ed.pg
	if len(ed.released) > 0 {
		ed.settle()
	}
	wasSpread := ed.flags&spread != 0
	if !wasSpread && ed.info.Size > maxInline {
		ed.shard(0)
		ed.flags, ed.inline = ed.flags|spread, nil
	}
	for _, number := range ed.touched {
		s := ed.shards[number]
		if excess := s.Excess(); excess > 0 && ed.key.Snap == 0 {
			p.store.merges.add(mergeTask{p.id.Pool, ed.key, number}, excess)
		}
		ed.buffer = s.Append(ed.buffer[:0])
		switch p.key = appendShardKey(p.key[:0], ed.id, number); {
		case ed.flags&spread == 0:
			if number == 0 {
				ed.inline = append([]byte(nil), ed.buffer...)
			}
		case len(ed.buffer) > 0:
			p.rows.Put(p.key, ed.buffer)
		case wasSpread && int64(number)*extmap.Size < ed.stored && p.rows.Get(p.key) != nil:
			p.rows.Put(p.key, nil)
		}
	}
	ed.dropShards()
}

func (ed *editor) dropShards() {
	for _, number := range ed.touched {
		ed.shards[number].Reset()
		ed.shards[number], ed.spare = nil, append(ed.spare, ed.shards[number])
	}
	ed.touched = ed.touched[:0]
}

// finish writes the shards back, and returns the object's row.
func (ed *editor) finish() node {
	ed.writeShards()
	defer ed.abandon()
	return ed.node
}

// abandon ends an editor that was used only to look.
func (ed *editor) abandon() {
	ed.dropShards()
	ed.pg, ed.key, ed.node = nil, object.Key{}, node{}
	ed.repairs, ed.tables = false, [2]*table{}
	editors.Put(ed)
}
