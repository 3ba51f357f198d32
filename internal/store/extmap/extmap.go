// Package extmap says where the bytes of one shard of an object are.
//
// Whole blocks lie on the device. Parts of blocks are fragments, which the map
// itself holds and which cover the block beneath them, so that changing a few
// bytes needs no read.
package extmap

import (
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/store/device"
)

const (
	blockSize = device.BlockSize

	// Blocks is the number of blocks in a shard.
	Blocks = 64
	// Size is a shard's length in bytes.
	Size = Blocks * blockSize

	// Tiny is the most bytes of one block that are not worth a block of their own.
	Tiny = 1024

	// Past these, a shard's fragments are to be merged into blocks.
	maxFragments     = 16
	maxFragmentBytes = 4096
)

// Block is a block on the device, with its CRC32C. The zero Block is a hole.
type Block struct {
	Addr uint64
	Sum  uint32
}

// LostAddr is the address of a block whose bytes are known to be lost. It takes
// no space: that part of a device never holds data.
const LostAddr = 1

// Stored reports whether b has bytes on the device.
func (b Block) Stored() bool { return b.Addr > LostAddr }

// Fragment is Len bytes at Off in the shard, all in one block. Without Data they are zeros.
type Fragment struct {
	Off, Len int
	Data     []byte // Never changed, so it can be shared.
}

// End is the offset after f.
func (f Fragment) End() int { return f.Off + f.Len }

// Clip returns the part of f in [from, to), which it must overlap.
func (f Fragment) Clip(from, to int) Fragment {
	from, to = max(from, f.Off), min(to, f.End())
	if f.Data != nil {
		f.Data = f.Data[from-f.Off : to-f.Off]
	}
	return Fragment{from, to - from, f.Data}
}

// CopyTo puts f's bytes at the start of dst.
func (f Fragment) CopyTo(dst []byte) { clear(dst[copy(dst, f.Data):f.Len]) }

// Shard maps Size bytes. The zero Shard is all holes.
type Shard struct {
	Blocks    [Blocks]Block
	Fragments []Fragment // In order, not overlapping.
}

// Reset makes s all holes.
func (s *Shard) Reset() {
	clear(s.Fragments)
	*s = Shard{Fragments: s.Fragments[:0]}
}

func (s *Shard) span(from, to int) (i, j int) {
	i = sort.Search(len(s.Fragments), func(i int) bool { return s.Fragments[i].End() > from })
	for j = i; j < len(s.Fragments) && s.Fragments[j].Off < to; j++ {
	}
	return i, j
}

// Overlapping returns the fragments that have bytes in [from, to).
func (s *Shard) Overlapping(from, to int) []Fragment {
	i, j := s.span(from, to)
	return s.Fragments[i:j]
}

// replace removes the fragments' bytes in [from, to), and puts with in their place.
func (s *Shard) replace(from, to int, with ...Fragment) {
	i, j := s.span(from, to)
	parts := make([]Fragment, 0, 3)
	if i < j && s.Fragments[i].Off < from {
		parts = append(parts, s.Fragments[i].Clip(0, from))
	}
	parts = append(parts, with...)
	if i < j && s.Fragments[j-1].End() > to {
		parts = append(parts, s.Fragments[j-1].Clip(to, Size))
	}
	s.Fragments = slices.Replace(s.Fragments, i, j, parts...)
}

// SetBlock replaces block i, with its fragments, and returns the old address or zero.
func (s *Shard) SetBlock(i int, b Block) (old uint64) {
	if len(s.Fragments) > 0 {
		s.replace(i*blockSize, (i+1)*blockSize)
	}
	old, s.Blocks[i] = s.Blocks[i].Addr, b
	return old
}

// Put lays data, which it keeps, over part of one block.
func (s *Shard) Put(off int, data []byte) {
	s.replace(off, off+len(data), Fragment{off, len(data), data})
}

// Cover reports whether fragments, which are in order, have every byte of [from, to).
func Cover(fragments []Fragment, from, to int) bool {
	for _, f := range fragments {
		if f.Off > from {
			break
		}
		from = max(from, f.End())
	}
	return from >= to
}

// DropHidden gives up block i if fragments hide all of it that precedes end, from
// where the shard reads as zeros. It returns the old address or zero.
func (s *Shard) DropHidden(i, end int) (old uint64) {
	if s.Blocks[i].Addr == 0 {
		return 0
	}
	from, to := s.span(i*blockSize, (i+1)*blockSize)
	over := s.Fragments[from:to]
	if !Cover(over, i*blockSize, min(end, (i+1)*blockSize)) {
		return 0
	}
	kept := slices.DeleteFunc(over, func(f Fragment) bool { return f.Data == nil })
	s.Fragments = slices.Delete(s.Fragments, from+len(kept), to)
	old, s.Blocks[i] = s.Blocks[i].Addr, Block{}
	return old
}

// Clear makes [from, to) read as zeros, and passes free the blocks that it gives up.
func (s *Shard) Clear(from, to int, free func(i int, old Block)) {
	for from < to {
		i := from / blockSize
		end := min(to, (i+1)*blockSize)
		switch {
		case end-from == blockSize:
			if old := s.Blocks[i]; s.SetBlock(i, Block{}) != 0 {
				free(i, old)
			}
		case s.Blocks[i].Addr != 0:
			s.replace(from, end, Fragment{Off: from, Len: end - from})
		default:
			s.replace(from, end)
		}
		from = end
	}
}

// Excess is the bytes that s's fragments take if they are due to be merged, or
// else zero. Those over a lost block cannot be, and do not count.
func (s *Shard) Excess() int {
	count, total, inBlock, block, due := 0, 0, 0, 0, false
	for _, f := range s.Fragments {
		if f.Off/blockSize != block {
			block, inBlock = f.Off/blockSize, 0
		}
		if s.Blocks[block].Addr != LostAddr {
			count, total, inBlock = count+1, total+len(f.Data), inBlock+len(f.Data)
			due = due || inBlock > Tiny || total > maxFragmentBytes || count > maxFragments
		}
	}
	if !due {
		return 0
	}
	return total + 8*count
}

// Append encodes s. A shard of holes takes no bytes.
func (s *Shard) Append(b []byte) []byte {
	for i := 0; i < Blocks; {
		first := s.Blocks[i].Addr
		if first == 0 {
			i++
			continue
		}
		n := 1
		for i+n < Blocks && s.Blocks[i+n].Addr == first+uint64(n) {
			n++
		}
		b = codec.Uint(append(b, byte(n), byte(i)), first)
		for _, block := range s.Blocks[i : i+n] {
			b = binary.LittleEndian.AppendUint32(b, block.Sum)
		}
		i += n
	}
	if len(s.Fragments) == 0 {
		return b
	}
	b = append(b, 0)
	for rest := s.Fragments; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].Off == rest[n-1].End() && rest[n].Off%blockSize != 0 && (rest[n].Data == nil) == (first.Data == nil) {
			n++
		}
		b = codec.Bool(codec.Uint(codec.Uint(b, first.Off), rest[n-1].End()-first.Off), first.Data != nil)
		for _, f := range rest[:n] {
			b = append(b, f.Data...)
		}
		rest = rest[n:]
	}
	return b
}

// Decode reverses Append. The fragments' data is part of b.
func (s *Shard) Decode(b []byte) error {
	s.Reset()
	for next := 0; len(b) > 0 && b[0] != 0; {
		if len(b) < 2 {
			return codec.ErrMalformed
		}
		n, i := int(b[0]), int(b[1])
		addr, width := binary.Uvarint(b[2:])
		if width <= 0 || addr == 0 || addr > math.MaxInt64/blockSize || i < next || i+n > Blocks || len(b) < 2+width+4*n {
			return codec.ErrMalformed
		}
		for b, next = b[2+width:], i+n; i < next; i++ {
			s.Blocks[i] = Block{addr, binary.LittleEndian.Uint32(b)}
			addr, b = addr+1, b[4:]
		}
	}
	if len(b) == 0 {
		return nil
	}
	return s.decodeFragments(b[1:])
}

func (s *Shard) decodeFragments(b []byte) error {
	for next := 0; len(b) > 0; {
		r := codec.NewReader(b)
		f := Fragment{Off: int(r.UpTo(Size - 1)), Len: int(r.UpTo(blockSize))}
		hasData := r.Bool()
		b = b[len(b)-r.Len():]
		if r.Err() != nil || f.Off < next || f.Len == 0 || f.Off%blockSize+f.Len > blockSize || hasData && len(b) < f.Len {
			return codec.ErrMalformed
		}
		if hasData {
			f.Data, b = b[:f.Len:f.Len], b[f.Len:]
		}
		s.Fragments, next = append(s.Fragments, f), f.End()
	}
	return nil
}
