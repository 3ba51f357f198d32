package pg

import (
	"math"
	"slices"
)

// lease lets an active primary read alone. While it runs, no other ballot can
// become active: every peering quorum holds a member that granted it.
type lease struct {
	// grantedFrom is when the primary sent the message that W members, itself
	// included, are known to have answered. Timing from the send, not from the
	// answer, keeps the lease inside each member's own count.
	grantedFrom Time
	askedAt     Time
	unleased    []Answer // Read, but not yet known to be current.
}

// maxUnleased bounds the answers that wait in memory for a lease.
const maxUnleased = 16

// current reports whether what op has read cannot be stale. Grants asked for
// after it arrived show that no rival was active then, however late they come.
func (p *PG) current(s *Step, op *Op) bool {
	l := p.lead
	return l.record.W == 1 || l.grantedFrom != 0 && (s.Now < l.grantedFrom+heldLease || op.arrived < l.grantedFrom)
}

// answerRead sends a, or keeps it until the lease is renewed.
func (p *PG) answerRead(s *Step, a Answer) {
	l := p.lead
	if p.current(s, a.Op) {
		p.answer(s, a)
	} else {
		l.unleased = append(l.unleased, a)
	}
	// Asking at half-time keeps a stream of reads from ever waiting.
	if l.record.W > 1 && l.askedAt <= l.grantedFrom && (l.grantedFrom == 0 || s.Now > l.grantedFrom+heldLease/2) {
		p.askLease(s)
	}
}

func (p *PG) askLease(s *Step) {
	l := p.lead
	l.askedAt = p.stamp(s)
	for _, f := range l.others() {
		if f.role == member {
			p.probe(s, f, false)
		}
	}
}

func (p *PG) renewLease(s *Step) {
	l := p.lead
	if l.record.W == 1 {
		return
	}
	l.grantedFrom = quorum(l, math.MaxInt64, func(f *peer) Time { return f.echo })
	if len(l.unleased) == 0 {
		return
	}
	l.unleased = slices.DeleteFunc(l.unleased, func(a Answer) bool {
		if !p.current(s, a.Op) {
			return false
		}
		p.answer(s, a)
		return true
	})
	if len(l.unleased) > 0 && l.askedAt <= l.grantedFrom {
		p.askLease(s)
	}
}
