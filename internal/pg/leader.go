package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// leader is the primary's state for one ballot, from its Begin until another
// takes its place. A ballot proposes one record, so its members never change.
type leader struct {
	ballot rados.Ballot
	epoch  rados.Epoch     // Begin's. Fences up to it must be known before serving.
	record pgrecord.Record // Begin's until this ballot is active, then its own.
	void   rados.Ballot
	phase  phase
	peers  []*peer // This OSD first.

	source     *peer      // Of the chosen log.
	end        object.Pos // With an erasure code: where that ends.
	sources    []Holder   // The same: the members, once it is active.
	progressAt Time       // When the phase began or last got further.
	leaseEnds  Time       // Of the grants that the promises reported.
	proposal   pgrecord.Record

	pipeline
	lease

	closing  closing
	freeze   *freeze
	inquiry  *inquiry
	repair   *repair
	repairs  []*repair
	hopeless []object.Key // Objects whose last repair failed.
}

type phase uint8

const (
	promising phase = iota // For enough members of the record.
	sourcing               // The primary levels itself.
	gathering              // For the other promises, or for learners if there are too few.
	levelling
	proposing
	activated // For Begin's epoch.
	active
)

type role uint8

const (
	outsider role = iota
	member
	learner
)

// peer is another copy, or the primary's own, as the leader sees it.
type peer struct {
	id      rados.OSDID
	role    role
	seat    pgrecord.Seat
	promise *Promise
	offer   *Offer // Until it is taken.
	joined  bool   // The offer was taken.
	round   Time   // Of its latest start as a learner.

	acked    object.Seq // Durable there.
	applied  object.Seq // Durably.
	told     object.Seq // The commit point that it was last sent.
	space    allowance
	progress Progress

	sentAt       Time // The latest message to it.
	probed       Time // The latest that asked for an answer at once.
	resentAt     Time
	echo         Time
	waitingSince Time // When it last made progress, or began to owe any.
}

func (l *leader) peer(id rados.OSDID) *peer {
	for _, f := range l.peers {
		if f.id == id {
			return f
		}
	}
	return nil
}

func (l *leader) add(ids []rados.OSDID) {
	for _, id := range ids {
		if l.peer(id) == nil {
			l.peers = append(l.peers, &peer{id: id})
		}
	}
}

// others are the peers without the primary.
func (l *leader) others() []*peer { return l.peers[1:] }

func (l *leader) inRecord(f *peer) bool { return slices.Contains(l.record.Members, f.id) }

// votes reports whether f's promise counts. A copy that was deleted or is being
// rebuilt no longer holds what the record says.
func (l *leader) votes(f *peer) bool {
	return f.promise != nil && l.inRecord(f) && f.promise.State.Complete && f.promise.State.Joined >= l.record.Ballot
}

// quorum returns the highest value that W-1 other members have reached, and
// own if the primary needs nobody.
func quorum[T object.Seq | Time](l *leader, own T, of func(*peer) T) T {
	var room [8]T
	values := room[:0]
	for _, f := range l.others() {
		if f.role == member {
			values = append(values, of(f))
		}
	}
	if l.record.W == 1 {
		return own
	}
	slices.Sort(values)
	return min(own, values[len(values)-(l.record.W-1)])
}

func (p *PG) serving() bool { return p.lead != nil && p.lead.phase == active }

// leading returns the leader and its peer, if a message from it bears on them.
func (p *PG) leading(ballot rados.Ballot, from rados.OSDID) (*leader, *peer) {
	if l := p.lead; l != nil && l.ballot == ballot {
		if f := l.peer(from); f != nil {
			return l, f
		}
	}
	return nil, nil
}

// resign ends the leader. Its unanswered ops are held again: the next ballot
// knows from its log which of the writes took effect.
func (p *PG) resign(s *Step) {
	l := p.lead
	if l == nil {
		return
	}
	if l.phase == active && !p.primary {
		s.note(Stopped, l.ballot, rados.NoOSD)
		for _, f := range l.others() {
			if f.role == member {
				p.send(s, f.id, &Resigned{l.ballot})
			}
		}
	}
	var ops []*Op
	for _, a := range l.unleased {
		a.Parts.Release()
		ops = append(ops, a.Op)
	}
	var queued []*Op
	for _, ln := range l.lanesInOrder() {
		queued = append(queued, p.closeLane(ln)...)
	}
	ops = append(ops, p.dropGathers()...)
	for _, sl := range l.queue {
		if sl.entry.Seq > p.applied {
			ops = append(append(append(ops, sl.op), sl.repeats...), sl.readers...)
		}
		s.releaseSlot(sl)
	}
	ops = append(ops, queued...)
	for _, r := range append(l.repairs, l.repair) {
		if r != nil {
			ops = append(ops, r.parked...)
		}
	}
	if l.freeze != nil {
		ops = append(ops, l.freeze.parked...)
	}
	ops = append(ops, p.watches.takeOps()...)
	p.inspect, p.mend = nil, nil
	p.held, p.lead, p.again = append(ops, p.held...), nil, false
}

func (l *leader) those(match func(*peer) bool) []*peer {
	return slices.DeleteFunc(slices.Clone(l.peers), func(f *peer) bool { return !match(f) })
}
