package resend

import (
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Pauses double between these bounds. The upper one adds to a stall whose end
// no new map announces, so it is short.
const (
	minPause = 2 * time.Millisecond
	maxPause = 128 * time.Millisecond
)

func pause(failures int) time.Duration { return min(minPause<<min(failures, 16), maxPause) }

// Obstacle is what an op is waiting for.
type Obstacle uint8

// The obstacles.
const (
	AwaitReply   Obstacle = iota + 1 // From the OSD.
	AwaitPrimary                     // No OSD that can lead the PG is up.
	AwaitConn                        // To the OSD.
	AwaitPG                          // The OSD has turned the op away.
	AwaitMap                         // The cluster has a newer map than the client.
	AwaitNoOp                        // An abandoned write to the object is unanswered.
)

// Wait describes why an op is not done.
type Wait struct {
	For Obstacle
	PG  rados.PGID
	OSD rados.OSDID
}

// Waiting tells what holds up an op that is not done.
func (m *Machine[T]) Waiting(o *Op[T]) Wait {
	w := Wait{OSD: m.primary(o), PG: m.pgOf(o)}
	behind := m.blocker(o)
	switch p := m.peers[w.OSD]; {
	case m.needsMap(o) && !o.inFlight, o.bounced == rados.StaleMap,
		o.bounced == rados.Misdirected && m.seen > m.cmap.Epoch:
		w.For = AwaitMap
	case w.OSD == rados.NoOSD:
		w.For = AwaitPrimary
	case p == nil || p.state != connected:
		w.For = AwaitConn
	case o.bounced != rados.OK:
		w.For = AwaitPG
	case o.inFlight || behind == nil:
		w.For = AwaitReply
	case behind.Kind == osdproto.Cancel:
		w.For = AwaitNoOp
	default:
		return m.Waiting(behind)
	}
	return w
}

// pgOf returns the zero PGID if the map lacks o's pool.
func (m *Machine[T]) pgOf(o *Op[T]) rados.PGID {
	if pool := m.cmap.Pool(o.Pool); pool != nil {
		return pool.PGOf(o.Key.Hash)
	}
	return rados.PGID{}
}

func (m *Machine[T]) primary(o *Op[T]) rados.OSDID {
	pool := m.cmap.Pool(o.Pool)
	if pool == nil {
		return rados.NoOSD
	}
	return m.cmap.Primary(pool.PGOf(o.Key.Hash))
}

// blocker returns the nearest earlier op that holds up o, if any.
func (m *Machine[T]) blocker(o *Op[T]) *Op[T] {
	for earlier := o.same.prev; earlier != nil; earlier = earlier.same.prev {
		if earlier.holdsUp(o) {
			return earlier
		}
	}
	return nil
}

// needsMap reports whether o must wait for the map of the epoch that it would
// carry. An OSD takes a session's op at an epoch above the fence floor as proof
// that the sender has seen every fence below it.
func (m *Machine[T]) needsMap(o *Op[T]) bool {
	return o.Session != 0 && !o.MapEpochOnly && m.seen > m.cmap.Epoch
}

func (m *Machine[T]) expired(o *Op[T]) bool {
	return o.ids != nil && m.now-o.firstSent >= object.ResendLimit
}

func (m *Machine[T]) backOff(o *Op[T], why rados.Code) {
	o.notBefore, o.bounced = m.now+pause(o.tries), why
	o.tries++
	m.wakeAt(o.notBefore)
}

func (m *Machine[T]) wakeAt(t time.Duration) { m.deadline = min(m.deadline, t) }

func (m *Machine[T]) pumpAll() {
	for o := m.ops.first; o != nil; {
		next := o.all.next
		m.try(o)
		o = next
	}
}

func (m *Machine[T]) pumpObject(id objectID) {
	for o := m.objects[id].first; o != nil; {
		next := o.same.next
		m.try(o)
		o = next
	}
}

// try sends o if nothing stands in its way, or ends it if it can never be sent.
// It removes no other op.
func (m *Machine[T]) try(o *Op[T]) {
	if o.inFlight {
		return
	}
	if m.cmap.Pool(o.Pool) == nil && o.Pool <= m.cmap.LastPool {
		m.finish(o, Outcome{Reply: refusal(rados.NoPool, "the pool has been removed"), Unknown: o.mayLand()})
		return
	}
	if o.Session != 0 && m.fenced(o) {
		wasSent := o.mayLand()
		if m.refuse(o, refusal(rados.Fenced, "")); !wasSent {
			return
		}
	}
	if !o.orphan && o.mayLand() && m.expired(o) {
		// A no-op does no harm however late it comes, so only the write has to stop.
		o = m.giveUp(o, refusal(rados.Again, "the cluster has not answered for an hour"))
	}
	if o.notBefore > m.now {
		m.wakeAt(o.notBefore)
		return
	}
	if to := m.primary(o); to != rados.NoOSD && m.reach(to) && !m.needsMap(o) && m.blocker(o) == nil {
		m.send(o, to)
	}
}

func (m *Machine[T]) fenced(o *Op[T]) bool {
	barred, open := m.sessions[o.Session]
	return !open || len(barred) > 0 && slices.ContainsFunc(barred, o.Place().Within)
}

func (m *Machine[T]) send(o *Op[T], to rados.OSDID) {
	if o.mutates() {
		if o.ids == nil {
			if m.ids == nil || m.ids.full() {
				m.ids = &idSpace{client: m.newClient(), lowest: 1, next: 1}
			}
			o.ids, o.Request = m.ids, m.ids.take()
		}
		if !o.doubtful {
			o.firstSent = m.now
		}
		o.Request.Lowest = o.ids.lowest
	}
	if o.Epoch = m.seen; o.Session != 0 {
		o.Epoch = m.cmap.Epoch
	}
	if to != o.target {
		o.bounced = rados.OK
	}
	m.lastTag++
	o.Tag, o.target, o.inFlight = m.lastTag, to, true
	m.byTag[o.Tag] = o
	m.fx.Send = append(m.fx.Send, Send[T]{to, o})
}
