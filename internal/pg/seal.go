package pg

import (
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// While the map asks for a merge, a primary takes no writes, has every member durably
// apply the whole log, and then stops for good and tells the monitors. They merge once
// every PG of the pool has. Any Begin before that calls the attempt off, so a PG that has
// waited long enough simply peers again.

// closing is a leader's part in one attempt.
type closing struct {
	epoch   rados.Epoch
	ends    Time
	flushAt Time // When to ask for a flush again.
}

// closed reports whether writes have to wait for a merge.
func (p *PG) closed() bool { return p.pool.MergeEpoch != 0 && !p.again }

func (p *PG) tendSeal(s *Step) {
	if !p.serving() || !p.closed() || p.beginning {
		return
	}
	l := p.lead
	c := &l.closing
	if c.epoch != p.pool.MergeEpoch {
		*c = closing{epoch: p.pool.MergeEpoch, ends: s.Now + p.cfg.Hold}
	}
	logged := p.applied == p.last
	for _, f := range l.others() {
		logged = logged && (f.role != member || f.acked == p.last)
	}
	switch {
	case logged && p.floor() == p.last:
		s.Seals = append(s.Seals, monproto.Sealed{PG: p.id, Ballot: l.ballot, Last: uint64(p.last)})
		s.note(Sealed, l.ballot, rados.NoOSD)
		p.resign(s)
		p.sealedFor, p.beginAt = c.epoch, c.ends+p.cfg.Grace
	case s.Now >= c.ends:
		p.again = true
	case logged && s.Now >= c.flushAt:
		c.flushAt = s.Now + p.cfg.Resend
		p.after(p.disk.Sync(), func(*Step) {})
		for _, f := range l.others() {
			if f.role == member && f.applied < p.last {
				m := p.probeOf(s, f, true)
				m.Flush = true
				p.send(s, f.id, m)
			}
		}
	}
}

// unseal lets a PG peer at once if the attempt that it stopped for is over.
func (p *PG) unseal() {
	if p.sealedFor != 0 && (p.pool == nil || p.pool.MergeEpoch != p.sealedFor) {
		p.sealedFor, p.beginAt = 0, 0
	}
}
