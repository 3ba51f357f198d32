package pg

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// A copy cannot pass on a pending entry whose data has rotted. Any peering quorum has
// every acknowledged write, so the next attempt chooses among one without that copy.

// stepAside makes a primary that has met a bad entry of its own look for another source.
func (p *PG) stepAside(s *Step, ballot rados.Ballot) {
	if p.lead == nil || p.lead.ballot != ballot || p.serving() {
		return
	}
	// There may be none until a member returns, so it looks only now and then.
	if last := p.badSources[p.cfg.Self]; last == 0 || s.Now > last+p.cfg.Patience {
		p.badSources[p.cfg.Self], p.again = s.Now, true
	}
}

// withoutBadSources drops as many of those as the quorum can spare, and puts the rest
// last. The latest to fail goes first, so each gets another turn.
func (p *PG) withoutBadSources(voters []*peer) []*peer {
	slices.SortStableFunc(voters, func(a, b *peer) int { return cmp.Compare(p.badSources[a.id], p.badSources[b.id]) })
	for len(voters) > p.lead.record.PeeringQuorum() && p.badSources[voters[len(voters)-1].id] != 0 {
		voters = voters[:len(voters)-1]
	}
	return voters
}

// awaitsBetterSource reports whether best has failed before, and a promise that could
// replace it is still to be expected.
func (p *PG) awaitsBetterSource(s *Step, best *peer) bool {
	l := p.lead
	return p.badSources[best.id] != 0 && s.Now < l.progressAt+p.cfg.Grace &&
		slices.ContainsFunc(l.peers, func(f *peer) bool { return f.promise == nil && l.inRecord(f) && p.m.Up(f.id) })
}

// stateToLevel is what the primary tells its source. With a bad entry it claims no
// pending ones, so that its join replaces them all.
func (p *PG) stateToLevel() object.State {
	st := p.disk.State()
	if p.badSources[p.cfg.Self] != 0 && p.lead.source.id != p.cfg.Self {
		st.Last = st.Applied
	}
	return st
}
