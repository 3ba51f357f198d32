package pg

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// maxRepairs bounds a leader's queue of repairs, and its memory of failed ones.
	maxRepairs = 256
	// maxRestarts bounds how often one repair looks at its object from the start.
	maxRestarts = 5
)

// repair makes the members' copies of one object sound and equal, a page at a
// time. Meanwhile the ops on its whole family wait, so all copies stay at one version,
// and nothing reads a shared block that a repair has yet to flush.
type repair struct {
	key    object.Key
	span   object.Range // Empty for all of the object.
	scrub  *scrub       // That asked for it, if any.
	parked []*Op

	page     Page
	end      bool
	orders   []order
	sentAt   Time
	restarts int
	looked   bool // At this page, before its bad blocks were mended.

	mended    bool
	lost      object.Range
	undecided bool
}

// order is a Mend for one member.
type order struct {
	to rados.OSDID
	Mend
}

// Reread takes back a read whose data has failed its checksum. The PG repairs
// what it can and runs the read again, as Submit would.
func (p *PG) Reread(s *Step, op *Op) {
	var span object.Range
	for _, q := range op.Queries {
		if (q.Kind == osdproto.GetData || q.Kind == osdproto.GetSparse) && q.Range.Off < rados.MaxObject && q.Range.Len > 0 {
			span = object.Hull(span, object.Range{Off: q.Range.Off, Len: min(q.Range.Len, rados.MaxObject-q.Range.Off)})
		}
	}
	op.arrived, op.holds = p.stamp(s), 1
	key, _ := p.shown(op.Key, op.Snap)
	r := p.wantRepair(key, p.rowsOf(span))
	if r == nil {
		p.answerCode(s, op, rados.Again)
		return
	}
	r.parked = append(r.parked, op)
	p.tendCopies(s)
}

// repairing reports whether key's family is being repaired.
func (p *PG) repairing(key object.Key) bool {
	r := p.lead.repair
	return r != nil && r.key.Head() == key.Head()
}

// wantRepair queues a repair, or returns nil if it cannot.
func (p *PG) wantRepair(key object.Key, span object.Range) *repair {
	if !p.serving() {
		return nil
	}
	l := p.lead
	i := slices.IndexFunc(l.repairs, func(r *repair) bool { return r.key == key })
	switch {
	case i >= 0 && (span.Len == 0 || l.repairs[i].span.Len == 0):
		l.repairs[i].span = object.Range{}
	case i >= 0:
		l.repairs[i].span = object.Hull(l.repairs[i].span, span)
	case len(l.repairs) == maxRepairs:
		return nil
	default:
		i, l.repairs = len(l.repairs), append(l.repairs, &repair{key: key, span: span})
	}
	return l.repairs[i]
}

func (p *PG) tendRepair(s *Step) {
	switch r := p.lead.repair; {
	case len(r.orders) > 0 && r.sentAt == 0:
		r.sentAt = s.Now
		p.send(s, r.orders[0].to, &r.orders[0].Mend)
	case len(r.orders) > 0 && s.Now < r.sentAt+p.cfg.Patience:
	case len(r.orders) > 0:
		// A message was lost, the member is full, or its source has changed.
		r.orders, r.sentAt, r.page, r.end, r.restarts = nil, 0, Page{}, false, r.restarts+1
	case r.end:
		p.finishRepair(s)
	default:
		p.inquire(s, Inspect{From: Cursor{r.key, true, r.page}, Only: true, Span: r.span, Bytes: p.cfg.PageBytes}, p.cfg.Repeat)
	}
}

// witness is what one member holds of the page. An absent object has the zero Digest.
type witness struct {
	id rados.OSDID
	Digest
}

// agrees leaves damage aside, which says nothing of who is right.
func (w witness) agrees(o witness) bool {
	return w.Info == o.Info && (len(w.Bad) > 0 || len(o.Bad) > 0 || w.Sum == o.Sum)
}

// judge plans the mends for one page. Checksums decide wherever they can. Only
// copies that pass them and still differ are put to a vote.
func (p *PG) judge(s *Step, q *inquiry) {
	r := p.lead.repair
	var all []witness
	for _, id := range p.lead.record.Members {
		w := witness{id: id}
		if digests := q.answers[id].Digests; len(digests) > 0 {
			w.Digest = digests[0]
		}
		all = append(all, w)
	}
	plan := func(to, from witness, ranges []object.Range, holders []Holder) {
		r.orders = append(r.orders, order{to.id, Mend{
			Ballot: q.msg.Ballot, ID: p.stamp(s), At: q.msg.At, Source: from.id, Key: r.key, Version: from.Info.Version, Ranges: ranges,
			Holders: holders,
		}})
	}
	best, decided := elect(all)
	if !decided || r.restarts >= maxRestarts {
		r.undecided, r.end = true, true
		return
	}
	holders := p.holdersAmong(all, func(w witness) bool { return w.Info == best.Info })
	for _, w := range all {
		switch {
		case w.agrees(best):
		case p.code != nil && best.Info.Exists() && !p.recoverable(w, holders):
			r.orders, r.undecided, r.end = nil, true, true
			return
		default:
			plan(w, best, nil, holders)
		}
	}
	if len(r.orders) > 0 {
		r.page, r.restarts = Page{}, r.restarts+1
		return
	}
	if p.code == nil {
		r.judgeBlocks(all, plan)
	} else if r.looked = p.judgeRows(all, plan) && !r.looked; r.looked {
		return
	}
	own := q.answers[p.cfg.Self]
	r.page, r.end = own.Next.Page, own.End
}

// judgeBlocks plans to take each bad block from any copy that has it intact.
func (r *repair) judgeBlocks(all []witness, plan func(to, from witness, ranges []object.Range, _ []Holder)) {
	for _, w := range all {
		bad := w.Bad
		for _, other := range all {
			var good []object.Range
			if good, bad = object.Split(bad, other.Bad); len(good) > 0 {
				plan(w, other, good, nil)
			}
		}
		for _, lost := range bad {
			r.lost = object.Hull(r.lost, lost)
		}
	}
}

// elect returns the copy that most agree with, and of equals the newest. It is
// not decided if another of the same version has as many.
func elect(all []witness) (best witness, decided bool) {
	votes := func(w witness) (n int) {
		for _, o := range all {
			if w.agrees(o) {
				n++
			}
		}
		return n
	}
	sound := func(w witness) bool {
		return len(w.Bad) == 0 || !slices.ContainsFunc(all, func(o witness) bool { return o.Info == w.Info && len(o.Bad) == 0 })
	}
	rank := func(a, b witness) int {
		return cmp.Or(cmp.Compare(votes(a), votes(b)), cmp.Compare(a.Info.Version, b.Info.Version))
	}
	candidates := slices.DeleteFunc(slices.Clone(all), func(w witness) bool { return !sound(w) })
	best = slices.MaxFunc(candidates, rank)
	return best, !slices.ContainsFunc(candidates, func(w witness) bool { return !w.agrees(best) && rank(w, best) == 0 })
}

func (p *PG) onMended(s *Step, from rados.OSDID, m *Mended) {
	l, f := p.leading(m.Ballot, from)
	if f == nil || l.repair == nil || len(l.repair.orders) == 0 || l.repair.orders[0].ID != m.ID {
		return
	}
	if r := l.repair; m.Done {
		r.orders, r.sentAt, r.mended = r.orders[1:], 0, true
		p.tendCopies(s)
	} else {
		r.sentAt = s.Now
	}
}

func addDamage(list *[]monproto.Damage, key object.Key, lost object.Range) {
	d := monproto.Damage{Namespace: key.Namespace, Name: key.Name, Clone: key.Snap != 0, Off: lost.Off, Len: lost.Len}
	if len(*list) < monproto.MaxDamage && !slices.Contains(*list, d) {
		*list = append(*list, d)
	}
}

func (p *PG) finishRepair(s *Step) {
	l := p.lead
	r := l.repair
	l.repair, p.mend = nil, nil
	damaged := r.undecided || r.lost.Len > 0
	list := &p.damage
	if sc := r.scrub; sc != nil {
		sc.suspects, list = sc.suspects[1:], &sc.result.Damage
		if damaged {
			sc.result.Damaged++
		} else if r.mended {
			sc.result.Repaired++
		}
	}
	l.hopeless = slices.DeleteFunc(l.hopeless, func(k object.Key) bool { return k == r.key })
	if damaged {
		l.hopeless = append(l.hopeless[max(0, len(l.hopeless)+1-maxRepairs):], r.key)
		addDamage(list, r.key, r.lost)
		s.Events = append(s.Events, Event{Unrepairable, l.ballot, rados.NoOSD, r.key})
	}
	p.held = append(r.parked, p.held...)
	p.runHeld(s)
	p.tendCopies(s)
}
