package erasure

import "github.com/shoal-storage/shoal/internal/object"

// reach returns the part of some rows that an effect changes.
func reach(e *object.Effect, rows object.Range) object.Range {
	switch e.Kind {
	case object.Write, object.Zero, object.Lost:
		return object.Range{Off: e.Off, Len: e.Len}.Within(rows)
	case object.Truncate, object.Remove:
		return object.Range{Off: e.Off, Len: rows.End() - e.Off}.Within(rows)
	}
	return object.Range{}
}

// Affects reports whether effects change any of some rows.
func Affects(effects []object.Effect, rows object.Range) bool {
	for i := range effects {
		if reach(&effects[i], rows).Len > 0 {
			return true
		}
	}
	return false
}

// Paint runs a write on the cells that are at hand.
func (b *Band) Paint(shares []Share) {
	for shard := range b.Cells {
		if cell := &b.Cells[shard]; cell.Data != nil {
			cell.Paint(b.Range, shares[shard].Effects, shares[shard].Data.B, nil)
		}
	}
}

// Paint runs a log entry's effects on a cell that holds some rows. Effects name
// bytes and not differences, so they do no harm to a cell that has had them already.
// bad is what is not known of their data.
func (cell *Cell) Paint(rows object.Range, effects []object.Effect, data []byte, bad []object.Range) {
	var next int64
	for i := range effects {
		e := &effects[i]
		r, from := reach(e, rows), next
		if e.Kind == object.Write {
			next += e.Len
		}
		if r.Len == 0 {
			continue
		}
		into := cell.Data[r.Off-rows.Off : r.End()-rows.Off]
		cell.Bad, _ = object.Split(cell.Bad, []object.Range{r})
		switch from += r.Off - e.Off; e.Kind {
		case object.Write:
			copy(into, data[from:])
			cell.Bad = append(cell.Bad, object.Shifted(bad, object.Range{Off: from, Len: r.Len}, r.Off)...)
		case object.Lost:
			cell.Bad = append(cell.Bad, r)
		default:
			clear(into)
		}
		cell.Bad = object.Merge(cell.Bad, rows.End())
	}
}
