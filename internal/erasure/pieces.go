package erasure

import (
	"slices"
	"sort"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// piece is a range of an object that an op sets: to its data from some place on, or to zeros.
type piece struct {
	object.Range
	from int64
}

const zeros = -1

// pieces are in order, and do not overlap.
type pieces []piece

// flatten returns what shows of effects in the end. Removal is not among them.
func flatten(effects []object.Effect, from int64) pieces {
	var layers pieces
	for i := range effects {
		switch e := &effects[i]; {
		case e.Kind == object.Truncate:
			layers = append(layers, piece{object.Range{Off: e.Off, Len: rados.MaxObject - e.Off}, zeros})
		case e.Len == 0:
		case e.Kind == object.Zero:
			layers = append(layers, piece{object.Range{Off: e.Off, Len: e.Len}, zeros})
		case e.Kind == object.Write:
			layers, from = append(layers, piece{object.Range{Off: e.Off, Len: e.Len}, from}), from+e.Len
		}
	}
	if len(layers) < 2 {
		return layers
	}
	edges := make([]int64, 0, 2*len(layers))
	for _, l := range layers {
		edges = append(edges, l.Off, l.End())
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	// From the top layer down, each takes the gaps between edges that are still free.
	// skip leads from a gap to the next free one, so no order of effects is slow.
	gaps, skip := make(pieces, len(edges)), make([]int, len(edges))
	free := func(i int) int {
		for skip[i] != 0 {
			skip[i] += skip[i+skip[i]]
			i += skip[i]
		}
		return i
	}
	for _, l := range slices.Backward(layers) {
		first, _ := slices.BinarySearch(edges, l.Off)
		for i := free(first); edges[i] < l.End(); i = free(i) {
			gaps[i], skip[i] = piece{object.Range{Off: edges[i], Len: edges[i+1] - edges[i]}, l.from}, 1
			if l.from != zeros {
				gaps[i].from += edges[i] - l.Off
			}
		}
	}
	return slices.DeleteFunc(gaps, func(p piece) bool { return p.Len == 0 })
}

// at returns the piece that holds an offset, or nil.
func (ps pieces) at(off int64) *piece {
	if i := sort.Search(len(ps), func(i int) bool { return ps[i].End() > off }); i < len(ps) && ps[i].Off <= off {
		return &ps[i]
	}
	return nil
}
