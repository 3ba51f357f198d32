package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// scrub is a primary's pass over all objects of all members. It outlives ballots.
type scrub struct {
	result   monproto.ScrubResult
	cursor   Cursor
	end      bool
	suspects []object.Key // Behind the cursor, and not repaired yet.
}

// inquiry is an inspection that awaits the members' answers.
type inquiry struct {
	msg     Inspect
	answers map[rados.OSDID]*Inspected
	retryAt Time
}

// inquire has every member inspect its copy as of the log's present end.
func (p *PG) inquire(s *Step, m Inspect, wait Time) {
	l := p.lead
	m.Ballot, m.ID, m.At, m.Commit, m.Items = l.ballot, p.stamp(s), p.last, p.applied, p.cfg.PageItems
	l.inquiry = &inquiry{msg: m, answers: map[rados.OSDID]*Inspected{}, retryAt: s.Now + wait}
	for _, id := range l.record.Members {
		p.send(s, id, &m)
	}
}

// tendCopies drives repairs, and the scrub when there are none.
func (p *PG) tendCopies(s *Step) {
	l := p.lead
	if l.repair == nil && len(l.repairs) > 0 {
		l.repair, l.repairs, l.inquiry = l.repairs[0], l.repairs[1:], nil
	}
	switch q := l.inquiry; {
	case q != nil && s.Now >= q.retryAt:
		p.inquire(s, q.msg, min(max(2*(s.Now-q.msg.ID), p.cfg.Repeat), 30*p.cfg.Repeat))
	case q != nil:
	case l.repair != nil:
		p.tendRepair(s)
	default:
		p.tendScrub(s)
	}
}

func (p *PG) tendScrub(s *Step) {
	round := p.pool.ScrubRound
	if round <= p.scrubbed {
		p.scrub = nil
		return
	}
	if p.scrub == nil || p.scrub.result.Round != round {
		p.scrub = &scrub{result: monproto.ScrubResult{Round: round}}
	}
	switch sc := p.scrub; {
	case len(sc.suspects) > 0:
		p.lead.repair = &repair{key: sc.suspects[0], scrub: sc}
		p.tendRepair(s)
	case sc.end:
		p.scrubbed, p.scrubResult, p.scrub, p.damage = round, &sc.result, nil, nil
		s.note(Scrubbed, p.lead.ballot, rados.NoOSD)
	default:
		if page, ok := p.cfg.Scrubs.take(s.Now, p.id, 0, p.m.Settings.ScrubLimit, p.cfg); ok {
			p.inquire(s, Inspect{From: sc.cursor, Bytes: page}, p.cfg.Repeat)
		}
	}
}

func (p *PG) onInspected(s *Step, from rados.OSDID, m *Inspected) {
	l, f := p.leading(m.Ballot, from)
	if f == nil || f.role != member || l.inquiry == nil || l.inquiry.msg.ID != m.ID {
		return
	}
	q := l.inquiry
	if q.answers[from] = m; len(q.answers) < len(l.record.Members) {
		return
	}
	for _, a := range q.answers {
		if a.Snapshots != m.Snapshots { // They may differ in which clones they left out.
			q.retryAt = min(q.retryAt, s.Now+p.cfg.Resend/4)
			return
		}
	}
	l.inquiry = nil
	if l.repair != nil {
		p.judge(s, q)
	} else {
		own := q.answers[p.cfg.Self]
		p.cfg.Scrubs.spend(p.id, own.Read+int64(len(own.Digests))*itemCost, p.m.Settings.ScrubLimit)
		p.compareCopies(q)
	}
	p.tendCopies(s)
}

// compareCopies moves the scrub past one page, and notes the objects that need
// a closer look.
func (p *PG) compareCopies(q *inquiry) {
	sc, own := p.scrub, q.answers[p.cfg.Self]
	next, end := own.Next, own.End
	for i := 0; ; i++ {
		var row []Digest
		for _, id := range p.lead.record.Members {
			if digests := q.answers[id].Digests; i < len(digests) {
				row = append(row, digests[i])
			}
		}
		if len(row) == 0 {
			break
		}
		first := slices.MinFunc(row, func(a, b Digest) int { return a.Key.Compare(b.Key) })
		if first.Key != sc.cursor.Key {
			if sc.result.Bytes += first.Info.Size; first.Key.Snap == 0 {
				sc.result.Objects++
			}
		}
		// Past an object that a copy lacks, the pages no longer line up.
		parted := len(row) < len(q.answers) || slices.ContainsFunc(row, func(d Digest) bool { return d.Key != first.Key })
		if !parted && !slices.ContainsFunc(row, func(d Digest) bool { return len(d.Bad) > 0 || d.Info != first.Info || d.Sum != first.Sum }) &&
			(p.code == nil || p.code.Agree(p.sums(row))) {
			continue
		}
		sc.suspects = append(sc.suspects, first.Key)
		if parted || first.Key == next.Key {
			next, end = Cursor{Key: first.Key}, false
			break
		}
	}
	sc.cursor, sc.end = next, end
}
