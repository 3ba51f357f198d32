package pg

import (
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
)

// freeze holds back the writes to one large object while a learner copies it.
// That happens only after a first copy was overtaken by more changes than the
// log can tell; otherwise a busy object would keep its PG degraded for ever.
type freeze struct {
	key    object.Key
	ends   Time // Unless the learner asks for another page.
	parked []*Op
}

// watchCopy looks at a piece that the serving primary has packed for a learner.
func (p *PG) watchCopy(s *Step, w Want, piece *Piece) {
	l := p.lead
	if l.freeze == nil && piece.Copy.Mode == object.CopyFirst && w.Page.Base != 0 {
		l.freeze = &freeze{key: w.Key}
	}
	if f := l.freeze; f != nil && f.key == w.Key {
		if f.ends = s.Now; piece.goesOn() {
			f.ends += p.cfg.Patience
		}
	}
}

func (p *PG) frozen(key object.Key) bool { return p.lead.freeze != nil && p.lead.freeze.key == key }

// parkFrozen reports whether op has to wait for the freeze.
func (p *PG) parkFrozen(op *Op) bool {
	f := p.lead.freeze
	if !p.frozen(op.Key) || op.Kind == osdproto.List || op.Kind == osdproto.Read && len(f.parked) == 0 {
		return false
	}
	f.parked = append(f.parked, op)
	return true
}

func (p *PG) thaw(s *Step) {
	if l := p.lead; l.freeze != nil && s.Now >= l.freeze.ends {
		p.held, l.freeze = append(l.freeze.parked, p.held...), nil
	}
}
