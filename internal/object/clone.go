package object

import (
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// A family is all that one name holds: its head, whose key has Snap zero, and
// its clones. A clone is an earlier version of the head, which the snapshots
// after its Info.Born, up to its Key.Snap, show. The head may be absent.
//
// Log entries change only heads, and make clones in passing. Each copy drops a
// clone by itself once its map has no snapshot that shows it.

// Clone is a clone as the disk lists it.
type Clone struct {
	Key  Key
	Info Info
	// Pin is one of the snapshots that show it. Its end is the cue to look at the
	// clone again. It may differ between copies.
	Pin rados.SnapID
}

// Head returns the key of the head of k's family.
func (k Key) Head() Key { return k.At(0) }

// At returns the key of a clone in k's family.
func (k Key) At(snap rados.SnapID) Key {
	k.Snap = snap
	return k
}

// Keep makes the head, as it is, its family's newest clone. The two share their
// bytes, xattrs and omap until the head changes. Snap is never below that of
// another clone, and one that has the same is dropped.
type Keep struct {
	Snap, Pin rados.SnapID
	Made      Seq
	Set       clustermap.SnapSet
}

// Info returns what the clone that k makes of head has.
func (k Keep) Info(head Info) Info {
	head.Made, head.Set = k.Made, k.Set
	return head
}

// Append encodes k.
func (k Keep) Append(b []byte) []byte {
	if b = codec.Uint(b, k.Pin); k.Pin == 0 {
		return b
	}
	return codec.Uint(codec.Uint(codec.Uint(b, k.Snap), k.Made), k.Set)
}

// ReadKeep decodes a Keep.
func ReadKeep(r *codec.Reader) (k Keep) {
	if k.Pin = rados.SnapID(r.Uint()); k.Pin == 0 {
		return k
	}
	k.Snap, k.Made, k.Set = rados.SnapID(r.Uint()), Seq(r.Uint()), clustermap.SnapSet(r.Uint())
	if k.Snap < k.Pin || k.Made == 0 {
		r.Fail()
	}
	return k
}

// Lineage is what an entry does about snapshots. It is zero in a pool that never had any.
type Lineage struct {
	Born rados.SnapID       // The head's, afterwards.
	Set  clustermap.SnapSet // The same.
	// Pin, unless it is zero, has the head kept as the clone at Born first.
	Pin rados.SnapID
	// Follows is set in an entry that creates the head of a family with clones. It
	// is when the newest of them was made.
	Follows Seq
}

// Plan says what applying e does to a family, given its head, and newest, which
// returns when its newest clone was made, or zero.
//
// Version 0 does not tell a head that was removed from one that a copy has yet to
// fetch. Follows does, so that no copy has a head without the clones before it.
// A copy that is ahead of its log may have the clone already.
func (e *Entry) Plan(head Info, complete bool, newest func() Seq) (runs bool, keep Keep) {
	if head.Version != e.Prev || e.Follows != 0 && !complete && newest() < e.Follows {
		return false, keep
	}
	if e.Pin != 0 && newest() < e.Seq {
		keep = Keep{Snap: e.Born, Pin: e.Pin, Made: e.Seq, Set: e.Set}
	}
	return true, keep
}

// After returns what e makes of the head that it follows.
func (e *Entry) After(head Info) Info {
	if head = head.After(e.Effects, e.Seq, e.Mtime); head.Exists() {
		head.Born, head.Set = e.Born, e.Set
	}
	return head
}
