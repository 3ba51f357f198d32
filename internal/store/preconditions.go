package store

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// violates returns the precondition that r breaks, or "".
func (p *pg) violates(r *record) string {
	switch r.kind {
	case kindAppend:
		return p.entriesViolate(r.entries, p.state.Last.Seq)
	case kindApply:
		if r.seq > p.state.Last.Seq {
			return "only logged entries can be applied"
		}
	case kindTrim:
		if r.seq > p.state.Applied.Seq {
			return "only applied entries can be trimmed"
		}
	case kindRewrite:
		return p.rewriteViolates(r.rewrite, r.entries)
	case kindCopy:
		return p.copyViolates(r.copy)
	case kindMerge:
		if r.key.Snap != 0 || p.node(r.key).id == 0 {
			return "a merge needs its head"
		}
	case kindRepin:
		if r.key.Snap == 0 || p.node(r.key).id == 0 {
			return "a pin needs its clone"
		}
	case kindPurge:
		if len(p.dead) == 0 {
			return "a purge needs destroyed objects"
		}
	case kindSplit:
		if !canSplit(p.id) {
			return cannotSplit
		}
	case kindUnite:
		if !isLowerHalf(p.id) {
			return cannotUnite
		}
	}
	return ""
}

func (p *pg) entriesViolate(entries []*entry, last object.Seq) string {
	for i, e := range entries {
		if e.Seq != last+object.Seq(i)+1 {
			return "an entry must follow the last"
		}
		if len(e.Effects) > 0 && (e.Key.Snap != 0 || e.Pin > e.Born || e.Pin != 0 && e.Prev == 0) {
			return "an entry changes a head, and can keep only one that a snapshot shows"
		}
		if len(e.Effects) > 0 && !p.id.Contains(e.Key.Hash) {
			return "an object must lie in its PG"
		}
	}
	return ""
}

func (p *pg) rewriteViolates(w *object.Rewrite, entries []*entry) string {
	last := w.Keep
	if last < p.state.Applied.Seq || last > p.state.Last.Seq {
		return "Keep must lie between Applied and Last"
	}
	if last > p.state.Applied.Seq && (w.Restart != nil || len(w.History) > 0) {
		return "pending entries cannot be kept"
	}
	if w.Restart != nil {
		last = w.Restart.Seq
	}
	for i := range w.History {
		if last++; w.History[i].Seq != last {
			return "history must follow the applied point"
		}
	}
	return p.entriesViolate(entries, last)
}

func (p *pg) copyViolates(c *object.Copy) string {
	_, staged := p.staged[c.Key]
	switch {
	case c.Mode > object.CopyDerived:
		return "a copy must have a known mode"
	case !p.id.Contains(c.Key.Hash):
		return "an object must lie in its PG"
	case slices.ContainsFunc(c.Effects, func(e object.Effect) bool { return e.Kind == object.Remove }):
		return "a copy cannot have a Remove"
	case c.Mode == object.CopyDelta && p.node(c.Key).id == 0:
		return "a delta needs its object"
	case (c.Mode == object.CopyNext || c.Mode == object.CopyLast) && !staged:
		return "a page needs the ones before it"
	case c.Mode == object.CopyDerived && (c.Key.Snap != 0 || p.newest(c.Key).Snap == 0):
		return "only a head with a clone can be derived"
	case c.Mode == object.CopyAbsent || c.Mode == object.CopyFirst || c.Mode == object.CopyNext:
	case c.Key.Snap != 0:
		if c.Mode != object.CopyDelta && c.Keep.Pin == 0 {
			return "a clone needs a pin"
		}
	case c.Keep.Pin == 0:
	case !c.Info.Exists():
		return "only a head that exists can be kept"
	case !p.canKeep(p.newest(c.Key), c.Keep):
		return notNewest
	}
	return ""
}
