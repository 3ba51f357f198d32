// Package resend decides when a client sends each op and to which OSD, so that
// every write runs at most once and its caller learns the truth about it.
//
// A Machine has no I/O, clock, goroutine or randomness of its own. Its driver
// gives it one input at a time, and after each one carries out what Take
// returns. Time is a duration since any fixed moment; it must not go back, and
// must count a suspend.
//
// Connections are taken to be reliable and ordered until they are reported
// broken, and an OSD answers every op that it receives, so there is no timeout.
package resend

import (
	"math"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Never is the Deadline of a machine that needs no Tick.
const Never = time.Duration(math.MaxInt64)

// MaxOrphans bounds the abandoned writes that await an answer. Beyond it new
// writes are refused by the PGs that have any, so the others are unaffected.
const MaxOrphans = 16384

// Effects is the work that an input caused, to be done in the order of the fields.
type Effects[T any] struct {
	Hangup []rados.OSDID // Close the connection or stop the dial, and report no more about it.
	Dial   []rados.OSDID // Connect, and report Connected or Broken.
	Send   []Send[T]
	Done   []*Op[T]
}

// Send asks for Op to be encoded, before the next input, and sent to an OSD.
type Send[T any] struct {
	To rados.OSDID
	Op *Op[T]
}

// Machine holds a client's unanswered ops. It is not safe for concurrent use.
type Machine[T any] struct {
	cmap      *clustermap.Map
	seen      rados.Epoch // The highest epoch heard of.
	newClient func() object.ClientID
	ids       *idSpace
	lastTag   uint64

	ops      chain[T]
	objects  map[objectID]chain[T]
	byTag    map[uint64]*Op[T]
	orphans  int
	orphaned map[rados.PGID]int // The orphans of each PG that has any.
	peers    map[rados.OSDID]*peer
	// sessions are open, and not known to be fenced everywhere. Each has the places
	// where it is, since the map forgets them in time.
	sessions map[rados.SessionID][]namespaces.Place

	now, deadline time.Duration
	fx            Effects[T]
}

// New returns a machine that starts from a map. newClient gives a fresh
// ClientID at each call.
func New[T any](cmap *clustermap.Map, newClient func() object.ClientID) *Machine[T] {
	return &Machine[T]{
		cmap: cmap, seen: cmap.Epoch, newClient: newClient, deadline: Never,
		objects:  map[objectID]chain[T]{},
		byTag:    map[uint64]*Op[T]{},
		orphaned: map[rados.PGID]int{},
		peers:    map[rados.OSDID]*peer{},
		sessions: map[rados.SessionID][]namespaces.Place{},
	}
}

// Map returns the map that ops are routed by.
func (m *Machine[T]) Map() *clustermap.Map { return m.cmap }

// Deadline is the time at which the machine next needs a Tick.
func (m *Machine[T]) Deadline() time.Duration { return m.deadline }

// Idle reports whether every op, abandoned writes included, has its answer.
func (m *Machine[T]) Idle() bool { return m.ops.first == nil }

// Take returns the work that has come up. It is valid until the next input.
func (m *Machine[T]) Take() Effects[T] {
	fx := m.fx
	m.fx = Effects[T]{fx.Hangup[:0], fx.Dial[:0], fx.Send[:0], fx.Done[:0]}
	return fx
}

// Submit starts an op that has passed Check, and is no Cancel.
func (m *Machine[T]) Submit(o *Op[T], now time.Duration) {
	m.now = now
	*o = Op[T]{Op: o.Op, Owner: o.Owner, MapEpochOnly: o.MapEpochOnly, target: rados.NoOSD, session: o.Session}
	id := o.object()
	same := m.objects[id]
	same.insert(o, same.last, sameObject)
	m.objects[id] = same
	m.ops.insert(o, m.ops.last, allOps)
	if o.mutates() && m.orphans >= MaxOrphans && m.orphaned[m.pgOf(o)] > 0 {
		m.finish(o, Outcome{Reply: refusal(rados.Again, "16,384 cancelled writes still await an answer from the cluster; check its status")})
		return
	}
	m.try(o)
}

// Abandon takes back an op that is not done. It reports whether the op is a
// write that may take effect all the same. Such a write is replaced by a no-op
// under its id, and later writes to the object wait for the answer to that.
func (m *Machine[T]) Abandon(o *Op[T], now time.Duration) (unknown bool) {
	m.now = now
	if unknown = o.mayLand(); unknown {
		m.orphan(o)
	}
	m.remove(o)
	m.pumpObject(o.object())
	return unknown
}

// Stop ends every op with reply. The machine takes no input afterwards.
func (m *Machine[T]) Stop(reply osdproto.Reply) {
	for o := m.ops.first; o != nil; o = m.ops.first {
		m.finish(o, Outcome{Reply: new(reply), Unknown: o.mayLand()})
	}
}

// Tick retries what has waited long enough.
func (m *Machine[T]) Tick(now time.Duration) {
	if m.now = now; now >= m.deadline {
		m.deadline = Never
		m.pumpAll()
	}
}

// SetMap moves on to a newer map. An older one is ignored.
func (m *Machine[T]) SetMap(cmap *clustermap.Map, now time.Duration) {
	old := m.cmap
	if m.now = now; cmap.Epoch <= old.Epoch {
		return
	}
	m.cmap, m.seen = cmap, max(m.seen, cmap.Epoch)
	for id := range m.sessions {
		// Below the floor, a fence may have come and gone unseen.
		if old.Epoch < cmap.FenceFloor || cmap.GapFrom < old.Epoch && old.Epoch < cmap.GapTo || cmap.Fenced(id) {
			delete(m.sessions, id)
		} else if f := cmap.Fence(id); f != nil {
			for _, p := range f.Scope {
				if !slices.Contains(m.sessions[id], p) {
					m.sessions[id] = append(m.sessions[id], p)
				}
			}
		}
	}
	m.dropStalePeers(old)
	for o := m.ops.first; o != nil; o = o.all.next {
		if o.inFlight && (m.peers[o.target] == nil || m.primary(o) != o.target) {
			m.recall(o, true)
		}
		o.notBefore, o.tries = 0, 0
	}
	m.pumpAll()
}

// OpenSession lets ops use a new session.
func (m *Machine[T]) OpenSession(id rados.SessionID) { m.sessions[id] = nil }

// CloseSession refuses the session's further ops with rados.Fenced. It reports
// whether a write of the session is unanswered, so that only a fence can stop it.
func (m *Machine[T]) CloseSession(id rados.SessionID, now time.Duration) (unanswered bool) {
	m.now = now
	delete(m.sessions, id)
	m.pumpAll()
	for o := m.ops.first; o != nil; o = o.all.next {
		if o.session == id && o.mayLand() {
			return true
		}
	}
	return false
}

// Reply takes an OSD's reply. It returns false if no op wants the reply's data,
// which the driver then releases.
func (m *Machine[T]) Reply(from rados.OSDID, r *osdproto.Reply, now time.Duration) (taken bool) {
	m.now = now
	o := m.Awaiting(from, r.Tag)
	if o == nil {
		return false
	}
	m.peers[from].failures = 0
	// An epoch that the client only borrowed must not lift its ops over the floor.
	if r.Code != rados.StaleMap {
		m.seen = max(m.seen, r.Epoch)
	}
	switch {
	case r.Logged && o.mutates():
		m.answer(o, r)
	case r.Code == rados.Again || r.Code == rados.Misdirected || r.Code == rados.StaleMap:
		m.recall(o, r.Code != rados.StaleMap)
		m.backOff(o, r.Code)
	case !o.mutates():
		m.finish(o, Outcome{Reply: r})
		return true
	case r.Code == rados.OK:
		// Success that is not logged breaks the protocol, and proves nothing.
		m.recall(o, true)
		m.backOff(o, rados.Again)
	default:
		m.recall(o, false)
		m.refuse(o, r)
		m.pumpObject(o.object())
	}
	return false
}

// Awaiting returns the op that a reply with this tag would answer, or nil.
func (m *Machine[T]) Awaiting(from rados.OSDID, tag uint64) *Op[T] {
	if o := m.byTag[tag]; o != nil && o.target == from {
		return o
	}
	return nil
}

// answer ends a write with its logged result.
func (m *Machine[T]) answer(o *Op[T], r *osdproto.Reply) {
	out := Outcome{Reply: r}
	switch {
	case r.Code == rados.Cancelled && o.refusal != nil:
		// Once the PG may have forgotten the client, it cancels applied writes too.
		out = Outcome{Reply: o.refusal, Unknown: m.expired(o)}
	case r.Code == rados.StaleMap:
		// The map that is on its way would end the session as well.
		delete(m.sessions, o.session)
		out.Reply = refusal(rados.Fenced, "")
	}
	m.finish(o, out)
	if o.Kind == osdproto.Cancel {
		m.pumpObject(o.object())
	}
}

// refuse deals with an error that is not a logged result, for an op that is not
// in flight. It says nothing about earlier sends, so after one of those a no-op
// asks the log.
func (m *Machine[T]) refuse(o *Op[T], r *osdproto.Reply) {
	switch {
	case !o.mayLand():
		m.finish(o, Outcome{Reply: r})
	case o.Kind == osdproto.Write:
		o.Op, o.refusal = noOp(&o.Op), r
	default:
		// Even the no-op is refused. It has to be repeated, but the callers that
		// wait for it would wait in vain.
		if !o.orphan {
			o = m.giveUp(o, o.refusal)
		}
		m.backOff(o, r.Code)
		for later := o.same.next; later != nil; {
			next := later.same.next
			if later.Kind == osdproto.Write && !later.mayLand() {
				m.finish(later, Outcome{Reply: refusal(r.Code, r.Detail)})
			}
			later = next
		}
	}
}

// giveUp ends a write with an unknown outcome, and returns the no-op in its place.
func (m *Machine[T]) giveUp(o *Op[T], r *osdproto.Reply) *Op[T] {
	n := m.orphan(o)
	m.finish(o, Outcome{Reply: r, Unknown: true})
	return n
}

// orphan puts a no-op behind o, and hands o's id over to it.
func (m *Machine[T]) orphan(o *Op[T]) *Op[T] {
	n := &Op[T]{Op: noOp(&o.Op), target: o.target, doubtful: true, orphan: true, ids: o.ids, session: o.session}
	o.ids = nil
	same := m.objects[o.object()]
	same.insert(n, o, sameObject)
	m.objects[o.object()] = same
	m.ops.insert(n, o, allOps)
	n.orphanOf = m.pgOf(o)
	m.orphans++
	m.orphaned[n.orphanOf]++
	return n
}

func noOp(write *osdproto.Op) osdproto.Op {
	return osdproto.Op{Kind: osdproto.Cancel, Pool: write.Pool, Key: write.Key, Request: write.Request}
}

func refusal(code rados.Code, detail string) *osdproto.Reply {
	return &osdproto.Reply{Code: code, Detail: detail}
}

// recall stops waiting for the reply to o's last send.
func (m *Machine[T]) recall(o *Op[T], doubtful bool) {
	delete(m.byTag, o.Tag)
	o.inFlight, o.doubtful = false, o.doubtful || doubtful
}

func (m *Machine[T]) finish(o *Op[T], out Outcome) {
	m.remove(o)
	if !o.orphan {
		o.Outcome = out
		m.fx.Done = append(m.fx.Done, o)
	}
}

func (m *Machine[T]) remove(o *Op[T]) {
	if o.inFlight {
		m.recall(o, true)
	}
	if o.ids != nil {
		o.ids.release(o.Request.ID)
	}
	if o.orphan {
		m.orphans--
		if m.orphaned[o.orphanOf]--; m.orphaned[o.orphanOf] == 0 {
			delete(m.orphaned, o.orphanOf)
		}
	}
	m.ops.remove(o, allOps)
	id := o.object()
	same := m.objects[id]
	if same.remove(o, sameObject); same.first == nil {
		delete(m.objects, id)
	} else {
		m.objects[id] = same
	}
}
