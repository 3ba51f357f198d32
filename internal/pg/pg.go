// Package pg is the protocol of one copy of a placement group: peering,
// replication, leases, exactly-once writes and catch-up. It has no goroutines,
// clock or network. Inputs are method calls, which leave their effects in a
// Step, and its disk never waits. So the OSD and the simulator run the same code.
package pg

import (
	"math"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// PG is one OSD's copy of a placement group. Its driver makes one call at a time.
type PG struct {
	id  rados.PGID
	cfg *Config
	log

	m         *clustermap.Map // Nil until the OSD has booted.
	pool      *clustermap.Pool
	code      *erasure.Code // Nil in a replicated pool.
	primary   bool
	clock     Time // The latest stamp.
	trimmer   trimmer
	unsettled []unsettled

	// As a follower of the promised ballot.
	follower
	granted  Time // When the last lease that this copy granted ends.
	catch    *catchUp
	resigned rados.Ballot // The latest whose primary said so.
	strayAt  Time         // When to ask for the record next.

	// As the primary.
	lead      *leader
	beginning bool        // A Begin is on its way.
	beginAt   Time        // The earliest time for the next one,
	beginFrom rados.Epoch // and the least map.
	sealedFor rados.Epoch // The merge that it has stopped for.
	again     bool        // The leader is to be replaced by a new attempt.
	shunned   map[rados.OSDID]Time
	ready     []rados.OSDID // Learners that have caught up.
	held      []*Op
	forget    forgetMark
	watches   watches

	badSources map[rados.OSDID]Time // When each last failed to pass its log on, since the PG last served.

	// With an erasure code: as the primary, or as the source of a repair.
	gathers []*gather
	asks    map[Time]*ask
	pinned  map[object.Key]int // The gathers that need a family to stay as it is.
	pulls   map[rados.OSDID]*rebuilding

	scrub       *scrub
	scrubbed    uint64 // The latest round that is known to be finished.
	scrubResult *monproto.ScrubResult
	damage      []monproto.Damage
}

// New returns the PG that is on disk, all of which is durable.
func New(id rados.PGID, disk object.Disk, cfg *Config) *PG {
	p := &PG{id: id, cfg: cfg, log: openLog(disk), shunned: map[rados.OSDID]Time{}, badSources: map[rados.OSDID]Time{}}
	if p.standing.Joined != 0 {
		p.granted = cfg.Boot + Lease
	}
	return p
}

// ID names the PG.
func (p *PG) ID() rados.PGID { return p.id }

// Disk is where the copy is stored.
func (p *PG) Disk() object.Disk { return p.disk }

// Map is the latest map that SetMap was given.
func (p *PG) Map() *clustermap.Map { return p.m }

// SetMap passes on a newer map. Epochs may be skipped.
func (p *PG) SetMap(s *Step, m *clustermap.Map) {
	p.m, p.pool, p.strayAt = m, m.Pool(p.id.Pool), 0
	if p.code == nil && p.pool != nil && p.pool.Coded() {
		p.code = erasure.For(p.pool.Erasure)
		p.asks, p.pinned, p.pulls = map[Time]*ask{}, map[object.Key]int{}, map[rados.OSDID]*rebuilding{}
	}
	p.primary = p.pool != nil && p.pool.PGBits == p.id.Bits && m.Up(p.cfg.Self) && m.Primary(p.id) == p.cfg.Self
	if p.unseal(); p.primary {
		p.review(s)
		return
	}
	p.resign(s)
	for _, op := range p.held {
		p.turnAway(s, op)
	}
	p.held, p.scrub, p.damage, p.watches = nil, nil, nil, watches{}
	if p.pool == nil {
		p.setEarmark(0)
		p.dropGathers()
		p.dropUnsettled(math.MaxInt64)
	}
}

// Receive handles a message. The PG retains what it needs of the message's data.
func (p *PG) Receive(s *Step, from rados.OSDID, msg Message) {
	if p.m == nil { // Only the map tells what a rebuilt OSD may have promised before.
		return
	}
	switch m := msg.(type) {
	case *Replicate:
		p.onReplicate(s, from, m)
	case *Ack:
		p.onAck(s, from, m)
		p.tendSeal(s)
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
	case *Resigned:
		p.onResigned(s, m)
	case *Inspect:
		p.onInspect(s, from, m)
	case *Inspected:
		p.onInspected(s, from, m)
	case *Mend:
		p.onMend(s, from, m)
	case *Mended:
		p.onMended(s, from, m)
	case *Fetch:
		p.onFetch(s, from, m)
	case *Fetched:
		p.onFetched(s, from, m)
	}
}

// Wake acts on what has become durable.
func (p *PG) Wake(s *Step) {
	before := p.safe.last
	p.settle(s)
	switch {
	case p.safe.last <= before:
	case p.serving():
		p.noteStored(s, before)
		p.commit(s)
	case p.following():
		p.applyCommitted(s)
		p.ack(s, 0)
	}
	p.tendSeal(s)
}

// Tick drives the timeouts. The driver calls it a few dozen times a second, unless
// the PG is Quiet.
func (p *PG) Tick(s *Step) {
	p.Wake(s)
	if p.catch != nil {
		p.tickCatchUp(s)
	}
	if p.mend != nil {
		p.tickMend(s)
	}
	p.tickGathers(s)
	p.tickTrim(s)
	p.dropUnsettled(s.Now)
	if s.Now >= p.earmark.ends {
		p.setEarmark(0)
	}
	if p.primary {
		p.review(s)
		if p.serving() {
			p.tendWatches(s)
		}
		p.expireHeld(s)
	} else {
		p.tickStray(s)
	}
}

// Quiet reports whether, until its next other input, a Tick every second is enough.
func (p *PG) Quiet() bool {
	if p.catch != nil || p.mend != nil && p.mend.pull != nil || p.stray() || p.trimming() || len(p.watches.notices)+len(p.gathers) > 0 {
		return false
	}
	if !p.primary {
		return true
	}
	l := p.lead
	if !p.serving() || p.again || p.closed() || p.scrubbed < p.pool.ScrubRound || len(p.held)+len(l.unleased)+len(l.repairs)+len(l.lanes) > 0 || l.repair != nil || l.freeze != nil {
		return false
	}
	for _, f := range l.others() {
		switch {
		case !p.m.Up(f.id):
		case f.role == member && (p.owes(f) || f.told < p.applied), f.role != member && p.placed(f):
			return false
		}
	}
	return true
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
