package erasure

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
)

// Share is what one shard logs of a write.
type Share struct {
	Effects []object.Effect
	Data    buf.Buf
}

// encoder fills the shares of one plan, a step at a time.
type encoder struct {
	*Plan
	data   []byte
	old    []Band
	shares []Share
	used   []int    // Of each share's data.
	rows   [][]byte // By shard: the step's new bytes.
}

// Encode returns each shard's share, given the op's data and bands that meet the plan.
// The caller releases the shares' data.
func (p *Plan) Encode(data []byte, old []Band) []Share {
	c, n := p.code, p.code.Shards()
	e := encoder{p, data, old, make([]Share, n), make([]int, n), make([][]byte, n)}
	room := len(p.before) + min(len(p.steps), 2) + len(p.after)
	effects := make([]object.Effect, n*room)
	for shard := range e.shares {
		var size int64
		for i := range p.steps {
			if st := &p.steps[i]; st.written.Has(shard) || shard >= c.Data && !st.hole() {
				size += st.Len
			}
		}
		e.shares[shard] = Share{append(effects[shard*room:][:0:room], p.before...), buf.Get(int(size))}
	}
	for i := range p.steps {
		e.step(&p.steps[i])
	}
	for shard := range e.shares {
		s := &e.shares[shard]
		s.Effects, s.Data = append(s.Effects, p.after...), s.Data.Slice(0, e.used[shard])
		s.Data.Seal()
	}
	return e.shares
}

// next returns where a shard's bytes for a step go.
func (e *encoder) next(st *step, shard int) []byte {
	return e.shares[shard].Data.B[e.used[shard]:][:st.Len]
}

func (e *encoder) emit(st *step, shard int, kind object.EffectKind) {
	if e.shares[shard].Effects = Extend(e.shares[shard].Effects, kind, st.Range); kind == object.Write {
		e.used[shard] += int(st.Len)
	}
}

func (e *encoder) step(st *step) {
	c := e.code
	clear(e.rows)
	for shard := range st.zeroed.All {
		e.emit(st, shard, object.Zero)
	}
	for shard := range st.written.All {
		e.rows[shard] = e.next(st, shard)
		piece := e.pieces.at(c.Offset(st.Off, shard))
		for row, run := range c.Runs(st.Range, shard) {
			copy(e.rows[shard][row-st.Off:], e.data[piece.from+run.Off-piece.Off:][:run.Len])
		}
		e.emit(st, shard, object.Write)
	}
	if !st.hole() {
		e.parity(st)
	}
	for shard := range c.parityShards().All {
		// When the last data of a row is discarded, its parity's space returns too.
		if st.written == 0 && !slices.ContainsFunc(e.rows[shard], func(b byte) bool { return b != 0 }) {
			e.emit(st, shard, object.Zero)
		} else {
			e.emit(st, shard, object.Write)
		}
	}
}

// parity relies on the code being linear: adding a shard's bytes a second time takes them out.
func (e *encoder) parity(st *step) {
	c, old := e.code, find(e.old, st.Off)
	for shard := range c.parityShards().All {
		e.rows[shard] = e.next(st, shard)
	}
	added, parity := st.written, e.rows[c.Data:]
	if !st.delta {
		for shard := range st.kept.All {
			e.rows[shard] = old.Rows(st.Range, shard)
		}
		if added |= st.kept; added == c.dataShards() {
			must(c.rs.Encode(e.rows))
			return
		}
	}
	for i := range parity {
		if clear(parity[i]); st.delta {
			copy(parity[i], old.Rows(st.Range, c.Data+i))
		}
	}
	if st.delta {
		for shard := range st.held.All {
			must(c.rs.EncodeIdx(old.Rows(st.Range, shard), shard, parity))
		}
	}
	for shard := range added.All {
		must(c.rs.EncodeIdx(e.rows[shard], shard, parity))
	}
}
