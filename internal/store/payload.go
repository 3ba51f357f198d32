package store

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// maxExtent bounds the end of any effect, whose offset and length are each
// bounded by the size of an object.
const maxExtent = 2 * rados.MaxObject

// split says how a Write's bytes are stored: first a fragment up to a block
// boundary, then blocks, then a fragment. Any of the three may be empty.
type split struct {
	head, body, tail int64 // The last block of body may be short, and is padded with zeros.
}

func (s split) blocks() int64 { return (s.body + blockSize - 1) / blockSize }

// splits yields each effect with, if it is a Write, its split. It is part of
// the stored format. empty says that the effects run on an empty object.
//
// A last partial block can be padded only if nothing that it would cover
// survives. That has to show in the effects alone: they are logged before
// their predecessors are applied.
func splits(effects []object.Effect, empty bool) iter.Seq2[*object.Effect, split] {
	return func(yield func(*object.Effect, split) bool) {
		blank := int64(math.MaxInt64) // From here on, the object is known to hold nothing.
		if empty {
			blank = 0
		}
		for i := range effects {
			e, s := &effects[i], split{}
			switch e.Kind {
			case object.Remove:
				blank = 0
			case object.Truncate:
				blank = min(blank, e.Off)
			case object.Lost:
				blank = max(blank, roundUp(e.Off+e.Len))
			case object.Write:
				end := e.Off + e.Len
				s.head = min(e.Len, -e.Off&(blockSize-1))
				s.tail = (e.Len - s.head) % blockSize
				cutOff := i+1 < len(effects) && effects[i+1].Kind == object.Truncate && effects[i+1].Off <= end
				if s.tail > extmap.Tiny && (blank <= end || cutOff) {
					s.tail = 0
				}
				s.body, blank = e.Len-s.head-s.tail, max(blank, end)
			}
			if !yield(e, s) {
				return
			}
		}
	}
}

// payload is the data of a list of effects, as the store keeps it.
type payload struct {
	id        objectID       // For the object that the effects may create. See cloneID too.
	fragments []byte         // End to end.
	sums      []uint32       // One for each block.
	extents   []alloc.Extent // Where the blocks are, in order.

	unwritten []buf.Buf // The blocks' bytes, until the record is logged.

	// Most payloads are one block, which then needs no allocation.
	oneSum    [1]uint32
	oneExtent [1]alloc.Extent
	oneBuf    [1]buf.Buf
}

// newID returns the id for a payload. With a pin it reserves one for a clone too.
func (s *Store) newID(pin rados.SnapID) objectID {
	if pin != 0 {
		return objectID(s.lastID.Add(2))
	}
	return objectID(s.lastID.Add(1))
}

// cloneID is for the clone that a change with a pin may make.
func (p *payload) cloneID() objectID { return p.id - 1 }

// fill takes the data of effects, copying only what is not aligned for the device.
func (p *payload) fill(effects []object.Effect, empty bool, data buf.Buf) {
	require(object.DataLen(effects) == int64(len(data.B)), "effects must have their data")
	require(len(effects) <= rados.MaxSteps, "effects must be within the stated limits")
	at := 0
	for e, s := range splits(effects, empty) {
		// What cannot be decoded again must never reach the journal.
		require(object.Create <= e.Kind && e.Kind <= object.Touch && e.Kind != object.AppendData && e.Space <= object.Omap, "an effect must be one that can be logged")
		require(uint64(e.Off) <= rados.MaxObject && uint64(e.Len) <= rados.MaxObject && len(e.Key) <= object.MaxBound &&
			len(e.Value) <= rados.MaxOmapValue && (e.Kind != object.SetLayout || len(e.Value) <= object.MaxLayout),
			"an effect must be within the stated limits")
		from := at + int(s.head)
		to := from + int(s.body)
		p.fragments = append(append(p.fragments, data.B[at:from]...), data.B[to:to+int(s.tail)]...)
		at = to + int(s.tail)
		if whole := (to - from) &^ (blockSize - 1); whole > 0 && buf.IsAligned(data.B[from:]) {
			p.addBlocks(data.Slice(from, from+whole).Retain())
			from += whole
		}
		for part := range slices.Chunk(data.B[from:to], 4<<20) {
			p.addBlocks(padded(part))
		}
	}
}

func roundUp[T int | int64](n T) T { return (n + blockSize - 1) &^ (blockSize - 1) }

func padded(b []byte) buf.Buf {
	blocks := buf.Get(roundUp(len(b)))
	clear(blocks.B[copy(blocks.B, b):])
	return blocks
}

// addBlocks takes over the caller's hold on b.
func (p *payload) addBlocks(b buf.Buf) {
	if p.sums == nil {
		p.sums, p.extents, p.unwritten = p.oneSum[:0], p.oneExtent[:0], p.oneBuf[:0]
	}
	p.unwritten, p.sums = append(p.unwritten, b), b.AppendSums(slices.Grow(p.sums, len(b.B)/blockSize))
}

// forgetBuffers follows their release, or their passing to the committer.
func (p *payload) forgetBuffers() { p.unwritten, p.oneBuf[0] = nil, buf.Buf{} }

// appendContent encodes all of p but its extents, which are chosen later.
func (p *payload) appendContent(b []byte) []byte {
	b = codec.Uint(codec.Bytes(codec.Uint(b, p.id), p.fragments), 4*len(p.sums))
	for _, sum := range p.sums {
		b = binary.LittleEndian.AppendUint32(b, sum)
	}
	return b
}

// readContent copies what it reads.
func (p *payload) readContent(r *codec.Reader) {
	p.id, p.fragments = objectID(r.Uint()), append([]byte(nil), r.View(r.Len())...)
	sums := r.View(r.Len())
	if len(sums)%4 != 0 {
		r.Fail()
		return
	}
	for sum := range slices.Chunk(sums, 4) {
		p.sums = append(p.sums, binary.LittleEndian.Uint32(sum))
	}
}

// fits reports whether p is what fill makes of effects.
func (p *payload) fits(effects []object.Effect, empty bool) bool {
	var fragments, blocks int64
	for e, s := range splits(effects, empty) {
		if e.Kind == object.AppendData {
			return false
		}
		fragments, blocks = fragments+s.head+s.tail, blocks+s.blocks()
	}
	return fragments == int64(len(p.fragments)) && blocks == int64(len(p.sums)) && (p.id != 0 || len(effects) == 0)
}

// maxExtentBytes bounds an encoded extent, for each of its blocks.
const maxExtentBytes = binary.MaxVarintLen64 + 1

func appendExtents(b []byte, extents []alloc.Extent) []byte {
	for _, e := range extents {
		b = codec.Uint(codec.Uint(b, e.Start), e.Len)
	}
	return b
}

// readExtents reads as many extents as make up the given number of blocks.
func readExtents(r *codec.Reader, blocks int) (extents []alloc.Extent) {
	for left := uint64(blocks); left > 0 && r.Err() == nil; {
		e := alloc.Extent{Start: r.UpTo(math.MaxInt64 / blockSize), Len: r.UpTo(left)}
		if e.Start == 0 || e.Len == 0 {
			r.Fail()
		}
		extents, left = append(extents, e), left-e.Len
	}
	return extents
}

// cursor hands out a payload's blocks and fragments in order.
type cursor struct {
	*payload
	block, extent, fragment int
	within                  uint64 // Blocks taken from the current extent.
}

func (c *cursor) nextBlock() extmap.Block {
	e := c.extents[c.extent]
	b := extmap.Block{Addr: e.Start + c.within, Sum: c.sums[c.block]}
	c.block++
	if c.within++; c.within == e.Len {
		c.extent, c.within = c.extent+1, 0
	}
	return b
}

func (c *cursor) nextFragment(n int64) []byte {
	c.fragment += int(n)
	return c.fragments[c.fragment-int(n) : c.fragment]
}
