package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// pipeline holds an active leader's entries until they are applied and every
// follower has them.
type pipeline struct {
	queue    []*slot              // Ends at the log's last entry.
	requests map[requestID]*slot  // The pending ones.
	objects  map[object.Key]*slot // The last pending one of each object.
	lanes    map[object.Key]*lane
	ready    []*lane // Those whose first op has its old rows.
	bytes    int64   // That this ballot's entries have added.
	wanted   int64   // By the write that waits for earmarks.
}

type requestID struct {
	client object.ClientID
	id     uint64
}

type slot struct {
	entry       object.Entry
	shares      []erasure.Share // With an erasure code: every shard's effects and data.
	op          *Op
	info        object.Info // Of the object afterwards.
	earlier     *slot       // The object's pending entry before this one.
	repeats     []*Op       // Duplicates of op.
	readers     []*Op       // Reads of the object that came next.
	committedAt Time
	bytesBefore int64
	bytesAfter  int64
}

// messageTo returns m, which carries the primary's entry, with f's share in place of that.
func (p *PG) messageTo(f *peer, sl *slot, m *Replicate) Send {
	if sl.shares == nil {
		return Send{To: f.id, Msg: m, Data: m.Entry.Data}
	}
	own := &struct {
		Replicate
		entry object.Entry
	}{*m, sl.entry}
	shard := f.seat.Shard(p.id, sl.entry.Key.Hash)
	own.entry.Effects, own.entry.Data = sl.shares[shard].Effects, sl.shares[shard].Data
	own.Entry, own.Shard = &own.entry, shard+1
	return Send{To: f.id, Msg: &own.Replicate, Data: own.entry.Data}
}

// spend gives up a slot's shares.
func (s *Step) spend(sl *slot) {
	for i := range sl.shares {
		s.Spent = append(s.Spent, sl.shares[i].Data)
	}
	sl.shares = nil
}

func (s *Step) releaseSlot(sl *slot) {
	s.release(sl.op)
	s.spend(sl)
}

func (q *pipeline) slot(seq object.Seq) *slot { return q.queue[seq-q.queue[0].entry.Seq] }

func (p *PG) windowFull() bool {
	return p.last-p.floor() >= p.cfg.Window || object.Seq(len(p.lead.queue)) >= p.cfg.Window
}

// replicate sends an entry that the primary has just logged.
func (p *PG) replicate(s *Step, sl *slot, size int64) {
	l := p.lead
	e := &sl.entry
	sl.op.holds++
	sl.op.Started, sl.op.Stored = s.Now, 0
	sl.bytesBefore, sl.bytesAfter, l.bytes = l.bytes, l.bytes+size, l.bytes+size
	l.queue = append(l.queue, sl)
	l.requests[requestID{e.Request.Client, e.Request.ID}] = sl
	if len(e.Effects) > 0 {
		l.objects[e.Key] = sl
	}
	if ln := l.lanes[e.Key]; ln != nil && sl.shares != nil {
		for _, op := range ln.ops[1:] {
			if op.old != nil {
				op.old.paint(sl.shares)
			}
		}
	}
	m := &Replicate{Ballot: l.ballot, SentAt: p.stamp(s), Commit: p.applied, Trim: p.tail, Base: l.bytes, Entry: e}
	for _, f := range l.others() {
		if f.role == outsider || !f.joined {
			continue
		}
		if f.acked == e.Seq-1 && f.echo >= f.probed {
			f.waitingSince = s.Now
		}
		f.sentAt, f.told = s.Now, p.applied
		s.Sends = append(s.Sends, p.messageTo(f, sl, m))
	}
}

// probe asks f for an Ack. Behind the entries it also finds lost ones; ahead of
// them its answer comes sooner.
func (p *PG) probe(s *Step, f *peer, behind bool) { p.send(s, f.id, p.probeOf(s, f, behind)) }

func (p *PG) probeOf(s *Step, f *peer, behind bool) *Replicate {
	if !p.owes(f) {
		f.waitingSince = s.Now
	}
	m := &Replicate{Ballot: p.lead.ballot, SentAt: p.stamp(s)}
	if p.serving() {
		m.Commit, m.Trim, f.told = p.applied, p.tail, p.applied
		m.Base, m.Need = f.space.base, p.lead.bytes+p.lead.wanted
		if behind && f.acked < p.last {
			m.Sent = p.last
		}
	}
	f.probed = m.SentAt
	if behind {
		f.sentAt = s.Now
	}
	return m
}

// resend sends f the entries after have.
func (p *PG) resend(s *Step, f *peer, have object.Seq) {
	l := p.lead
	f.resentAt = p.stamp(s)
	for seq := max(have, f.acked) + 1; seq <= p.last; seq++ {
		sl := l.slot(seq)
		m := &Replicate{Ballot: l.ballot, SentAt: p.stamp(s), Commit: p.applied, Trim: p.tail, Base: sl.bytesAfter, Entry: &sl.entry}
		s.Sends = append(s.Sends, p.messageTo(f, sl, m))
		f.sentAt, f.told = s.Now, p.applied
	}
}

func (p *PG) onAck(s *Step, from rados.OSDID, m *Ack) {
	l, f := p.leading(m.Ballot, from)
	if f == nil || f.role == outsider || m.Round != f.round || m.Durable > p.last || m.Echo > p.clock {
		return
	}
	if f.role == member && l.phase != active {
		return
	}
	if m.Durable > f.acked || m.Echo > f.echo && (f.acked == p.last || l.phase != active) || !f.joined {
		f.waitingSince = s.Now
	}
	f.acked, f.applied = max(f.acked, m.Durable), max(f.applied, m.Applied)
	if m.Echo >= f.echo {
		f.echo, f.progress = m.Echo, m.Progress
		p.noteRoom(f, m)
	}
	started := !f.joined
	if started {
		p.cfg.Starts.spend(p.id, 0, 0)
	}
	f.joined, f.offer = true, nil
	if l.phase == active {
		if started || m.Gap > f.resentAt {
			p.resend(s, f, m.Have)
		}
		p.renewLease(s)
		p.commit(s)
	}
	if m.Level && f.role == learner && !slices.Contains(p.ready, from) {
		p.ready = append(p.ready, from)
	}
	if m.Level && f.role == learner && !p.again && p.worthPromoting(s) {
		p.again = true
		p.review(s)
	}
}

// commit applies and answers the entries that W members hold, the primary among them.
func (p *PG) commit(s *Step) {
	l := p.lead
	through := quorum(l, p.safe.last, func(f *peer) object.Seq { return f.acked })
	for seq := p.applied + 1; seq <= through; seq++ {
		sl := l.slot(seq)
		e := &sl.entry
		if len(p.pinned) > 0 && len(e.Effects) > 0 && p.pinned[e.Key] > 0 {
			through = seq - 1
			break
		}
		delete(l.requests, requestID{e.Request.Client, e.Request.ID})
		if len(e.Effects) > 0 && l.objects[e.Key] == sl {
			delete(l.objects, e.Key)
		}
		sl.committedAt, sl.earlier = s.Now, nil
		p.answerResult(s, sl.op, e.Result)
		for _, op := range sl.repeats {
			p.answerResult(s, op, e.Result)
		}
		if len(sl.readers) > 0 {
			p.applyThrough(s, seq) // And no further, or they would see writes that came after them.
			for _, op := range sl.readers {
				p.read(s, op)
			}
		}
	}
	p.applyThrough(s, through)
	p.retire(s)
	p.trimLog()
	p.runHeld(s)
}

// retire lets go of the entries that nobody can need again.
func (p *PG) retire(s *Step) {
	l := p.lead
	through := p.applied
	for _, f := range l.others() {
		if f.role != outsider {
			through = min(through, f.acked)
		}
	}
	n := 0
	for ; n < len(l.queue) && l.queue[n].entry.Seq <= through; n++ {
		s.releaseSlot(l.queue[n])
	}
	clear(l.queue[:n])
	if n == len(l.queue) {
		l.queue = l.queue[:0]
	} else {
		l.queue = l.queue[n:]
	}
}
