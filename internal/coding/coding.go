// Package coding tells an admin what an erasure code means on a cluster: the space
// that it takes, the failures that it outlasts, and the rules that can place it.
package coding

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/rados"
)

// Pieces is what a pool's size counts.
func Pieces(p *clustermap.Pool) string {
	if p.Coded() {
		return "shards"
	}
	return "copies"
}

// Spread is the number of a PG's members over which one copy of its data is spread.
func Spread(p *clustermap.Pool) int64 { return int64(max(p.Erasure.Data, 1)) }

// Share is about what the average member of a PG holds of objects that have so many bytes.
//
// A parity shard is as long as the longest data shard, which is the whole of an object
// of one unit or less. The number of objects tells how far small ones weigh in.
func Share(p *clustermap.Pool, objects, bytes int64) int64 {
	if !p.Coded() {
		return bytes
	}
	parity := max(bytes/Spread(p), min(bytes, objects*p.Erasure.Unit))
	return (bytes + int64(p.Erasure.Parity)*parity) / int64(p.Size)
}

// Warnings says what is risky about an erasure-coded pool, unless it was so before. was is nil for a new pool.
func Warnings(m *clustermap.Map, was, p *clustermap.Pool) (warnings []string) {
	add := func(format string, args ...any) {
		warnings = append(warnings, "warning: "+fmt.Sprintf(format, args...))
	}
	e := p.Erasure
	switch {
	case was != nil && was.MinSize == p.MinSize:
	case p.MinSize == e.Data:
		add("with min_size %d, a write may be acknowledged with no shard to spare, and is lost if one more disk fails; "+
			"`shoal pool set %s min_size %d` prevents that", p.MinSize, p.Name, e.Data+1)
	case p.MinSize == p.Size:
		add("with min_size %d, a PG of %v stops serving when any one of its OSDs is down, until that is back or out", p.MinSize, e)
	case was != nil && p.MinSize < was.MinSize:
		add("while OSDs are down, a write may be acknowledged by %d shards in place of %d", p.MinSize, was.MinSize)
	}
	if was == nil || was.Rule != p.Rule {
		for _, domain := range domainsOf(m, p.Rule) {
			if most := mostOnOne(m, p, domain); most > 1 && p.Size-most < p.MinSize {
				add("rule %s puts up to %d shards on one %s, so %s", p.Rule, most, domain, survival(p, most, domain))
			}
		}
	}
	return warnings
}

// survival says what becomes of a pool that loses a failure domain with so many shards.
func survival(p *clustermap.Pool, shards int, domain string) string {
	switch left := p.Size - shards; {
	case left < p.Erasure.Data:
		return fmt.Sprintf("the loss of one %s LOSES DATA; the pool survives only the loss of any %s", domain, counted(p.Erasure.Parity, "OSD"))
	case left < p.MinSize:
		return fmt.Sprintf("the data survives the loss of %s or any %s, but with min_size %d it is not served while a %s is down",
			counted(p.Erasure.Parity/shards, domain), counted(p.Erasure.Parity, "OSD"), p.MinSize, domain)
	}
	return fmt.Sprintf("the data survives the loss of %s or any %s, and is served while a %s is down",
		counted(p.Erasure.Parity/shards, domain), counted(p.Erasure.Parity, "OSD"), domain)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// domainsOf lists the types whose loss an admin expects a rule to allow for: hosts, and any that it names.
func domainsOf(m *clustermap.Map, name string) []string {
	domains := []string{hierarchy.TypeHost}
	rule, _ := hierarchy.Of(m.Topology).Rule(name) // One that is missing names none.
	for _, take := range rule.Takes {
		for _, step := range take.Steps {
			if step.Type != hierarchy.TypeOSD && !slices.Contains(domains, step.Type) {
				domains = append(domains, step.Type)
			}
		}
	}
	return domains
}

// mostOnOne is the most shards of one PG that a pool's rule puts on one bucket of a type. It draws
// more PGs than a small pool has, since that may split, and has no need of the pool in m.
func mostOnOne(m *clustermap.Map, p *clustermap.Pool, typ string) (most int) {
	const drawBits = 10
	placer, err := m.Topology.Placer(p.Rule, p.Size, isIn(m))
	if err != nil {
		return 0
	}
	tree := hierarchy.Of(m.Topology)
	for i := range uint64(1 << drawBits) {
		shards := map[string]int{}
		for _, id := range placer.Place(nil, uint32(p.ID), i<<(64-drawBits)) {
			if domain := tree.Domain(id, typ); domain != "" {
				shards[domain]++
				most = max(most, shards[domain])
			}
		}
	}
	return most
}

func isIn(m *clustermap.Map) func(rados.OSDID) bool {
	return func(id rados.OSDID) bool { osd := m.OSD(id); return osd != nil && osd.In }
}
