// Package erasure turns objects into shards and back, with Reed-Solomon codes. It is
// pure: the PG protocol fetches and stores what it asks for.
//
// An object's bytes are dealt out over the data shards, a unit at a time. A place in a
// shard is a row, and each row is a codeword of its own: the parity shards have there what
// the code makes of the data shards' bytes. Whatever was never written counts as zeros and
// is not stored, so nothing is padded.
package erasure

import (
	"math/bits"
	"sync"

	"github.com/klauspost/reedsolomon"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Code is one pool's. It is safe for concurrent use.
type Code struct {
	rados.Erasure
	rs reedsolomon.Encoder
}

var codes = struct {
	sync.Mutex
	of map[rados.Erasure]*Code
}{of: map[rados.Erasure]*Code{}}

// For returns the code that e describes, which is valid, or nil for the zero Erasure.
func For(e rados.Erasure) *Code {
	if e.IsZero() {
		return nil
	}
	codes.Lock()
	defer codes.Unlock()
	if codes.of[e] == nil {
		// The library's default matrix is part of the stored format.
		rs, err := reedsolomon.New(e.Data, e.Parity, reedsolomon.WithMaxGoroutines(1))
		must(err)
		codes.of[e] = &Code{e, rs}
	}
	return codes.of[e]
}

// must is for the library's errors, all of which are about the shape of arguments.
func must(err error) {
	if err != nil {
		panic("erasure: " + err.Error())
	}
}

// Set is a set of shards.
type Set uint32

// Only returns the set of one shard.
func Only(shard int) Set { return 1 << shard }

// Has reports whether the shard is in s.
func (s Set) Has(shard int) bool { return s&Only(shard) != 0 }

// Len is the number of shards in s.
func (s Set) Len() int { return bits.OnesCount32(uint32(s)) }

// All yields the shards in order.
func (s Set) All(yield func(int) bool) {
	for ; s != 0 && yield(bits.TrailingZeros32(uint32(s))); s &= s - 1 {
	}
}

func (c *Code) dataShards() Set   { return 1<<c.Data - 1 }
func (c *Code) parityShards() Set { return (1<<c.Parity - 1) << c.Data }

// Rows is the length of a shard of an object of some size. The first shard is the
// longest, and parity is as long.
func (c *Code) Rows(size int64, shard int) int64 {
	if shard >= c.Data {
		shard = 0
	}
	stripe := c.Unit * int64(c.Data)
	return size/stripe*c.Unit + min(max(size%stripe-int64(shard)*c.Unit, 0), c.Unit)
}

// RowsOf returns where a data shard has its part of a range of the object.
func (c *Code) RowsOf(r object.Range, shard int) object.Range {
	off := c.Rows(r.Off, shard)
	return object.Range{Off: off, Len: c.Rows(r.End(), shard) - off}
}

// Offset is the place in the object of a data shard's row.
func (c *Code) Offset(row int64, shard int) int64 {
	return (row/c.Unit*int64(c.Data)+int64(shard))*c.Unit + row%c.Unit
}

// Span is the least range of the object that holds all data of some rows.
func (c *Code) Span(rows object.Range) object.Range {
	off := c.Offset(rows.Off, 0)
	return object.Range{Off: off, Len: c.Offset(rows.End()-1, c.Data-1) + 1 - off}
}

// Runs yields the ranges of the object that some rows of a data shard hold, in order.
func (c *Code) Runs(rows object.Range, shard int) func(yield func(row int64, run object.Range) bool) {
	return func(yield func(int64, object.Range) bool) {
		for row := rows.Off; row < rows.End(); {
			n := min(rows.End()-row, c.Unit-row%c.Unit)
			if !yield(row, object.Range{Off: c.Offset(row, shard), Len: n}) {
				return
			}
			row += n
		}
	}
}

// Blank returns the data shards that an object of some size leaves empty from a row on.
func (c *Code) Blank(size, row int64) (blank Set) {
	for shard := range c.Data {
		if c.Rows(size, shard) <= row {
			blank |= Only(shard)
		}
	}
	return blank
}
