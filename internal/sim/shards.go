package sim

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/klauspost/reedsolomon"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// Codes are what random erasure-coded runs take turns with, by their seeds.
var Codes = [...]rados.Erasure{{Data: 2, Parity: 1}, {Data: 2, Parity: 2}, {Data: 4, Parity: 2}}

// codedPool has a unit so small that a few bytes make several stripes.
func codedPool(seed uint64, r *rand.Rand) monproto.CreatePool {
	e := Codes[seed%uint64(len(Codes))]
	e.Unit = pick[int64](r, 1, 2, 3, 8)
	return monproto.CreatePool{Erasure: e, Size: e.Shards(), MinSize: pick(r, 0, 0, e.Data), PGs: pick(r, 1, 1, 2, 4)}
}

// checkShards is checkCopies for the bytes of an erasure-coded PG. It shares only the
// library with the product. Rows that are damaged anywhere are left out.
func (c *Cluster) checkShards(index int) error {
	r, e := c.Mon.Record(index), c.Pool.Erasure
	code, primary := must(reedsolomon.New(e.Data, e.Parity)), c.OSDs[r.Primary].Disk(index)
	for _, o := range primary.List(object.Key{}, math.MaxInt) {
		size := primary.Stat(o.Key).Size
		shards, damaged := make([][]byte, e.Shards()), make([]bool, size)
		for _, id := range r.Members {
			d := c.OSDs[id].Disk(index)
			data, err := read(pg.Parts{{Data: d.Read(o.Key, object.Range{Len: size}), Len: size}})
			if err != nil {
				for _, bad := range as[*object.BadBlocks](err).Ranges {
					copy(damaged[bad.Off:], slices.Repeat([]bool{true}, int(bad.Len)))
				}
			}
			shards[d.State().Seat.Shard(c.Pool.PG(index), o.Key.Hash)] = data.B
		}
		for row := range size {
			word := make([][]byte, len(shards))
			for shard, rows := range shards {
				if rows == nil { // The pool has lost an OSD for good.
					continue
				}
				word[shard] = bytes.Clone(rows[row : row+1])
				if off := (row/e.Unit*int64(e.Data)+int64(shard))*e.Unit + row%e.Unit; shard < e.Data && off >= size && rows[row] != 0 && !damaged[row] {
					return fmt.Errorf("PG %d: shard %d of %s@%d has bytes past the object's end: %q", index, shard, o.Key.Name, o.Key.Snap, rows)
				}
			}
			if err := code.Reconstruct(word); err != nil {
				return err
			}
			if !damaged[row] && !must(code.Verify(word)) {
				return fmt.Errorf("PG %d: row %d of %s@%d has the wrong parity: %q", index, row, o.Key.Name, o.Key.Snap, shards)
			}
		}
	}
	return nil
}
