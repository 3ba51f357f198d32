package wire

import "github.com/shoal-storage/shoal/internal/buf"

const (
	// Smaller data is copied in with the heads, which costs less than a
	// vector element, or under TLS a record, of its own.
	maxCopied = 8 << 10
	// A larger buffer is left over from a burst and is not kept.
	maxKept = 1 << 20
)

// batch is a run of encoded frames: bytes, with large payloads spliced in.
type batch struct {
	bytes   []byte
	splices []splice
	size    int // Not yet written.

	// How far cut has got: in bytes, in splices, and within that splice.
	pos, next, offset int
	released          int // The splices before this one are written.
}

type splice struct {
	at   int
	data buf.Buf
}

// add appends a frame and returns its size.
func (b *batch) add(f Frame, sum uint32, crc bool) int {
	start := len(b.bytes)
	b.bytes = header{typ: f.Type, head: len(f.Head), data: len(f.Data.B), sum: sum}.append(b.bytes, crc)
	b.bytes = append(b.bytes, f.Head...)
	size := len(b.bytes) - start + len(f.Data.B)
	if len(f.Data.B) <= maxCopied {
		b.bytes = append(b.bytes, f.Data.B...)
	} else {
		b.splices = append(b.splices, splice{at: len(b.bytes), data: f.Data.Retain()})
	}
	b.size += size
	return size
}

// cut appends the next n bytes to parts.
func (b *batch) cut(parts [][]byte, n int) [][]byte {
	for n > 0 {
		end := len(b.bytes)
		if b.next < len(b.splices) {
			end = b.splices[b.next].at
		}
		var part []byte
		if b.pos < end {
			part = b.bytes[b.pos:min(end, b.pos+n)]
			b.pos += len(part)
		} else {
			data := b.splices[b.next].data.B
			part = data[b.offset:min(len(data), b.offset+n)]
			if b.offset += len(part); b.offset == len(data) {
				b.next, b.offset = b.next+1, 0
			}
		}
		parts = append(parts, part)
		n -= len(part)
	}
	return parts
}

// written says that the n bytes of the last cut are in the socket.
func (b *batch) written(n int) {
	for ; b.released < b.next; b.released++ {
		b.splices[b.released].data.Release()
		b.splices[b.released] = splice{}
	}
	if b.size -= n; b.size > 0 {
		return
	}
	*b = batch{bytes: b.bytes[:0], splices: b.splices[:0]}
	if cap(b.bytes) > maxKept {
		b.bytes = nil
	}
}

// drop empties a batch that will never be written.
func (b *batch) drop() {
	for _, s := range b.splices[b.released:] {
		s.data.Release()
	}
	*b = batch{}
}
