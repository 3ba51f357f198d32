package pg

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
)

// A member that cannot store an entry blocks all behind it, removals included.
// So a primary logs a write only if the members have room for it: either it is a
// tiny share of what they last reported, or they have earmarked the bytes.
const (
	// freeShare is that share. If all PGs use theirs at once, the reserve covers it.
	freeShare = 512
	// A report older than reportLife is good for at most idleShare.
	reportLife = time.Second
	idleShare  = 64 << 10
)

// Earmarks is the space that an OSD has promised to the primaries of its PGs.
type Earmarks struct {
	mu    sync.Mutex
	total atomic.Int64
	// unsettled is the data of large pending entries. Applying them may free as much.
	unsettled atomic.Int64
}

// earmark is one PG's part of that.
type earmark struct {
	bytes   int64
	reached int64 // Of the leader's count of logged bytes.
	asked   Time  // By the primary's clock.
	ends    Time
}

// allowance is how far a member lets the leader's count of logged bytes go.
type allowance struct {
	room     int64 // What it reported as free.
	base     int64 // The count that this report covers.
	marked   int64
	soon     int64
	askedFor *Op
	askedAt  Time
}

func (a *allowance) limit(fresh bool) int64 {
	if fresh {
		return a.base + max(a.room/freeShare, a.marked)
	}
	return a.base + min(a.room/freeShare, idleShare)
}

// stored is the number of bytes that effects may add to a disk.
func stored(effects []object.Effect) int64 {
	n := object.DataLen(effects)
	for i := range effects {
		if e := &effects[i]; e.Kind == object.SetAttr {
			n += int64(len(e.Key) + len(e.Value))
		}
	}
	return n
}

// roomNeeded is the most that a write may add to any member's disk.
func (p *PG) roomNeeded(op *Op) int64 {
	size := stored(op.Effects)
	if p.code == nil {
		return size
	}
	size += p.code.Most(op.Effects) - object.DataLen(op.Effects)
	parity := p.code.Rewritten(op.Effects)
	if size == 0 && 0 < parity && parity <= p.cfg.small() {
		// A discard has to work on a full disk. The old parity repays the reserve, unless a clone keeps it.
		if _, kept := p.disk.LastClone(op.Key); !kept {
			return 0
		}
	}
	return size + parity
}

// room is what this OSD can take beyond all earmarks.
func (p *PG) room() int64 { return max(0, p.disk.Room()-p.cfg.Earmarks.total.Load()) }

// roomSoon is the most that this OSD may have once its pending entries are applied, or
// zero without any. A write that fits then waits: a queue of overwrites is no full disk.
func (p *PG) roomSoon() int64 {
	if n := p.cfg.Earmarks.unsettled.Load(); n > 0 {
		return min(p.disk.Room(), 1<<60) + n
	}
	return 0
}

// unsettled is a pending entry that counts in Earmarks.unsettled.
type unsettled struct {
	seq   object.Seq
	bytes int64
	ends  Time // So that a stuck PG keeps no writer from hearing of a full disk.
}

func (p *PG) noteUnsettled(s *Step, e *object.Entry) {
	if n := int64(len(e.Data.B)); n > p.cfg.small() {
		p.unsettled = append(p.unsettled, unsettled{e.Seq, n, s.Now + p.cfg.Patience})
		p.cfg.Earmarks.unsettled.Add(n)
	}
}

// dropUnsettled forgets the entries that are applied, or overdue at now.
func (p *PG) dropUnsettled(now Time) {
	for len(p.unsettled) > 0 && (p.unsettled[0].seq <= p.applied || now >= p.unsettled[0].ends) {
		p.cfg.Earmarks.unsettled.Add(-p.unsettled[0].bytes)
		p.unsettled = p.unsettled[1:]
	}
}

// setEarmark changes this PG's earmark, unless that takes more than there is.
func (p *PG) setEarmark(bytes int64) {
	more := bytes - p.earmark.bytes
	if more == 0 {
		return
	}
	all := p.cfg.Earmarks
	all.mu.Lock()
	defer all.mu.Unlock()
	if more < 0 || more <= p.room() {
		all.total.Add(more)
		p.earmark.bytes = bytes
	}
}

// roomFor reports whether the members can take size more bytes, unless it has
// to ask them first.
func (p *PG) roomFor(s *Step, op *Op, size int64) (roomy, known bool) {
	l := p.lead
	l.wanted = 0
	if size == 0 || op.Reserve {
		return true, true
	}
	if p.cfg.Earmarks.total.Load() > 0 && size > p.room() {
		return false, size > p.roomSoon()
	}
	sure, doubt := 1, false
	for _, f := range l.others() {
		switch a := &f.space; {
		case f.role != member || !p.m.Up(f.id):
		case l.bytes+size <= a.limit(s.Now < f.echo+reportLife):
			sure++
		case a.askedFor == op && f.echo >= a.askedAt && s.Now < f.echo+reportLife:
			if l.bytes+size > a.base+max(a.room, a.soon) {
				return false, true
			}
			// It asks again with each probe for the ops that are held.
			l.wanted, doubt = size, doubt || l.bytes+size > a.base+a.room
		default:
			// A slow member is waited for only if it may be full.
			doubt = doubt || l.bytes+size > a.base+a.room
			if l.wanted = size; a.askedFor != op || f.echo >= a.askedAt {
				p.probe(s, f, false)
				a.askedFor, a.askedAt = op, f.probed
			}
		}
	}
	known = sure >= l.record.W && !doubt
	if known {
		l.wanted = 0
	}
	return known, known
}

// noteRoom takes in what an ack says of space.
func (p *PG) noteRoom(f *peer, m *Ack) {
	l := p.lead
	f.space.room, f.space.marked, f.space.soon, f.space.base = m.Room, m.Earmarked, m.Soon, l.bytes
	if have := max(m.Have, f.acked); l.phase == active && have < p.last {
		f.space.base = l.slot(have + 1).bytesBefore
	}
}
