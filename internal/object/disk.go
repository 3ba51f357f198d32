package object

import (
	"strings"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Ticket orders the changes to one OSD's store. They become durable in that
// order, each whole or not at all, so a crash leaves a prefix of them.
type Ticket uint64

// Standing is what the PG protocol keeps durably about one copy. The store
// does not interpret it. The zero Standing is a copy that holds nothing yet.
type Standing struct {
	Promised rados.Ballot
	Joined   rados.Ballot // Zero on a learner.
	Complete bool         // It holds every object, as of its applied point or later.

	// On an incomplete copy, an object is current unless an entry after Clean
	// names it, or Backfill is set and its key sorts after Cursor.
	Clean    Seq
	Backfill bool
	Cursor   Key

	Holed uint64 // As in pgrecord.Record, for damage that this copy has passed on or taken.

	// Merged is set on an incomplete copy that was made of two complete ones, with their applied points.
	Merged pgrecord.Halves

	// Seat is the shard that its objects and pending entries are of. It changes only while there are none.
	Seat pgrecord.Seat
}

// ReadSeat decodes a seat, which codec.Bytes encodes.
func ReadSeat(r *codec.Reader) pgrecord.Seat {
	seat := r.String(1 << clustermap.MaxPGBits)
	if n := len(seat); n&(n-1) != 0 || strings.ContainsFunc(seat, func(shard rune) bool { return shard > rados.MaxPoolSize }) {
		r.Fail()
		return ""
	}
	return pgrecord.Seat(seat)
}

// Append encodes s.
func (s Standing) Append(b []byte) []byte {
	b = codec.Bool(codec.Uint(codec.Uint(b, s.Promised), s.Joined), s.Complete)
	b = codec.Uint(s.Cursor.Append(codec.Bool(codec.Uint(b, s.Clean), s.Backfill)), s.Holed)
	return codec.Bytes(AppendHalves(b, s.Merged), string(s.Seat))
}

// ReadStanding decodes a Standing.
func ReadStanding(r *codec.Reader) Standing {
	return Standing{
		Promised: rados.Ballot(r.Uint()), Joined: rados.Ballot(r.Uint()), Complete: r.Bool(),
		Clean: Seq(r.Uint()), Backfill: r.Bool(), Cursor: ReadKey(r), Holed: r.Uint(), Merged: ReadHalves(r), Seat: ReadSeat(r),
	}
}

// State is a copy's standing and the ends of its log. The log has a Change for
// each Seq in (Tail, Applied], and a pending Entry for each in (Applied, Last].
type State struct {
	Standing
	Tail, Applied, Last Pos
}

// Append encodes s.
func (s State) Append(b []byte) []byte {
	return s.Last.Append(s.Applied.Append(s.Tail.Append(s.Standing.Append(b))))
}

// ReadState decodes a State.
func ReadState(r *codec.Reader) State {
	s := State{Standing: ReadStanding(r), Tail: ReadPos(r), Applied: ReadPos(r), Last: ReadPos(r)}
	if s.Tail.Seq > s.Applied.Seq || s.Applied.Seq > s.Last.Seq {
		r.Fail()
	}
	return s
}

// Rewrite replaces the end of a log in one transaction: a member's join, or a
// learner's start. It changes no object. Its parts take effect in this order.
type Rewrite struct {
	// Pending entries after Keep are dropped. Applied <= Keep <= Last.
	Keep Seq
	// If Restart is set, the log becomes empty, with all its ends at that Pos.
	// No pending entry may be kept.
	Restart *Pos
	// History follows the applied point and advances it. If there is any, no
	// pending entry may be kept.
	History []Change
	// Results replaces the result table, unless it is nil. The disk owns it afterwards.
	Results Results
	// Pending follows the log's last entry, with data.
	Pending  []*Entry
	Standing Standing
}

// CopyMode says how a Copy relates to the object that is there.
type CopyMode uint8

// A whole object arrives as one CopyWhole or, in pages, as a CopyFirst, any
// CopyNext and a CopyLast. The pages build a hidden object, which the last one
// swaps in. A restart, a Rewrite, or any other Copy of that key discards it.
const (
	CopyAbsent CopyMode = 0 // Remove the object, if it is there.
	CopyDelta  CopyMode = 1 // Run the effects on the object, which exists.
	CopyWhole  CopyMode = 2 // Replace the object by the effects, run on an empty one.
	CopyFirst  CopyMode = 3
	CopyNext   CopyMode = 4
	CopyLast   CopyMode = 5
	// CopyDerived replaces the head by the effects, run on its family's newest
	// clone, which exists. What they leave alone is shared with it.
	CopyDerived CopyMode = 6
)

// Copy brings an object to another copy's version, outside the log. A CopyDelta
// that keeps the Info repairs: a Write of whole blocks, or from a block's start
// to the object's end, replaces them without reading what they held.
//
// Only a repair names a clone. It changes what no other version reads, except
// from damage to the right bytes. A clone that arrives whole shares nothing.
type Copy struct {
	Key     Key
	Mode    CopyMode
	Effects []Effect // Never Remove.
	Data    buf.Buf
	Info    Info // After the effects the object is cut or grown to Info.Size and takes this Info. Unused in CopyFirst and CopyNext.
	// Keep, if it has a Pin, follows a copy that leaves a head. Its Made and Snap
	// are above those of every clone in the family, but for a Snap that it replaces.
	// A clone that arrives whole takes only the Pin.
	Keep Keep
}

// Usage counts a PG's heads, the sum of their sizes, and its clones. For a while
// after a Split these may be estimates, but a count that should not be zero never is.
type Usage struct{ Objects, Bytes, Clones int64 }

// Disk is one PG's part of an OSD's store. Its caller makes one call at a
// time; different PGs run concurrently.
//
// No call waits for the data device. A change shows in every later call at
// once, and is durable when the store reports its Ticket. The disk retains the
// buffers that it needs. A call that breaks a stated precondition panics. A
// lookup that cannot read the index fails the whole store, which from then on
// reports nothing as durable; its result is meaningless, and Err says so.
type Disk interface {
	// Err is not nil once the store has failed or closed.
	Err() error
	State() State
	Usage() Usage
	// Room is how many more bytes the store takes without using its reserve.
	Room() int64
	// Results is the live table, which the caller must not change.
	Results() Results
	// History returns the changes in (after, through], which lie in (Tail, Applied].
	History(after, through Seq) []Change
	// Pending returns an entry in (Applied, Last], whose Data field is not to be used.
	Pending(seq Seq) *Entry
	// PendingData holds the data of a pending entry that is durable.
	PendingData(seq Seq) Data

	Stat(k Key) Info
	Attr(k Key, space Space, name string) (value string, ok bool)
	// Attrs yields, in order, the attrs from lo up to, not including, hi ("" is
	// no bound) until yield returns false. yield must not call the Disk.
	Attrs(k Key, space Space, lo, hi string, yield func(Attr) bool)
	// Extents returns the parts of r that may hold data, in order and merged.
	// The rest reads as zeros.
	Extents(k Key, r Range) []Range
	// Read holds a range that lies within the object. Holes read as zeros. Any
	// Copy of the object must be durable.
	Read(k Key, r Range) Data
	// Reread is Read from the device itself: it neither uses nor fills a cache.
	Reread(k Key, r Range) Data
	// List returns up to limit of the PG's heads and clones whose keys sort after after.
	List(after Key, limit int) []Listed

	// NextClone returns the first clone in k's family whose Snap is above k's.
	NextClone(k Key) (Clone, bool)
	// LastClone returns the newest clone in k's family. In a PG without clones it costs nothing.
	LastClone(k Key) (Clone, bool)
	// Changes returns the parts of r in which two versions in one family, which
	// exist, may differ, in order and merged. Each reads as zeros past its size.
	// What they share, and what is a hole in both, is never part of it. It reads no data.
	Changes(a, b Key, r Range) []Range
	// Pinned returns up to limit of the PG's clones that have the lowest Pin from
	// from on. Its cost does not grow with the clones that it leaves out.
	Pinned(from rados.SnapID, limit int) []Clone

	// Append logs the entry at Last.Seq+1 as pending, and reserves all that
	// applying it takes. Its only error is rados.NoSpace, which changes nothing.
	// With reserve it may use the space that is kept back for a full disk; an
	// entry that holds no data and sets no attr always may.
	Append(e *Entry, reserve bool) (Ticket, error)
	// Apply applies the pending entries up to through, which are durable. Its
	// ticket causes no flush of its own for a while.
	Apply(through Seq) Ticket
	// Trim moves Tail up to through, at most Applied. It is as lazy as Apply.
	Trim(through Seq)
	// Repin gives a clone, which exists, another Pin. With zero it drops the clone,
	// and frees what no other version shares. It works on a full disk, and is as lazy as Apply.
	Repin(k Key, pin rados.SnapID)
	// SetStanding replaces the standing.
	SetStanding(s Standing) Ticket
	// Rewrite may be of any size and may use the reserve. Its only error is
	// rados.NoSpace, which changes nothing.
	Rewrite(w *Rewrite) (Ticket, error)
	// Copy has the same error, and reserve has the same meaning, as in Append.
	Copy(c *Copy, reserve bool) (Ticket, error)
	// Sync returns a ticket that covers all changes so far, and flushes them soon.
	Sync() Ticket
	// Destroy resets the PG to no objects, an empty log and no results, with
	// the given standing; the zero Standing leaves no trace of it. The space
	// returns in the background.
	Destroy(s Standing) Ticket

	// Split and Merge are one transaction each, after which the disks that they
	// consume are not used again. They work on a full disk, take a time that does
	// not grow with the number of objects, and discard unfinished copies.

	// Split gives each half of the PG its objects, its standing, the results, and
	// the whole log as Entry.Within and Change.Within leave it.
	Split(standings [2]Standing) ([2]Disk, Ticket)
	// Merge is called on a lower half, and returns the whole. That has the objects
	// of both, their United results, and an empty log with all its ends at a Pos.
	Merge(upper Disk, at Pos, s Standing) (Disk, Ticket)
}
