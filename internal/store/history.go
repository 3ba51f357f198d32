package store

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
)

// chunkSize is where a chunk of the log closes. A row for each change would
// double what a small write costs the index.
const chunkSize = 2048

// history is the applied part of a PG's log, as chunks of encoded changes. A
// chunk is deleted once all of it is trimmed.
type history struct {
	closed []object.Seq // The last seq of each chunk that has a row, in order.
	open   []byte
	// ballots has the first change of each ballot, so that trimming can tell the
	// new tail's Pos without reading the log.
	ballots []object.Pos
}

func (h *history) append(b []byte) []byte {
	b = codec.Uint(b, len(h.closed))
	for _, seq := range h.closed {
		b = codec.Uint(b, seq)
	}
	b = codec.Uint(b, len(h.ballots))
	for _, pos := range h.ballots {
		b = pos.Append(b)
	}
	return codec.Bytes(b, h.open)
}

func readHistory(r *codec.Reader) history {
	return history{
		closed:  codec.ReadList(r, math.MaxInt32, 1, func(r *codec.Reader) object.Seq { return object.Seq(r.Uint()) }),
		ballots: codec.ReadList(r, math.MaxInt32, 2, object.ReadPos),
		open:    r.View(r.Len()),
	}
}

// changes decodes (after, through], fetching the closed chunks that it needs.
func (h *history) changes(after, through object.Seq, chunk func(last object.Seq) []byte) ([]object.Change, error) {
	list := make([]object.Change, 0, through-after)
	first, _ := slices.BinarySearch(h.closed, after+1)
	for i := first; i <= len(h.closed) && after < through; i++ {
		r := codec.NewReader(h.open)
		if i < len(h.closed) {
			r = codec.NewReader(chunk(h.closed[i]))
		}
		for r.Len() > 0 && after < through {
			if c := object.ReadChange(&r); r.Err() == nil && c.Seq == after+1 {
				list, after = append(list, c), c.Seq
			}
		}
	}
	if after < through {
		return nil, fmt.Errorf("its log lacks entry %d", after+1)
	}
	return list, nil
}

// logChange adds c to the log and makes it the applied point.
func (p *pg) logChange(c *object.Change) {
	h := &p.log
	if n := len(h.ballots); n == 0 || h.ballots[n-1].Ballot != c.Ballot {
		h.ballots = append(h.ballots, c.Pos)
	}
	if h.open = c.Append(h.open); len(h.open) >= chunkSize {
		p.rows.Put(pgItemKey(rowHistory, p.id, c.Seq), h.open)
		h.closed, h.open = append(h.closed, c.Seq), h.open[:0]
	}
	p.state.Applied = c.Pos
}

func (p *pg) trim(through object.Seq) {
	if through <= p.state.Tail.Seq {
		return
	}
	h := &p.log
	for len(h.closed) > 0 && h.closed[0] <= through {
		p.rows.Put(pgItemKey(rowHistory, p.id, h.closed[0]), nil)
		h.closed = h.closed[1:]
	}
	h.ballots = h.ballots[sort.Search(len(h.ballots), func(i int) bool { return h.ballots[i].Seq > through })-1:]
	p.state.Tail = object.Pos{Ballot: h.ballots[0].Ballot, Seq: through}
}

// restartLog empties the applied log, and puts both its ends at pos.
func (p *pg) restartLog(pos object.Pos) {
	p.trim(p.state.Applied.Seq)
	p.log, p.state.Tail, p.state.Applied = history{}, pos, pos
}
