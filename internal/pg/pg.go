// Package pg is the protocol of one copy of a placement group: peering,
// replication, leases, exactly-once writes and catch-up. It has no goroutines,
// clock or network. Inputs are method calls, which leave their effects in a
// Step, and its disk never waits. So the OSD and the simulator run the same code.
package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// PG is one OSD's copy of a placement group. Its driver makes one call at a time.
type PG struct {
	id  rados.PGID
	cfg *Config
	log

	m       *rados.Map // Nil until the OSD has booted. Following needs none.
	pool    *rados.Pool
	primary bool
	clock   Time // The latest stamp.

	// As a follower of the promised ballot.
	follower
	granted Time // When the last lease that this copy granted ends.
	catch   *catchUp

	// As the primary.
	lead      *leader
	beginning bool        // A Begin is on its way.
	beginAt   Time        // The earliest time for the next one,
	beginFrom rados.Epoch // and the least map.
	again     bool        // The leader is to be replaced by a new attempt.
	shunned   map[rados.OSDID]Time
	ready     []rados.OSDID // Learners that have caught up.
	held      []*Op
	forget    forgetMark
}

// New returns the PG that is on disk, all of which is durable.
func New(id rados.PGID, disk object.Disk, cfg *Config) *PG {
	p := &PG{id: id, cfg: cfg, log: openLog(disk), shunned: map[rados.OSDID]Time{}}
	if p.standing.Joined != 0 {
		p.granted = cfg.Boot + Lease
	}
	return p
}

// ID names the PG.
func (p *PG) ID() rados.PGID { return p.id }

// Map is the latest map that SetMap was given.
func (p *PG) Map() *rados.Map { return p.m }

// SetMap passes on a newer map. Epochs may be skipped.
func (p *PG) SetMap(s *Step, m *rados.Map) {
	p.m, p.pool = m, m.Pool(p.id.Pool)
	p.primary = p.pool != nil && p.pool.PGBits == p.id.Bits && m.Up(p.cfg.Self) && m.Primary(p.id) == p.cfg.Self
	if p.primary {
		p.review(s)
		return
	}
	p.resign(s)
	for _, op := range p.held {
		p.turnAway(s, op)
	}
	p.held = nil
}

// Receive handles a message. The PG retains what it needs of the message's data.
func (p *PG) Receive(s *Step, from rados.OSDID, msg Message) {
	switch m := msg.(type) {
	case *Replicate:
		p.onReplicate(s, from, m)
	case *Ack:
		p.onAck(s, from, m)
	case *Prepare:
		p.onPrepare(s, from, m)
	case *Promise:
		p.onPromise(s, from, m)
	case *Refuse:
		p.onRefuse(s, from, m)
	case *Ask:
		p.onAsk(s, from, m)
	case *Offer:
		p.onOffer(s, from, m)
	case *Joined:
		p.onJoined(s, from, m)
	case *Pull:
		p.onPull(s, from, m)
	case *Pulled:
		p.onPulled(s, m)
	}
}

// Wake acts on what has become durable.
func (p *PG) Wake(s *Step) {
	before := p.safe.last
	p.settle(s)
	switch {
	case p.safe.last <= before:
	case p.serving():
		p.commit(s)
	case p.following():
		p.applyCommitted()
		p.ack(s, 0)
	}
}

// Tick drives the timeouts. The driver calls it a few dozen times a second.
func (p *PG) Tick(s *Step) {
	p.Wake(s)
	if p.catch != nil {
		p.tickCatchUp(s)
	}
	if p.primary {
		p.review(s)
		p.expireHeld(s)
	}
}

// Report describes the PG for the monitors, if this OSD leads it.
func (p *PG) Report() (monproto.PGReport, bool) {
	if !p.primary {
		return monproto.PGReport{}, false
	}
	usage := p.disk.Usage()
	r := monproto.PGReport{PG: p.id, Active: p.serving(), Objects: usage.Objects, Bytes: usage.Bytes}
	if l := p.lead; l != nil {
		r.Ballot = l.ballot
		for _, f := range l.peers {
			switch {
			case f.role == learner:
				r.Learners = append(r.Learners, f.id)
			case !r.Active && (f.promise == nil || f.role == member && !f.joined):
				r.WaitingFor = append(r.WaitingFor, f.id)
			}
		}
		slices.Sort(r.WaitingFor)
	}
	return r, true
}

// stamp is the time, made unique so that stamps also tell what came first.
func (p *PG) stamp(s *Step) Time {
	p.clock = max(p.clock+1, s.Now)
	return p.clock
}

func (p *PG) send(s *Step, to rados.OSDID, m Message) {
	if to == p.cfg.Self {
		p.Receive(s, to, m)
		return
	}
	s.Sends = append(s.Sends, Send{To: to, Msg: m})
}

func (s *Step) note(kind EventKind, ballot rados.Ballot, osd rados.OSDID) {
	s.Events = append(s.Events, Event{kind, ballot, osd})
}
