// Package wire carries frames between Shoal's clients and daemons, over TCP
// connections that start with mutual TLS. Method adds typed calls on top.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/rados"
)

// The limits of one frame.
const (
	MaxHead = 32 << 20
	MaxData = rados.MaxObject + 16<<20
)

// FirstType is the lowest frame type that calls do not use.
const FirstType = 16

// ErrBadFrame ends a connection on which a frame is malformed, oversized or
// fails its checksum.
var ErrBadFrame = errors.New("bad frame")

// Frame is one message: an encoded head, and a payload that travels beside it.
type Frame struct {
	Type uint8
	Head []byte
	Data buf.Buf
}

// A header holds the type and both lengths. In crc mode the checksum of head
// and data follows, and then the header's own, so that a damaged length is
// noticed before anything waits or allocates for it.
const (
	plainHeader = 1 + 4 + 4
	crcHeader   = plainHeader + 4 + 4
)

type header struct {
	typ        uint8
	head, data int
	sum        uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the head, and the sums of the data's blocks.
func checksum(head []byte, data buf.Buf) uint32 {
	return addData(crc32.Checksum(head, castagnoli), data)
}

// addData extends a checksum by data, which starts at a block of its frame.
func addData(sum uint32, data buf.Buf) uint32 {
	if len(data.B) == 0 {
		return sum
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.sums, s.bytes = data.AppendSums(s.sums[:0]), s.bytes[:0]
	for _, v := range s.sums {
		s.bytes = binary.LittleEndian.AppendUint32(s.bytes, v)
	}
	return crc32.Update(sum, castagnoli, s.bytes)
}

type scratch struct {
	sums  []uint32
	bytes []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func checkLengths(head, data int64) error {
	if head > MaxHead || data > MaxData {
		return fmt.Errorf("%w: %d bytes of head and %d of data, and the limits are %d and %d",
			ErrBadFrame, head, data, MaxHead, MaxData)
	}
	return nil
}

func (h header) append(b []byte, crc bool) []byte {
	start := len(b)
	b = append(b, h.typ)
	b = binary.LittleEndian.AppendUint32(b, uint32(h.head))
	b = binary.LittleEndian.AppendUint32(b, uint32(h.data))
	if crc {
		b = binary.LittleEndian.AppendUint32(b, h.sum)
		b = binary.LittleEndian.AppendUint32(b, crc32.Checksum(b[start:], castagnoli))
	}
	return b
}

// parseHeader reads a header of either size.
func parseHeader(b []byte) (header, error) {
	var sum uint32
	if len(b) == crcHeader {
		if crc32.Checksum(b[:crcHeader-4], castagnoli) != binary.LittleEndian.Uint32(b[crcHeader-4:]) {
			return header{}, fmt.Errorf("%w: its header fails its checksum", ErrBadFrame)
		}
		sum = binary.LittleEndian.Uint32(b[plainHeader:])
	}
	head, data := binary.LittleEndian.Uint32(b[1:]), binary.LittleEndian.Uint32(b[5:])
	return header{typ: b[0], head: int(head), data: int(data), sum: sum}, checkLengths(int64(head), int64(data))
}
