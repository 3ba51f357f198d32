// Package buf pools the buffers that carry object data. One buffer goes from
// the socket to the disk and to the replicas' sockets without a copy, so it is
// aligned for O_DIRECT and counts its holders.
package buf

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Align is the alignment of every buffer that Get returns.
const Align = 4096

// Larger buffers are rare, and too large to keep.
const maxPooled = 8 << 20

// Buf is a view of shared bytes. Copying a Buf does not add a holder. The zero
// Buf is empty, and Buf{B: b} wraps memory that only the collector frees.
// A Release that is missed costs an allocation; one too many is a bug.
type Buf struct {
	B     []byte
	block *block
}

type block struct {
	mem   []byte
	class int
	refs  atomic.Int32
	sums  []uint32 // Of the blocks that are sealed, from the first on.
}

var pools [12]sync.Pool // Class c holds Align<<c bytes.

// Get returns n bytes of unspecified content, with one holder. Their capacity
// reaches at least the next multiple of Align.
func Get(n int) Buf {
	if n == 0 {
		return Buf{}
	}
	if n > maxPooled {
		b := &block{mem: Aligned((n + Align - 1) &^ (Align - 1))}
		b.refs.Store(1)
		return Buf{B: b.mem[:n], block: b}
	}
	class := bits.Len(uint(n-1) / Align)
	b, ok := pools[class].Get().(*block)
	if !ok {
		b = &block{mem: Aligned(Align << class), class: class}
	}
	b.refs.Store(1)
	b.sums = b.sums[:0]
	return Buf{B: b.mem[:n], block: b}
}

// Copy returns a pooled copy of p.
func Copy(p []byte) Buf {
	b := Get(len(p))
	copy(b.B, p)
	return b
}

// Aligned allocates n zeroed bytes at an address that is a multiple of Align.
func Aligned(n int) []byte {
	// The allocator aligns most multiples of the page size by itself.
	if b := make([]byte, n); IsAligned(b) {
		return b
	}
	b := make([]byte, n+Align)
	skip := -int(address(b)) & (Align - 1)
	return b[skip : skip+n : skip+n]
}

// IsAligned reports whether b starts at a multiple of Align.
func IsAligned(b []byte) bool { return address(b)%Align == 0 }

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Slice returns a narrower view, without adding a holder.
func (b Buf) Slice(from, to int) Buf { return Buf{B: b.B[from:to], block: b.block} }

// Retain adds a holder and returns b.
func (b Buf) Retain() Buf {
	if b.block != nil {
		b.block.refs.Add(1)
	}
	return b
}

// Release drops a holder. The last one returns the memory to the pool.
func (b Buf) Release() {
	if b.block == nil {
		return
	}
	switch refs := b.block.refs.Add(-1); {
	case refs == 0 && len(b.block.mem) > maxPooled:
		discard(b.block.mem)
	case refs == 0:
		pools[b.block.class].Put(b.block)
	case refs < 0:
		panic("buf: released more often than retained")
	}
}
