package buf

import "hash/crc32"

// A buffer can carry the CRC32C of each of its blocks of Align bytes. Frames and
// the store both check data by these sums, so an OSD passes over it only once,
// and what it stores is covered by the very sums with which it arrived.

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// AppendSums appends the sum of each block of b. The last block may be short.
func (b Buf) AppendSums(sums []uint32) []uint32 {
	rest := b.B
	if k := b.block; k != nil && len(rest) >= Align {
		if off := int(address(rest) - address(k.mem)); off%Align == 0 && off/Align < len(k.sums) {
			known := k.sums[off/Align:]
			known = known[:min(len(known), len(rest)/Align)]
			sums, rest = append(sums, known...), rest[len(known)*Align:]
		}
	}
	return appendSums(sums, rest)
}

func appendSums(sums []uint32, b []byte) []uint32 {
	for len(b) > 0 {
		n := min(len(b), Align)
		sums, b = append(sums, crc32.Checksum(b[:n], castagnoli)), b[n:]
	}
	return sums
}

// Seal sums the whole blocks of b that have no sum yet. That is cheapest just after
// they were filled. It is for the buffer's only holder, and those blocks must
// never change afterwards. It does nothing unless b starts the buffer.
func (b Buf) Seal() {
	if k := b.block; b.starts() && len(k.sums) < len(b.B)/Align {
		k.sums = appendSums(k.sums, b.B[len(k.sums)*Align:len(b.B)&^(Align-1)])
	}
}

// SealWith is Seal for a caller that has just checked b against these sums.
func (b Buf) SealWith(sums []uint32) {
	if b.starts() {
		b.block.sums = append(b.block.sums[:0], sums[:len(b.B)/Align]...)
	}
}

func (b Buf) starts() bool { return b.block != nil && len(b.B) > 0 && &b.B[0] == &b.block.mem[0] }
