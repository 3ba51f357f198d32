package erasure

import (
	"github.com/shoal-storage/shoal/internal/object"
)

// Band is the same rows of several shards of one version of an object.
type Band struct {
	object.Range
	Want  Set    // The shards whose bytes are needed.
	Blank Set    // Those that are known to be all zeros here.
	Cells []Cell // By shard.
}

// Cell is one shard's part of a Band.
type Cell struct {
	Data []byte         // Nil unless it is at hand.
	Bad  []object.Range // Rows whose bytes are not known, in order.
}

// Bands returns what holds a range of an object of some size: the rows of each data
// shard that lie in it, and no others.
func (c *Code) Bands(r object.Range, size int64) (bands []Band) {
	edges := c.edges(c.edges(make([]int64, 0, 8), r.Off), r.End())
	for rows := range object.Between(edges) {
		b := Band{Range: rows, Blank: c.Blank(size, rows.Off)}
		for shard := range c.Data {
			if off := c.Offset(rows.Off, shard); r.Off <= off && off < r.End() {
				b.Want |= Only(shard)
			}
		}
		if b.Want != 0 {
			bands = append(bands, b)
		}
	}
	return bands
}

// edges appends the rows at which the data shards pass an offset.
func (c *Code) edges(rows []int64, off int64) []int64 {
	for shard := range c.Data {
		if row := c.Rows(off, shard); len(rows) == 0 || rows[len(rows)-1] != row {
			rows = append(rows, row)
		}
	}
	return rows
}

// Bytes is the size of the wanted cells.
func (b *Band) Bytes() int64 { return b.Len * int64(b.Want.Len()) }

// Rows returns a cell's bytes in some rows of the band.
func (b *Band) Rows(rows object.Range, shard int) []byte {
	return b.Cells[shard].Data[rows.Off-b.Off : rows.End()-b.Off : rows.End()-b.Off]
}

// Take puts a cell in the band. Of a shard that is at hand, it only fills the bad rows.
func (b *Band) Take(shard int, cell Cell) {
	own := &b.Cells[shard]
	if own.Data == nil {
		*own = cell
		return
	}
	var good []object.Range
	good, own.Bad = object.Split(own.Bad, cell.Bad)
	for _, rows := range good {
		copy(b.Rows(rows, shard), cell.Data[rows.Off-b.Off:])
	}
}

// Join copies the wanted cells to where they lie in dst, which starts at off in the
// object. It returns the ranges of dst that are bad, in any order.
func (c *Code) Join(dst []byte, off int64, b *Band) (bad []object.Range) {
	for shard := range b.Want.All {
		cell := &b.Cells[shard]
		for row, run := range c.Runs(b.Range, shard) {
			copy(dst[run.Off-off:run.End()-off], cell.Data[row-b.Off:])
		}
		for _, rows := range cell.Bad {
			for _, run := range c.Runs(rows, shard) {
				bad = append(bad, object.Range{Off: run.Off - off, Len: run.Len})
			}
		}
	}
	return bad
}

// Restore computes what the wanted cells lack from the other cells, and reports whether
// they are whole. Rows that too few shards have stay bad, and read as zeros.
func (c *Code) Restore(b *Band) (whole bool) {
	var lacking Set
	for shard := range b.Want.All {
		if cell := &b.Cells[shard]; cell.Data == nil || len(cell.Bad) > 0 {
			lacking |= Only(shard)
		}
	}
	if lacking == 0 {
		return true
	}
	edges := []int64{b.Off, b.End()}
	for shard := range b.Cells {
		cell := &b.Cells[shard]
		if cell.Data == nil && (lacking | b.Blank).Has(shard) {
			if cell.Data = make([]byte, b.Len); !b.Blank.Has(shard) {
				cell.Bad = []object.Range{b.Range}
			}
		}
		for _, r := range cell.Bad {
			edges = append(edges, r.Off, r.End())
		}
	}
	lost := make([][]object.Range, len(b.Cells))
	for rows := range object.Between(edges) {
		for shard := range c.restore(b, rows, lacking).All {
			clear(b.Rows(rows, shard))
			lost[shard] = append(lost[shard], rows)
		}
	}
	whole = true
	for shard := range lacking.All {
		b.Cells[shard].Bad, whole = object.Merge(lost[shard], b.End()), whole && lost[shard] == nil
	}
	return whole
}

// restore works on rows in which each cell is all good or all bad, and returns what it could not do.
func (c *Code) restore(b *Band, rows object.Range, lacking Set) (lost Set) {
	var good Set
	shards := make([][]byte, len(b.Cells))
	for shard := range b.Cells {
		if cell := &b.Cells[shard]; cell.Data != nil && !object.Holds(cell.Bad, rows.Off) {
			good, shards[shard] = good|Only(shard), b.Rows(rows, shard)
		}
	}
	if lacking &^= good; lacking == 0 || good.Len() < c.Data {
		return lacking
	}
	required := make([]bool, c.Data)
	for shard := range lacking.All {
		if shards[shard] = b.Rows(rows, shard)[:0]; shard < c.Data { // The library fills its capacity.
			required[shard] = true
		}
	}
	if lacking&c.parityShards() != 0 {
		must(c.rs.Reconstruct(shards))
	} else {
		must(c.rs.ReconstructSome(shards, required))
	}
	return 0
}
