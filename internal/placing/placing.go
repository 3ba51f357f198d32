// Package placing opens a *placement.Placer to the cluster's own code. The
// balancer and the map's cache need more of one than its users do, and that
// part stays out of the public API so that it is free to change.
package placing

// Holder is embedded in a public type to carry its inner half.
type Holder[T any] struct{ inner T }

// Hold returns a Holder of inner.
func Hold[T any](inner T) Holder[T] { return Holder[T]{inner} }

func (h *Holder[T]) held() T { return h.inner }

// Of returns the inner half of a *placement.Placer, which has Draw, Since,
// Allows, Parts and Leaders.
func Of[T any](placer interface{ held() T }) T { return placer.held() }

// Margin is the worst score that won a place in one PG. An OSD whose score is
// worse has no bearing on that PG.
type Margin uint64

// Difference tells which PGs two placers may draw differently.
type Difference interface {
	// Affects reports whether a PG, for which the earlier placer's Draw gave margin,
	// must be drawn again. If not, the later one gives the same OSDs and margin.
	Affects(pool uint32, start uint64, margin Margin) bool
}
