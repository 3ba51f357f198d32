package store

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/internal/store/journal"
)

const (
	// maxCachedRead is the largest read that uses the cache. Larger ones are
	// limited by bandwidth, and would only evict the blocks that gain from it.
	maxCachedRead = 64 << 10
	// maxRunBlocks bounds one request to the device.
	maxRunBlocks = 1024
)

// reading implements object.Data. It is a plan: runs of blocks to read, and
// then patches to lay over them. With the lost blocks they cover every byte.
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

	mu    sync.Mutex
	bad   []object.Range // In the result, in any order.
	cause error          // Of the first block that could not be read.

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
	if b.Addr == extmap.LostAddr {
		d.bad = append(d.bad, object.Range{Off: int64(off), Len: int64(n)})
		return
	}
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
	p.requireDurable(p.copied[k.Head()], "a copy must be durable to be read")
	n := p.node(k)
	require(r.Off >= 0 && r.Len >= 0 && (r.End() <= n.info.Size || p.Err() != nil), "a read must lie within its object")
	d := p.store.newReading(r.Len)
	p.walk(&n, r, func(part object.Range, b extmap.Block, base int64, over []extmap.Fragment) {
		off, length, skip := int(part.Off-r.Off), int(part.Len), int(part.Off%blockSize)
		if b.Addr == 0 {
			d.addPatch(off, length, nil)
		} else if block := p.merged[b.Addr].bytes; block != nil {
			d.addPatch(off, length, block[skip:skip+length])
		} else if !extmap.Cover(over, int(part.Off-base), int(part.End()-base)) {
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
	return p.store.planEntry(e).hold()
}

func (s *Store) planEntry(e *entry) *reading {
	d, c, off := s.newReading(object.DataLen(e.Effects)), cursor{payload: &e.payload}, 0
	fragment := func(n int64) {
		d.addPatch(off, int(n), c.nextFragment(n))
		off += int(n)
	}
	for _, part := range splits(e.Effects, e.creates()) {
		fragment(part.head)
		for left := int(part.body); left > 0; left -= blockSize {
			d.addBlock(off, min(left, blockSize), 0, c.nextBlock())
			off += min(left, blockSize)
		}
		fragment(part.tail)
	}
	return d
}

func (d *reading) Fill(dst buf.Buf, done func(error)) {
	require(int64(len(dst.B)) == d.length, "a buffer must have the length of its data")
	d.dst, d.done = dst, done
	d.left.Store(1)
	// A plan from a failed index may be wrong, and nothing is written after a failure.
	if err := d.store.Err(); err != nil {
		d.Release()
		done(err)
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
	d.finish()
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
		if err != nil {
			d.failed(r, addr, err)
		} else if d.verify(r, addr, blocks); bounce.B != nil {
			copy(into, blocks[r.skip:])
		}
		if bounce.B != nil {
			bounce.Release()
		}
		d.finish()
	}})
}

func (r run) blocks() int { return roundUp(r.skip+r.length) / blockSize }

// block returns the part of r that lies in its block i.
func (r run) block(i int) run {
	from, to := max(r.skip, i*blockSize), min(r.skip+r.length, (i+1)*blockSize)
	return run{off: r.off + from - r.skip, length: to - from, skip: from % blockSize, sum: r.sum + i}
}

func (d *reading) verify(r run, addr uint64, blocks []byte) {
	for i := range r.blocks() {
		block := blocks[i*blockSize : (i+1)*blockSize]
		if journal.Checksum(block) != d.sums[r.sum+i] {
			d.condemn(r.block(i), nil)
		} else if d.cached {
			d.store.cache.Put(addr+uint64(i), block)
		}
	}
}

// failed reads a run again block by block: one bad sector fails a whole request.
func (d *reading) failed(r run, addr uint64, cause error) {
	if r.blocks() == 1 || d.store.Err() != nil {
		d.condemn(r, cause)
		return
	}
	for i := range r.blocks() {
		d.start(r.block(i), addr+uint64(i))
	}
}

func (d *reading) condemn(r run, cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bad, d.cause = append(d.bad, object.Range{Off: int64(r.off), Len: int64(r.length)}), cmp.Or(d.cause, cause)
}

// finish ends one part of the work, and after the last one calls done.
func (d *reading) finish() {
	if d.left.Add(-1) > 0 {
		return
	}
	d.Release()
	for _, f := range d.patches {
		f.CopyTo(d.dst.B[f.Off:])
	}
	if len(d.bad) == 0 {
		if d.blockForBlock() { // Its frame then needs no second pass.
			d.dst.SealWith(d.sums)
		}
		d.done(nil)
		return
	}
	d.done(d.damage())
}

// blockForBlock reports whether the result is just the blocks that sums is of.
func (d *reading) blockForBlock() bool {
	at := 0
	for _, r := range d.runs {
		if r.off != at || at%blockSize != 0 || r.skip != 0 {
			return false
		}
		at += r.length
	}
	return len(d.patches) == 0 && int64(at) == d.length
}

// damage zeroes the bad bytes, which may be another object's, and returns their error.
func (d *reading) damage() error {
	s := d.store
	if err := s.Err(); err != nil {
		return err
	}
	if d.cause != nil {
		s.opts.Logger.Warn("cannot read stored data", "device", s.opts.Device, "blocks", len(d.bad), "error", d.cause)
	}
	slices.SortFunc(d.bad, func(a, b object.Range) int { return cmp.Compare(a.Off, b.Off) })
	var ranges []object.Range
	for _, r := range d.bad {
		clear(d.dst.B[r.Off:r.End()])
		if n := len(ranges); n > 0 && ranges[n-1].End() == r.Off {
			ranges[n-1].Len += r.Len
		} else {
			ranges = append(ranges, r)
		}
	}
	return &object.BadBlocks{Ranges: ranges}
}
