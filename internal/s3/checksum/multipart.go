package checksum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
)

// Type says how a multipart object's checksum follows from its parts'. The values are S3's names.
type Type string

// The types.
const (
	Composite  Type = "COMPOSITE"   // The checksum of the parts' checksums.
	FullObject Type = "FULL_OBJECT" // The checksum of the data, as if it had come in one piece.
)

// ParseType reads x-amz-checksum-type for an upload that uses a. The empty name gives S3's default.
func ParseType(a Algorithm, name string) (Type, error) {
	t := Type(strings.ToUpper(name))
	switch {
	case a == None && t == "":
		return "", nil
	case !a.Valid():
		return "", errors.New("a checksum type needs a checksum algorithm")
	case t == "" && a == CRC64NVME:
		return FullObject, nil
	case t == "":
		return Composite, nil
	case t == Composite && a != CRC64NVME, t == FullObject && crcs[a] != nil:
		return t, nil
	}
	return "", fmt.Errorf("the checksum type %.40q cannot be used with %s", name, a)
}

// Type tells a composite checksum from one of the whole data.
func (s Sum) Type() Type {
	if s.Parts > 0 {
		return Composite
	}
	return FullObject
}

// Part is what Join needs to know of a part.
type Part struct {
	Value []byte
	Size  int64
}

// Join returns the checksum of the object that the parts make, in order. It needs none of the data.
func Join(a Algorithm, t Type, parts []Part) (Sum, error) {
	t, err := ParseType(a, string(t))
	if err != nil {
		return Sum{}, err
	}
	if a == None || len(parts) == 0 {
		return Sum{}, errors.New("no checksums to join")
	}
	for i, p := range parts {
		if len(p.Value) != a.Size() || p.Size < 0 {
			return Sum{}, fmt.Errorf("part %d of %d has no %s checksum", i+1, len(parts), a)
		}
	}
	if t == Composite {
		h := a.New()
		for _, p := range parts {
			h.Write(p.Value)
		}
		return Sum{Algorithm: a, Value: h.Sum(nil), Parts: len(parts)}, nil
	}

	// A CRC is linear, and these start from and end with the same inversion, which cancels:
	// crc(A B) = crc(A) * x^(8 len(B)) + crc(B), modulo the polynomial.
	field := crcs[a]()
	var total uint64
	for _, p := range parts {
		var word [8]byte
		copy(word[8-len(p.Value):], p.Value)
		total = field.shift(total, p.Size) ^ binary.BigEndian.Uint64(word[:])
	}
	return Sum{Algorithm: a, Value: binary.BigEndian.AppendUint64(nil, total)[8-a.Size():]}, nil
}

var crcs = map[Algorithm]func() *crcField{
	CRC32:     sync.OnceValue(func() *crcField { return newCRCField(crc32.IEEE, 32) }),
	CRC32C:    sync.OnceValue(func() *crcField { return newCRCField(crc32.Castagnoli, 32) }),
	CRC64NVME: sync.OnceValue(func() *crcField { return newCRCField(0x9a6c9329ac4bc9b5, 64) }),
}

// crcField is arithmetic modulo a CRC's polynomial. Bits are reflected: the top one is x^0.
type crcField struct {
	poly, one uint64
	powers    [63]uint64 // powers[i] is x^(8 * 2^i): the effect of 2^i further bytes.
}

func newCRCField(poly uint64, bits int) *crcField {
	f := &crcField{poly: poly, one: 1 << (bits - 1)}
	power := f.one >> 8
	for i := range f.powers {
		f.powers[i] = power
		power = f.multiply(power, power)
	}
	return f
}

func (f *crcField) multiply(a, b uint64) (product uint64) {
	for bit := f.one; bit != 0; bit >>= 1 {
		if a&bit != 0 {
			product ^= b
		}
		b = b>>1 ^ f.poly*(b&1)
	}
	return product
}

func (f *crcField) shift(crc uint64, bytes int64) uint64 {
	for i := 0; bytes != 0; i, bytes = i+1, bytes>>1 {
		if bytes&1 != 0 {
			crc = f.multiply(crc, f.powers[i])
		}
	}
	return crc
}
