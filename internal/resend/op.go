package resend

import (
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Op is one request on its way through a Machine. The caller fills in what to
// do; the machine sets Tag, Epoch and Request for each send, and never retains
// or releases Data. Once an op is done or abandoned, the machine keeps no
// reference to it.
type Op[T any] struct {
	osdproto.Op
	// Owner is the caller's. It is zero in the no-ops that the machine makes.
	Owner T
	// MapEpochOnly lets an op in a session go out with the epoch of the client's
	// own map, although a reply has told of a newer one. Such an op never waits
	// for a monitor, and is not ordered after fences that others have seen.
	MapEpochOnly bool

	// Outcome is set when the op appears in Effects.Done.
	Outcome Outcome

	all, same links[T] // Among all ops, and among those on the same object.

	target    rados.OSDID
	inFlight  bool // Sent under Tag, and the reply is awaited.
	doubtful  bool // An earlier send may have taken effect, or may yet.
	ids       *idSpace
	firstSent time.Duration
	notBefore time.Duration
	tries     int
	bounced   rados.Code      // Why the last send has to be repeated.
	refusal   *osdproto.Reply // Set while a no-op finds out whether this refusal is the whole truth.
	orphan    bool            // A no-op that nobody waits for.
	orphanOf  rados.PGID      // Where an orphan is counted.
	session   rados.SessionID // A no-op's Session is zero, so that a fence does not stop it.
}

// Outcome is how an op ended.
type Outcome struct {
	// Reply is never nil. The machine makes one up for an op that it ends itself.
	Reply *osdproto.Reply
	// Unknown says that the write may have been applied, or may yet be, in spite
	// of the error in Reply.
	Unknown bool
}

// links chains ops in the order of their submission.
type links[T any] struct{ prev, next *Op[T] }

type chain[T any] struct{ first, last *Op[T] }

// objectID stands for an object. Names that share a hash are ordered as one
// object, which is harmless.
type objectID struct {
	pool rados.PoolID
	hash rados.Hash
}

func (o *Op[T]) object() objectID { return objectID{o.Pool, o.Key.Hash} }

func (o *Op[T]) mutates() bool { return o.Kind == osdproto.Write || o.Kind == osdproto.Cancel }

// mayLand reports whether a send of the op may have changed the object, or may yet.
func (o *Op[T]) mayLand() bool { return o.mutates() && (o.inFlight || o.doubtful) }

// holdsUp reports whether o keeps a later op on its object from being sent.
// A write waits for the answer to a no-op, or the write that the no-op replaces
// could land after it. Watches are apart from the object, and keep no order.
func (o *Op[T]) holdsUp(later *Op[T]) bool {
	if o.Kind.Talks() || later.Kind.Talks() {
		return false
	}
	if o.Kind == osdproto.Cancel {
		return later.Kind == osdproto.Write
	}
	return !o.inFlight
}

func allOps[T any](o *Op[T]) *links[T]     { return &o.all }
func sameObject[T any](o *Op[T]) *links[T] { return &o.same }

// insert puts o after prev, which is nil only in an empty chain.
func (c *chain[T]) insert(o, prev *Op[T], via func(*Op[T]) *links[T]) {
	l := via(o)
	*l = links[T]{prev: prev}
	if prev == nil {
		c.first = o
	} else {
		l.next, via(prev).next = via(prev).next, o
	}
	if l.next == nil {
		c.last = o
	} else {
		via(l.next).prev = o
	}
}

func (c *chain[T]) remove(o *Op[T], via func(*Op[T]) *links[T]) {
	l := via(o)
	if l.prev == nil {
		c.first = l.next
	} else {
		via(l.prev).next = l.next
	}
	if l.next == nil {
		c.last = l.prev
	} else {
		via(l.next).prev = l.prev
	}
	*l = links[T]{}
}

// idSpace numbers the writes of one ClientID.
//
// Invariant: lowest <= next <= lowest+object.Window, and no id below lowest
// will be sent again.
type idSpace struct {
	client       object.ClientID
	lowest, next uint64
	answered     [object.Window]bool // By id modulo the window, from lowest on.
}

func (s *idSpace) full() bool { return s.next-s.lowest == object.Window }

func (s *idSpace) take() object.Request {
	s.next++
	return object.Request{Client: s.client, ID: s.next - 1}
}

func (s *idSpace) release(id uint64) {
	s.answered[id%object.Window] = true
	for s.answered[s.lowest%object.Window] {
		s.answered[s.lowest%object.Window] = false
		s.lowest++
	}
}
