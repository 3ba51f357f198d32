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

// room is what this OSD can take beyond all earmarks.
func (p *PG) room() int64 { return max(0, p.disk.Room()-p.cfg.Earmarks.total.Load()) }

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
		return false, true
	}
	sure, doubt := 1, false
	for _, f := range l.others() {
		switch a := &f.space; {
		case f.role != member || !p.m.Up(f.id):
		case l.bytes+size <= a.limit(s.Now < f.echo+reportLife):
			sure++
		case a.askedFor == op && f.echo >= a.askedAt && s.Now < f.echo+reportLife:
			return false, true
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
	f.space.room, f.space.marked, f.space.base = m.Room, m.Earmarked, l.bytes
	if have := max(m.Have, f.acked); l.phase == active && have < p.last {
		f.space.base = l.slot(have + 1).bytesBefore
	}
}
