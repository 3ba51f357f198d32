package pg

import (
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Message passes between the copies of one PG. It does not change once sent.
type Message interface {
	kind() kind
	append(b []byte) []byte
}

type kind uint8

// Kinds are never renumbered.
const (
	kindPrepare   kind = 1
	kindPromise   kind = 2
	kindRefuse    kind = 3
	kindAsk       kind = 4
	kindOffer     kind = 5
	kindJoined    kind = 6
	kindReplicate kind = 7
	kindAck       kind = 8
	kindPull      kind = 9
	kindPulled    kind = 10
	kindResigned  kind = 11
	kindInspect   kind = 12
	kindInspected kind = 13
	kindMend      kind = 14
	kindMended    kind = 15
	kindFetch     kind = 16
	kindFetched   kind = 17
)

// Prepare asks a copy to promise a ballot.
type Prepare struct {
	Ballot rados.Ballot
	Void   rados.Ballot // The record's, for a copy that is not among its members.
	// Of a record that a merge made, and its ballot.
	Merged   pgrecord.Halves
	MergedIn rados.Ballot
}

// Resigned says that a primary has stopped serving for good under a ballot, so
// nobody needs to wait out its lease.
type Resigned struct{ Ballot rados.Ballot }

// Promise answers Prepare. All that it says is durable.
type Promise struct {
	Ballot  rados.Ballot
	State   object.State
	Granted time.Duration // Left on the leases that the copy granted.
	Room    int64
}

// Refuse tells a primary that a copy does not, or no longer, follow its ballot.
type Refuse struct{ Ballot rados.Ballot }

// Ask is a primary's request for an Offer from the copy with the chosen log.
type Ask struct {
	Ballot rados.Ballot
	State  object.State
}

// Offer describes the log that its receiver is to take.
type Offer struct {
	Ballot rados.Ballot
	// Round is zero for a join. Otherwise it starts a learner, and is higher
	// with every start under one ballot.
	Round Time
	// Copies ranks a learner's start: the members that serve, or zero if none do.
	Copies int
	// Seat is the receiver's from now on. A learner that has another starts from nothing.
	Seat pgrecord.Seat
	// Common is, in a join, how far the receiver's log is known to agree.
	Common object.Seq
	// History follows Tail and ends at Applied.
	Tail, Applied, Last object.Pos
	History             []object.Change
	Results             object.Results // As of Applied. Empty if the receiver cannot need it.
}

// Joined says that a member has durably taken a ballot's log.
type Joined struct{ Ballot rados.Ballot }

// Replicate carries an entry, or without one asks for an Ack at once. Either
// way it asks a member for a lease.
type Replicate struct {
	Ballot rados.Ballot
	SentAt Time
	Commit object.Seq
	Trim   object.Seq
	Sent   object.Seq // Without an entry: the last one sent ahead of this, or zero.
	// Base is a count of the bytes that this ballot has logged, which the receiver
	// has reached, or does with the entry. Without an entry, Need is the count up
	// to which it is to earmark space.
	Base, Need int64
	Flush      bool // Without an entry: make all that is committed durable before the Ack.
	Entry      *object.Entry
	Shard      int // Whose share the entry is, plus one, or zero. A learner may have changed seats since.
}

// Ack is a follower's progress.
type Ack struct {
	Ballot  rados.Ballot
	Round   Time       // Of a learner.
	Echo    Time       // The latest SentAt that it has seen. A member's lease runs from there.
	Gap     Time       // The SentAt of a message that showed entries to be missing, or zero.
	Have    object.Seq // Its last entry.
	Durable object.Seq // Its last durable entry.
	Applied object.Seq // Durably.
	// Room is what the OSD can take beyond all earmarks, and Earmarked is this PG's.
	// Soon is what it may have once its pending entries are applied.
	Room, Earmarked, Soon int64
	Progress
}

// Progress is how far a learner has come.
type Progress struct {
	Level     bool  // It lacks nothing.
	NoRoom    bool  // It waits for space.
	Changes   int64 // Of the log, still to fetch.
	Unscanned int64 // Of the hash range, in parts of wholeRange.
}

const wholeRange = 1 << 20

// Pull asks for what a catch-up lacks: objects, pending entries, or a listing.
type Pull struct {
	Ballot  rados.Ballot
	ID      Time
	Bytes   int64 // The size of a page.
	Mend    bool  // For a repair, which a bad block must not start another of.
	Wants   []Want
	Entries object.Seq // The first pending entry wanted, or zero.
	Scan    bool
	After   object.Key    // Where the listing starts.
	Seat    pgrecord.Seat // The asker's.
	Holders []Holder      // The Mend's.
}

// Holder is a copy whose shard may be combined with others.
type Holder struct {
	ID   rados.OSDID
	Seat pgrecord.Seat
}

// Want names a family by its head, or in a repair one version, and what the asker has of it.
type Want struct {
	Key    object.Key
	Have   object.Seq
	Newest CloneID
	Since  object.Seq // It needs no clone that was made up to here.
	Page   Page
	// Ranges, if any, are all that is wanted: the bad blocks of a version that the asker has.
	Ranges []object.Range
}

// Page is a place in an object that is being sent whole: its bytes, then its
// xattrs, then its omap. The zero Page is before the start.
type Page struct {
	Base  object.Seq // The object's version at the first page.
	Stage Stage
	Off   int64
	Attr  string
}

// Stage is the part of an object that a Page lies in.
type Stage uint8

const (
	inData Stage = iota
	inXattrs
	inOmap
	atEnd // Only what changed since Base is left.
)

// Pulled answers a Pull as far as one page goes.
type Pulled struct {
	Ballot  rados.Ballot
	ID      Time
	At      object.Seq // The sender's applied point.
	Pieces  []Piece    // One for each of the first few wants.
	Entries []*object.Entry
	Listed  []object.Listed
	More    bool // The listing goes on.
}

// Piece is an object, its changes, or a page of it.
type Piece struct {
	Same bool // The asker's version is the current one.
	Copy object.Copy
	Next Page // After CopyFirst and CopyNext.

	from object.Key // At the source: the version that was read.
}

// Cursor is a place in a scrub: after an object, or Within it.
type Cursor struct {
	Key    object.Key
	Within bool
	Page   Page
}

// Inspect asks a member to read one page of its objects from the disk, as they
// are when it has applied the log up to At.
type Inspect struct {
	Ballot     rados.Ballot
	ID         Time
	At, Commit object.Seq
	From       Cursor
	Only       bool         // No other object than From's,
	Span       object.Range // and of that only these bytes, if there are any.
	Bytes      int64
	Items      int
}

// Inspected answers Inspect.
type Inspected struct {
	Ballot    rados.Ballot
	ID        Time
	Digests   []Digest
	Read      int64 // Bytes.
	Next      Cursor
	End       bool
	Snapshots rados.Epoch // As of which dead clones were left out.
}

// Digest sums up the part of an object that lies in a page.
type Digest struct {
	Key  object.Key
	Info object.Info
	Sum  uint64 // Meaningless if any is Bad.
	Bad  []object.Range
	// With an erasure code, Sum leaves the data out. Coded is the erasure.Sum of these rows.
	Rows  object.Range
	Coded uint64
}

// Mend tells a member to pull some ranges of an object, or without any all of
// it, from another. The object has not changed since At.
type Mend struct {
	Ballot  rados.Ballot
	ID      Time
	At      object.Seq
	Source  rados.OSDID
	Key     object.Key
	Version object.Seq // The source's.
	Ranges  []object.Range
	Holders []Holder // With an erasure code: where the source gets the rows.
}

// Mended says that a Mend is Done and durable, or else that it is getting on.
type Mended struct {
	Ballot rados.Ballot
	ID     Time
	Done   bool
}

// Fetch asks a copy of an erasure-coded PG about its shard, once it has applied the log up to Commit.
type Fetch struct {
	Ballot rados.Ballot
	ID     Time
	Commit object.Pos
	Items  []Item
}

// Item is one question of a Fetch.
type Item struct {
	View
	Rows object.Range
}

// View says what an Item asks, and of which version of an object.
type View struct {
	Kind    ViewKind
	Key     object.Key
	Version object.Seq
	Through object.Pos // If set, the rows are to be as the pending entries up to here leave them.
	// The version that changedRows compares with.
	Was        rados.SnapID
	WasVersion object.Seq
}

// ViewKind says what is asked about some rows.
type ViewKind uint8

const (
	exactRows   ViewKind = iota // Their bytes.
	anyRows                     // The same, in whatever version the copy has, or zeros.
	extentRows                  // Which of them are not holes.
	changedRows                 // Which of them may differ from another version's.
)

func (k ViewKind) hasData() bool { return k <= anyRows }

// Fetched answers a Fetch.
type Fetched struct {
	Ballot rados.Ballot
	ID     Time
	Gone   bool             // The copy lacks a version that was asked for, and says nothing more.
	Ranges [][]object.Range // For each item: the rows that were found, or the bad ones among its bytes.
	Data   buf.Buf          // The items' bytes, end to end.
}

func (*Fetch) kind() kind     { return kindFetch }
func (*Fetched) kind() kind   { return kindFetched }
func (*Resigned) kind() kind  { return kindResigned }
func (*Inspect) kind() kind   { return kindInspect }
func (*Inspected) kind() kind { return kindInspected }
func (*Mend) kind() kind      { return kindMend }
func (*Mended) kind() kind    { return kindMended }
func (*Prepare) kind() kind   { return kindPrepare }
func (*Promise) kind() kind   { return kindPromise }
func (*Refuse) kind() kind    { return kindRefuse }
func (*Ask) kind() kind       { return kindAsk }
func (*Offer) kind() kind     { return kindOffer }
func (*Joined) kind() kind    { return kindJoined }
func (*Replicate) kind() kind { return kindReplicate }
func (*Ack) kind() kind       { return kindAck }
func (*Pull) kind() kind      { return kindPull }
func (*Pulled) kind() kind    { return kindPulled }

// Bulky reports whether m belongs with the data, where it keeps its order with
// the entries and cannot delay control messages.
func Bulky(m Message) bool {
	switch m := m.(type) {
	case *Replicate:
		return m.Entry != nil || m.Sent != 0
	case *Pulled, *Inspect, *Fetch:
		return true
	case *Fetched:
		return len(m.Data.B) > 64<<10
	case *Offer:
		return m.Round != 0
	}
	return false
}
