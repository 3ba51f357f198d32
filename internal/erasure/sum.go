package erasure

import (
	"encoding/binary"
	"hash/crc64"
	"slices"

	"github.com/klauspost/reedsolomon"
)

// generator has the coefficients, from x^7 down, of a primitive polynomial of degree 8
// over the code's field.
var generator = [8]byte{0x05, 0x80, 0x82, 0x4c, 0x64, 0xab, 0xf1, 0x1b}

var sumTable = func() (t crc64.Table) {
	var field reedsolomon.LowLevel
	for i := range t {
		var row [8]byte
		field.GalMulSlice(byte(i), generator[:], row[:])
		t[i] = binary.LittleEndian.Uint64(row[:])
	}
	return t
}()

// Sum is a CRC whose arithmetic is the code's own. So the sums of the same rows of all
// shards are a codeword just if those rows are, but for a chance of 2^-64, and parity can
// be checked without moving any data.
func Sum(rows []byte) uint64 { return ^crc64.Update(^uint64(0), &sumTable, rows) }

// Summed is the Sum of one copy's rows.
type Summed struct {
	Shard int
	Sum   uint64
}

// Agree reports whether some object has shards with all these sums. Any Data
// different shards agree.
func (c *Code) Agree(sums []Summed) bool {
	var known Set
	shards := make([][]byte, c.Shards())
	for _, s := range sums {
		if !known.Has(s.Shard) && known.Len() < c.Data {
			known, shards[s.Shard] = known|Only(s.Shard), binary.LittleEndian.AppendUint64(nil, s.Sum)
		}
	}
	if known.Len() == c.Data {
		must(c.rs.Reconstruct(shards))
	}
	return !slices.ContainsFunc(sums, func(s Summed) bool { return binary.LittleEndian.Uint64(shards[s.Shard]) != s.Sum })
}

// Culprit returns the index of the one sum without which the rest agree, or -1 if there
// is no such sum or several. It takes two more shards than the data to tell.
func (c *Code) Culprit(sums []Summed) int {
	culprit := -1
	for i := range sums {
		if !c.Agree(slices.Delete(slices.Clone(sums), i, i+1)) {
			continue
		}
		if culprit >= 0 {
			return -1
		}
		culprit = i
	}
	return culprit
}
