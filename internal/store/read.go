package store

import (
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// maxCachedRead is the largest read that uses the cache. Larger ones are
	// limited by bandwidth, and would only evict the blocks that gain from it.
	maxCachedRead = 64 << 10
	// maxRunBlocks bounds one request to the device.
	maxRunBlocks = 1024
)

// reading implements object.Data. It is a plan: runs of blocks to read, and
// then patches to lay over them. Together they cover every byte.
type reading struct {
	store   *Store
	length  int64
	cached  bool      // It uses and fills the cache.
	pin     alloc.Pin // Has the extent of each run.
	runs    []run
	sums    []uint32
	patches []extmap.Fragment // At offsets in the result, and of any length.

	dst  buf.Buf
	done func(error)
	left atomic.Int32
	err  atomic.Pointer[error]

	// Most reads are one block, which then needs no more allocations.
	oneRun    [1]run
	oneSum    [1]uint32
	oneExtent [1]alloc.Extent
}

// run is bytes of the result that lie together on the device.
type run struct {
	off, length int // In the result.
	skip        int // Bytes of the first block that precede it.
	sum         int // Where its blocks start in sums.
}

func (s *Store) newReading(length int64) *reading {
	d := &reading{store: s, length: length, cached: length <= maxCachedRead}
	d.runs, d.sums, d.pin.Extents = d.oneRun[:0], d.oneSum[:0], d.oneExtent[:0]
	return d
}

// addBlock takes the n bytes at off in the result from b, after its first skip bytes.
func (d *reading) addBlock(off, n, skip int, b extmap.Block) {
	d.sums = append(d.sums, b.Sum)
	if i := len(d.runs) - 1; i >= 0 && skip == 0 {
		r, e := &d.runs[i], &d.pin.Extents[i]
		if e.End() == b.Addr && e.Len < maxRunBlocks && r.off+r.length == off && (r.skip+r.length)%blockSize == 0 {
			r.length, e.Len = r.length+n, e.Len+1
			return
		}
	}
	d.runs = append(d.runs, run{off: off, length: n, skip: skip, sum: len(d.sums) - 1})
	d.pin.Extents = append(d.pin.Extents, alloc.Extent{Start: b.Addr, Len: 1})
}

// addPatch puts data, or n zeros if it is nil, at off in the result.
func (d *reading) addPatch(off, n int, data []byte) {
	if i := len(d.patches) - 1; i >= 0 && data == nil && d.patches[i].Data == nil && d.patches[i].End() == off {
		d.patches[i].Len += n
	} else if n > 0 {
		d.patches = append(d.patches, extmap.Fragment{Off: off, Len: n, Data: data})
	}
}

// hold pins the blocks. It needs the lock of the PG that owns them.
func (d *reading) hold() *reading {
	if len(d.runs) > 0 {
		d.store.free.Pin(&d.pin)
	}
	return d
}

func (d *reading) Release() {
	if len(d.runs) > 0 {
		d.store.free.Unpin(&d.pin)
	}
}

func (p *pg) Read(k object.Key, r object.Range) object.Data { return p.plan(k, r) }

func (p *pg) Reread(k object.Key, r object.Range) object.Data {
	d := p.plan(k, r)
	d.cached = false
	return d
}

func (p *pg) plan(k object.Key, r object.Range) *reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requireDurable(p.copied[k], "a copy must be durable to be read")
	n := p.node(k)
	require(r.Off >= 0 && r.Len >= 0 && (r.End() <= n.info.Size || p.Err() != nil), "a read must lie within its object")
	d := p.store.newReading(r.Len)
	p.walk(&n, r, func(part object.Range, b extmap.Block, base int64, over []extmap.Fragment) {
		off, length, skip := int(part.Off-r.Off), int(part.Len), int(part.Off%blockSize)
		if b.Addr == 0 {
			d.addPatch(off, length, nil)
		} else if block := p.merged[b.Addr]; block != nil {
			d.addPatch(off, length, block[skip:skip+length])
		} else {
			d.addBlock(off, length, skip, b)
		}
		for _, f := range over {
			f = f.Clip(int(part.Off-base), int(part.End()-base))
			d.addPatch(int(base-r.Off)+f.Off, f.Len, f.Data)
		}
	})
	return d.hold()
}

func (p *pg) PendingData(seq object.Seq) object.Data {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entry(seq)
	p.requireDurable(e.logged, "an entry must be durable to be read")
	d, c, off := p.store.newReading(object.DataLen(e.Effects)), cursor{payload: &e.payload}, 0
	fragment := func(n int64) {
		d.addPatch(off, int(n), c.nextFragment(n))
		off += int(n)
	}
	for _, s := range splits(e.Effects, e.creates()) {
		fragment(s.head)
		for left := int(s.body); left > 0; left -= blockSize {
			d.addBlock(off, min(left, blockSize), 0, c.nextBlock())
			off += min(left, blockSize)
		}
		fragment(s.tail)
	}
	return d.hold()
}

func (d *reading) Fill(dst buf.Buf, done func(error)) {
	require(int64(len(dst.B)) == d.length, "a buffer must have the length of its data")
	d.dst, d.done = dst, done
	d.left.Store(1)
	// A plan from a failed index may be wrong, and nothing is written after a failure.
	if err := d.store.Err(); err != nil {
		d.finish(err)
		return
	}
	for i, r := range d.runs {
		addr := d.pin.Extents[i].Start
		if d.cached && d.fromCache(r, addr) {
			continue
		}
		// Only the partial last block of a long, aligned run needs a copy.
		if whole := r.length &^ (blockSize - 1); r.skip == 0 && maxCachedRead < whole && whole < r.length {
			d.start(run{off: r.off, length: whole, sum: r.sum}, addr)
			r, addr = run{off: r.off + whole, length: r.length - whole, sum: r.sum + whole/blockSize}, addr+uint64(whole/blockSize)
		}
		d.start(r, addr)
	}
	d.finish(nil)
}

func (d *reading) fromCache(r run, addr uint64) bool {
	for into, skip := d.dst.B[r.off:r.off+r.length], r.skip; len(into) > 0; skip = 0 {
		if !d.store.cache.Get(addr, skip, into) {
			return false
		}
		addr, into = addr+1, into[min(len(into), blockSize-skip):]
	}
	return true
}

func (d *reading) start(r run, addr uint64) {
	into := d.dst.B[r.off : r.off+r.length]
	blocks, bounce := into, buf.Buf{}
	if r.skip != 0 || r.length%blockSize != 0 || !buf.IsAligned(into) {
		bounce = buf.Get(roundUp(r.skip + r.length))
		blocks = bounce.B
	}
	d.left.Add(1)
	d.store.dev.StartRead(device.Read{Off: int64(addr) * blockSize, Buf: blocks, Done: func(err error) {
		if err == nil {
			err = d.verify(blocks, addr, d.sums[r.sum:])
		}
		if bounce.B != nil {
			copy(into, blocks[r.skip:])
			bounce.Release()
		}
		d.finish(err)
	}})
}

func (d *reading) verify(blocks []byte, addr uint64, sums []uint32) error {
	for i := range len(blocks) / blockSize {
		block := blocks[i*blockSize : (i+1)*blockSize]
		if journal.Checksum(block) != sums[i] {
			return rados.Errorf(rados.Corrupt, "the block at byte %d of %s fails its checksum", (addr+uint64(i))*blockSize, d.store.opts.Device)
		}
		if d.cached {
			d.store.cache.Put(addr+uint64(i), block)
		}
	}
	return nil
}

// finish ends one part of the work, and after the last one calls done.
func (d *reading) finish(failure error) {
	if failure != nil {
		d.err.CompareAndSwap(nil, new(failure))
	}
	if d.left.Add(-1) > 0 {
		return
	}
	d.Release()
	if err := d.err.Load(); err != nil {
		d.done(*err)
		return
	}
	for _, f := range d.patches {
		f.CopyTo(d.dst.B[f.Off:])
	}
	d.done(nil)
}
