package placement

import (
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/placing"
)

// noMargin is for a PG in which a take fell short at first, where any OSD may matter.
const noMargin placing.Margin = math.MaxUint64

func marginOf(picks []pick, got int) (m placing.Margin) {
	if got < len(picks) {
		return noMargin
	}
	for _, p := range picks {
		m = max(m, placing.Margin(p.score))
	}
	return m
}

// A difference tells which PGs two placers may draw differently, for the price of
// one hash per OSD that has changed.
type difference struct {
	all     bool
	changed []ticket // As each such OSD was, and as it is.
}

type ticket struct{ key, reciprocal uint64 }

// Since compares p with an earlier placer.
func (p *placer) Since(earlier *Placer) placing.Difference {
	old := placing.Of(earlier)
	d := new(difference)
	if p == old {
		return d
	}
	d.all = !slices.EqualFunc(p.takes, old.takes, func(a, b take) bool {
		// Nested steps go by the room in each domain, whatever the scores.
		return a.want == b.want && slices.Equal(a.limits, b.limits) && (len(a.limits) == 1 || p.sameRoom(old, &a.root, &b.root))
	})
	if d.all {
		return d
	}
	for i, now := range p.seats() {
		was := old.seats()[i]
		for id, a := range now {
			if b, ok := was[id]; !ok || !p.sameSeat(old, a, b) {
				d.changed = append(d.changed, ticket{a.key, a.group.reciprocal})
			}
		}
		for id, b := range was {
			if a, ok := now[id]; !ok || !p.sameSeat(old, a, b) {
				d.changed = append(d.changed, ticket{b.key, b.group.reciprocal})
			}
		}
	}
	return d
}

func (d *difference) Affects(pool uint32, start uint64, margin placing.Margin) bool {
	if d.all {
		return true
	}
	seed := seedOf(pool, start)
	for _, t := range d.changed {
		if placing.Margin(scoreBound(hashOf(seed, t.key), t.reciprocal)) <= margin {
			return true
		}
	}
	return false
}

// sameDomain goes by name, since indexes shift as buckets and devices come and go.
func (p *placer) sameDomain(old *placer, a, b domain) bool {
	now, was := &p.topology.spec, &old.topology.spec
	if a < 0 || b < 0 {
		return a < 0 && b < 0 && now.Devices[^a].ID == was.Devices[^b].ID
	}
	return now.Buckets[a].Name == was.Buckets[b].Name
}

func (p *placer) sameDomains(old *placer, a, b []domain) bool {
	return slices.EqualFunc(a, b, func(a, b domain) bool { return p.sameDomain(old, a, b) })
}

func (p *placer) sameSite(old *placer, a, b *site) bool {
	return p.sameDomain(old, a.domain, b.domain) && p.sameDomains(old, a.within, b.within)
}

func (p *placer) sameSeat(old *placer, a, b seat) bool {
	return a.key == b.key && a.group.reciprocal == b.group.reciprocal &&
		p.sameSite(old, &a.group.site, &b.group.site) && p.sameDomains(old, a.path, b.path)
}

// sameRoom reports whether two nodes have the same room throughout, whatever other takes bar.
func (p *placer) sameRoom(old *placer, a, b *node) bool {
	if a.room != b.room || !p.sameDomain(old, a.bucket, b.bucket) {
		return false
	}
	if len(p.takes) > 1 && !slices.EqualFunc(a.groups, b.groups, func(a, b group) bool { return p.sameSite(old, &a.site, &b.site) }) {
		return false
	}
	return slices.EqualFunc(a.children, b.children, func(a, b node) bool { return p.sameRoom(old, &a, &b) })
}
