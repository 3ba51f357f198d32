package erasure

import (
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// Plan is how one write changes the shards.
type Plan struct {
	// Needs is what the shards hold before the write, as far as the new parity depends
	// on it. The bands are in order, and have no cells.
	Needs []Band

	code   *Code
	pieces pieces
	steps  []step
	// Every shard runs before, then its own part of the steps, then after.
	before, after []object.Effect
}

// step is rows in which each data shard fares the same throughout.
type step struct {
	object.Range
	written Set
	zeroed  Set
	kept    Set // May hold anything, and stays.
	held    Set // Of those that change: may have held anything.
	// delta has the parity corrected for what changes. Otherwise it is computed anew.
	delta bool
}

// hole reports whether all shards end up with zeros.
func (st *step) hole() bool { return st.written|st.kept == 0 }

// maxTouched bounds the Touch effects of an entry.
const maxTouched = 32

// Plan works out a write, whose appends are resolved, to an object as it is before.
//
// Every shard of an object has the whole object's Info. Its rows lie at the start, and
// the rest of that size is a hole.
func (c *Code) Plan(effects []object.Effect, before object.Info) *Plan {
	p := &Plan{code: c}
	old, after, first := before.Size, before.After(effects, 1, 0), 0
	for i := range effects {
		if effects[i].Kind == object.Remove {
			old, first = 0, i
		}
	}
	if first > 0 && !before.Exists() {
		p.before = append(p.before, object.Effect{Kind: object.Create})
	}
	cut := old
	for _, e := range effects[first:] {
		switch e.Kind {
		case object.Truncate:
			cut = min(cut, e.Off)
		case object.Write, object.Zero:
		default:
			p.before = append(p.before, e)
		}
	}
	if !after.Exists() {
		return p
	}
	cutRow := int64(math.MaxInt64)
	if cut < old {
		cutRow = c.Rows(cut, 0)
		p.before = append(p.before, object.Effect{Kind: object.Truncate, Off: cutRow})
	}
	effects, from, end := effects[first:], object.DataLen(effects[:first]), old
	p.pieces = flatten(effects, from)
	// Zeros that reach the end go on to the end of the unit, or no store would free it.
	// Only in the first unit do the rows end where the object does.
	if last := p.pieces.at(old - 1); last != nil && last.from == zeros && old > c.Unit && old%c.Unit != 0 {
		end += c.Unit - old%c.Unit
		p.pieces = flatten(append([]object.Effect{{Kind: object.Zero, Off: old, Len: end - old}}, effects...), from)
	}
	p.findSteps(end, cutRow)
	p.touch()
	if cut < old || after.Size != old {
		p.after = []object.Effect{{Kind: object.Truncate, Off: after.Size}}
	} else if n := len(p.before); n == 0 || p.before[n-1].Kind == object.Remove {
		p.after = []object.Effect{{Kind: object.Create}}
	}
	return p
}

func (p *Plan) findSteps(old, cutRow int64) {
	c := p.code
	edges := c.edges(make([]int64, 0, 12), old)
	for _, piece := range p.pieces {
		edges = c.edges(c.edges(edges, piece.Off), piece.End())
	}
	if cutRow < old {
		edges = append(edges, cutRow)
	}
	for rows := range object.Between(edges) {
		st := step{Range: rows}
		for shard := range c.Data {
			off, bit := c.Offset(rows.Off, shard), Only(shard)
			var existed Set
			if off < old && rows.Off < cutRow {
				existed = bit
			}
			switch piece := p.pieces.at(off); {
			case piece == nil:
				st.kept |= existed
			case piece.from == zeros:
				st.zeroed, st.held = st.zeroed|existed, st.held|existed
			default:
				st.written, st.held = st.written|bit, st.held|existed
			}
		}
		changed := st.written | st.zeroed
		if changed == 0 {
			continue
		}
		if want := st.kept; want != 0 {
			// A change to one shard leaves the other data shards alone, even where they are fewer to ask.
			if st.delta = changed.Len() == 1 || st.held.Len()+c.Parity < want.Len(); st.delta {
				want = st.held | c.parityShards()
			}
			p.Needs = append(p.Needs, Band{Range: rows, Want: want})
		}
		p.steps = append(p.steps, st)
	}
}

// touch tells every shard's log which rows change in any.
func (p *Plan) touch() {
	var touched []object.Effect
	for i := range p.steps {
		touched = Extend(touched, object.Touch, p.steps[i].Range)
	}
	if n := len(touched); n > maxTouched {
		touched[0].Len = touched[n-1].Off + touched[n-1].Len - touched[0].Off
		touched = touched[:1]
	}
	p.before = append(p.before, touched...)
}

// Extend appends an effect, or makes the last one longer.
func Extend(effects []object.Effect, kind object.EffectKind, r object.Range) []object.Effect {
	if n := len(effects) - 1; n >= 0 && effects[n].Kind == kind && effects[n].Off+effects[n].Len == r.Off {
		effects[n].Len += r.Len
		return effects
	}
	return append(effects, object.Effect{Kind: kind, Off: r.Off, Len: r.Len})
}

// Steps bounds the effects of any shard, and the Needs.
func (p *Plan) Steps() int { return len(p.before) + len(p.steps) + len(p.after) }

// Met reports whether bands, which are in order, have all that the plan needs.
func (p *Plan) Met(bands []Band) bool {
	return !slices.ContainsFunc(p.Needs, func(need Band) bool {
		b := find(bands, need.Off)
		return b == nil || b.End() < need.End() || need.Want&^b.Want != 0
	})
}

// Lost reports whether any of what the plan needs is bad in bands, which meet it.
func (p *Plan) Lost(bands []Band) bool {
	for _, need := range p.Needs {
		for shard := range need.Want.All {
			if len(object.Shifted(find(bands, need.Off).Cells[shard].Bad, need.Range, 0)) > 0 {
				return true
			}
		}
	}
	return false
}

// find returns the band that holds a row, or nil.
func find(bands []Band, row int64) *Band {
	i, ok := slices.BinarySearchFunc(bands, row, func(b Band, row int64) int {
		switch {
		case b.End() <= row:
			return -1
		case b.Off > row:
			return 1
		}
		return 0
	})
	if !ok {
		return nil
	}
	return &bands[i]
}

// Most bounds the bytes of data that any shard gets from effects that write some.
func (c *Code) Most(effects []object.Effect) (n int64) {
	for i := range effects {
		if e := &effects[i]; e.Kind == object.Write || e.Kind == object.AppendData {
			n += min(e.Len, e.Len/int64(c.Data)+2*c.Unit)
		}
	}
	return n
}

// Rewritten bounds the bytes of parity that effects write although they only discard: those
// of the stripes that they leave in part.
func (c *Code) Rewritten(effects []object.Effect) (n int64) {
	edge := func(off int64) int64 { return min(off%(c.Unit*int64(c.Data)), 1) * c.Unit }
	for i := range effects {
		switch e := &effects[i]; e.Kind {
		case object.Zero:
			n += min(e.Len, edge(e.Off)+edge(e.Off+e.Len))
		case object.Truncate:
			n += edge(e.Off)
		}
	}
	return n
}

// Touched returns what any shard's effects have in common with all the others':
// those that come before and after its own, and the rows in which those lie.
func Touched(effects []object.Effect) (before, after []object.Effect, rows []object.Range) {
	own := 0
	for i := range effects {
		if e := &effects[i]; e.Kind == object.Touch {
			own, rows = i+1, append(rows, object.Range{Off: e.Off, Len: e.Len})
		}
	}
	if after = effects[own:]; own > 0 {
		after = slices.DeleteFunc(slices.Clone(after), func(e object.Effect) bool { return e.Kind != object.Truncate })
	}
	return effects[:own:own], after, rows
}
