// Package codec encodes what Shoal sends and stores: by hand on the data path,
// and as msgpack elsewhere. Decoding trusts no length that it reads.
package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed is wrapped by every decoding error.
var ErrMalformed = errors.New("malformed message")

// Uint appends v as a varint.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int32 | ~int64](b []byte, v T) []byte {
	return binary.AppendUvarint(b, uint64(v))
}

// Fixed appends v as eight bytes, which suits hashes and random ids.
func Fixed[T ~uint64 | ~int64](b []byte, v T) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(v))
}

// Bool appends v as one byte.
func Bool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// Bytes appends v after its length.
func Bytes[T ~string | ~[]byte](b []byte, v T) []byte {
	return append(Uint(b, len(v)), v...)
}

// Reader takes apart what the append functions wrote. After the first error
// every call returns zero, so a decoder checks once, at its end.
type Reader struct {
	b   []byte
	bad bool
}

// NewReader reads b.
func NewReader(b []byte) Reader { return Reader{b: b} }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.b, r.bad = nil, true }

// Len is the number of bytes left.
func (r *Reader) Len() int { return len(r.b) }

// Err reports whether anything read so far was malformed.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// End is Err, and also refuses bytes that are left over.
func (r *Reader) End() error {
	if len(r.b) > 0 {
		r.Fail()
	}
	return r.Err()
}

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	if len(r.b) > 0 && r.b[0] < 0x80 {
		v := r.b[0]
		r.b = r.b[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.b)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.b = r.b[n:]
	return v
}

// UpTo reads a varint that may not exceed limit.
func (r *Reader) UpTo(limit uint64) uint64 {
	v := r.Uint()
	if v > limit {
		r.Fail()
		return 0
	}
	return v
}

// Byte reads a varint that fits a byte.
func (r *Reader) Byte() uint8 { return uint8(r.UpTo(math.MaxUint8)) }

// Uint32 reads a varint that fits 32 bits.
func (r *Reader) Uint32() uint32 { return uint32(r.UpTo(math.MaxUint32)) }

// Int reads a size or offset. Two of them add up without overflow.
func (r *Reader) Int() int64 { return int64(r.UpTo(math.MaxInt64 / 2)) }

// Bool reads what Bool appended.
func (r *Reader) Bool() bool { return r.UpTo(1) == 1 }

// Count reads the number of items in a list: at most limit, and no more than
// the remaining input can hold when each takes minSize bytes.
func (r *Reader) Count(limit, minSize int) int {
	n := int(r.UpTo(uint64(limit)))
	if n > len(r.b)/minSize {
		r.Fail()
		return 0
	}
	return n
}

// Fixed reads eight bytes.
func (r *Reader) Fixed() uint64 {
	if len(r.b) < 8 {
		r.Fail()
		return 0
	}
	v := binary.LittleEndian.Uint64(r.b)
	r.b = r.b[8:]
	return v
}

// View reads at most limit bytes, and returns them as part of the input.
func (r *Reader) View(limit int) []byte {
	n := r.UpTo(uint64(limit))
	if n > uint64(len(r.b)) {
		r.Fail()
		return nil
	}
	v := r.b[:n:n]
	r.b = r.b[n:]
	return v
}

// String is View with a copy.
func (r *Reader) String(limit int) string { return string(r.View(limit)) }

// Items reads a Count, and yields that many times or until the input is malformed.
// Unlike ReadList it keeps r off the heap.
func (r *Reader) Items(limit, minSize int) func(yield func() bool) {
	return func(yield func() bool) {
		for n := r.Count(limit, minSize); n > 0 && !r.bad && yield(); n-- {
		}
	}
}

// ReadList reads a Count and then that many items. An empty list is nil.
func ReadList[T any](r *Reader, limit, minSize int, item func(*Reader) T) []T {
	n := r.Count(limit, minSize)
	if n == 0 {
		return nil
	}
	// Grown as items really decode, so that a false count allocates little.
	list := make([]T, 0, min(n, 1024))
	for ; n > 0 && !r.bad; n-- {
		list = append(list, item(r))
	}
	return list
}
