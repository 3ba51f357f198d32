package clustermap

import (
	"slices"

	"github.com/shoal-storage/shoal/rados"
)

// An exception is an entry of one of the map's lists that are sorted by PG.
type exception interface {
	StandIn | Replacement | Lead
	pg() rados.PGID
}

func (s StandIn) pg() rados.PGID     { return s.PG }
func (r Replacement) pg() rados.PGID { return r.PG }
func (l Lead) pg() rados.PGID        { return l.PG }

// ofPG returns the entries of one PG.
func ofPG[E exception](list []E, pg rados.PGID) []E {
	first, _ := slices.BinarySearchFunc(list, pg, func(e E, pg rados.PGID) int { return e.pg().Compare(pg) })
	end := first
	for end < len(list) && list[end].pg() == pg {
		end++
	}
	return list[first:end]
}

func withoutPGs[E exception](list []E, pgs []rados.PGID) []E {
	if len(pgs) == 0 {
		return list
	}
	drop := setOf(pgs)
	return without(list, func(e E) bool { return drop[e.pg()] })
}

// differing adds to pgs, under their pools, the PGs whose entries in two lists differ.
func differing[E exception](pgs map[rados.PoolID][]rados.PGID, a, b []E) {
	if len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) {
		return
	}
	for len(a)+len(b) > 0 {
		if len(a) > 0 && len(b) > 0 && a[0] == b[0] {
			a, b = a[1:], b[1:]
			continue
		}
		if len(a) == 0 || len(b) > 0 && b[0].pg().Compare(a[0].pg()) < 0 {
			a, b = b, a
		}
		pg := a[0].pg()
		pgs[pg.Pool], a = append(pgs[pg.Pool], pg), a[1:]
	}
}
