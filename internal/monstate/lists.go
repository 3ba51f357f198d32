package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/rados"
)

// keep leaves list as it is. It gives nil for none, as a restored state has it.
func keep[T any](list []T, wanted func(T) bool) (kept []T) {
	for _, item := range list {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func among(ids []rados.OSDID) func(rados.OSDID) bool {
	return func(id rados.OSDID) bool { return slices.Contains(ids, id) }
}

func dropOSDs(ids, drop []rados.OSDID) []rados.OSDID {
	return keep(ids, func(id rados.OSDID) bool { return !slices.Contains(drop, id) })
}

func distinctOSDs(ids []rados.OSDID) []rados.OSDID {
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func overlap(a, b []rados.OSDID) bool { return slices.ContainsFunc(a, among(b)) }

func sameSet(a, b []rados.OSDID) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(id rados.OSDID) bool { return !slices.Contains(b, id) })
}
